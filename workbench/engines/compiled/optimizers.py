"""The four optimizers, on all of a run's weights as one vector. The arithmetic is `torch.optim`'s."""

from typing import NamedTuple

import numpy as np

from workbench.config.optimizer import OptimizerConfig
from workbench.engines.compiled.jit import jit, summing
from workbench.engines.compiled.layers import ONE, ZERO

ADAM, RMSPROP, SGD = range(3)
KINDS = {"adam": ADAM, "adamw": ADAM, "rmsprop": RMSPROP, "sgd": SGD}
SMALLEST = np.finfo(np.float32).smallest_normal


class Rule(NamedTuple):
    kind: int
    momentum: float  # how much of the running mean is kept: Adam's first beta
    memory: float  # and of the running square: Adam's second beta, or RMSprop's alpha
    eps: float
    coupled_decay: float  # which joins the gradient
    decoupled_decay: float  # AdamW's, which joins the step
    max_norm: float  # 0 for no clipping


class State(NamedTuple):
    """All that a run has learnt."""

    weights: np.ndarray
    mean: np.ndarray
    square: np.ndarray
    steps: np.ndarray  # [1]


def make_rule(config: OptimizerConfig) -> Rule:
    kind = KINDS[config.name]
    momentum, memory = config.betas if kind == ADAM else (config.momentum, config.alpha)
    decays = (0, config.weight_decay) if config.name == "adamw" else (config.weight_decay, 0)
    return Rule(kind, *map(float, (momentum, memory, config.eps, *decays, config.max_grad_norm or 0)))


@jit
def step(rule: Rule, state: State, gradient: np.ndarray, rate: np.float32) -> None:
    state.steps[0] += 1
    if rule.max_norm or rule.coupled_decay:
        scale = clipping(gradient, rule.max_norm) if rule.max_norm else ONE
        for i in range(len(gradient)):
            gradient[i] = scale * gradient[i] + np.float32(rule.coupled_decay) * state.weights[i]
    if rule.kind == ADAM:
        adam(rule, state, gradient, rate)
    else:
        if rule.kind == RMSPROP:
            rmsprop(rule, state, gradient)
        sgd(rule, state, gradient, rate)


@summing
def clipping(gradient: np.ndarray, max_norm: float) -> np.float32:
    """The factor that brings the gradient's norm down to `max_norm`, as `clip_grad_norm_` has it."""
    squares = ZERO
    for slope in gradient:
        squares += slope * slope
    factor = np.float32(max_norm / (np.sqrt(squares) + 1e-6))
    return ONE if factor > ONE else factor


@jit
def adam(rule: Rule, state: State, gradient: np.ndarray, rate: np.float32) -> None:
    weights, mean, square, steps = state
    # Both bias corrections are folded into the denominator.
    first, second = 1 - rule.momentum ** float(steps[0]), np.sqrt(1 - rule.memory ** float(steps[0]))
    floor, stretch = np.float32(rule.eps * first), np.float32(first / second)
    pull, keep, add = np.float32(1 - rule.momentum), np.float32(rule.memory), np.float32(1 - rule.memory)
    decay = np.float32(rule.decoupled_decay)
    for i in range(len(gradient)):
        slope = gradient[i]
        average = mean[i] = flushed(mean[i] + pull * (slope - mean[i]))
        spread = square[i] = flushed(keep * square[i] + add * slope * slope)
        weights[i] -= rate * (average / (floor + stretch * np.sqrt(spread)) + decay * weights[i])


@jit
def rmsprop(rule: Rule, state: State, gradient: np.ndarray) -> None:
    """Divides the gradient by its running size. The rest of the step is SGD's."""
    keep, add, eps = np.float32(rule.memory), np.float32(1 - rule.memory), np.float32(rule.eps)
    for i in range(len(gradient)):
        spread = state.square[i] = flushed(keep * state.square[i] + add * gradient[i] * gradient[i])
        gradient[i] /= np.sqrt(spread) + eps


@jit
def sgd(rule: Rule, state: State, gradient: np.ndarray, rate: np.float32) -> None:
    momentum = np.float32(rule.momentum)
    for i in range(len(gradient)):
        direction = gradient[i]
        if momentum:
            direction = state.mean[i] = flushed(momentum * state.mean[i] + direction)
        state.weights[i] -= rate * direction


@jit
def flushed(value: np.float32) -> np.float32:
    """An idle weight's running averages decay into denormal numbers, which are slow."""
    return ZERO if abs(value) < SMALLEST else value
