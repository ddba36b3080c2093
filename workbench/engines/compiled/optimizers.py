"""Adam, AdamW, SGD and RMSprop, which match `torch.optim`, and the update of a target network."""

import numpy as np

from workbench.config.optimizer import OptimizerConfig
from workbench.engines.compiled.graph import Graph, aligned_zeros
from workbench.engines.compiled.jit import jit
from workbench.engines.compiled.simd import LANES, full, load, total
from workbench.engines.engine import ALIGNMENT

STEP_WORK = 32  # one weight's step costs about this many multiplications
SMALLEST, ZERO = np.finfo(np.float32).smallest_normal, np.float32(0)


class Parameters:
    """A vector of weights, with its gradient and its optimizer's state. All are padded as the torch engine's are."""

    def __init__(self, size: int, rate_factor: float = 1.0) -> None:
        self.rate_factor = float(rate_factor)  # its learning rate, as a multiple of the optimizer's
        self.weights, self.gradient, self.mean, self.square = (
            aligned_zeros(size + -size % ALIGNMENT) for _ in range(4)
        )
        self.steps = np.zeros(1, np.int64)


def step(graph: Graph, config: OptimizerConfig, rate: np.ndarray, *group: Parameters) -> None:
    """Record one optimizer step from the gradients. They are clipped by their joint norm."""
    squares, decay = np.zeros(len(group)), float(config.weight_decay)
    coupled_decay, decoupled_decay = (0.0, decay) if config.name == "adamw" else (decay, 0.0)
    for index, each in enumerate(group):
        if config.max_grad_norm:
            graph.call(_sum_of_squares, each.gradient[None], squares[index:])
    for each in group:
        graph.call(_count, each.steps)
        for part in graph.split(len(each.weights), STEP_WORK):
            weights, gradient, mean, square = (a[part] for a in (each.weights, each.gradient, each.mean, each.square))
            if config.max_grad_norm:
                graph.call(_clip, gradient, squares, float(config.max_grad_norm))
            if coupled_decay:
                graph.call(add, weights, coupled_decay, gradient)
            if config.name in ("adam", "adamw"):
                settings = map(float, (*config.betas, config.eps, decoupled_decay, each.rate_factor))
                graph.call(_adam, weights, gradient, mean, square, each.steps, rate, *settings)
                continue
            if config.name == "rmsprop":
                graph.call(_rmsprop, gradient, square, float(config.alpha), float(config.eps))
            graph.call(_sgd, weights, gradient, mean, rate, float(config.momentum), each.rate_factor)


def soft_update(graph: Graph, target: Parameters, source: Parameters, rate: float) -> None:
    for part in graph.split(len(target.weights), STEP_WORK):
        graph.call(_lerp, target.weights[part], source.weights[part], float(rate))


def add(values: np.ndarray, factor: float, out: np.ndarray) -> None:
    """out += factor * values"""
    for i in range(len(out)):
        out[i] += np.float32(factor) * values[i]


def _count(steps: np.ndarray) -> None:
    steps[0] += 1


def _sum_of_squares(gradient: np.ndarray, out: np.ndarray) -> None:
    sums = full(0)
    for first in range(0, gradient.shape[1], LANES):
        sums += load(gradient, 0, first) * load(gradient, 0, first)
    out[0] = total(sums)


def _clip(gradient: np.ndarray, squares: np.ndarray, max_norm: float) -> None:
    """Scale the gradient as `clip_grad_norm_` does."""
    joint = 0.0
    for i in range(len(squares)):
        joint += squares[i]
    factor = np.float32(max_norm / (np.sqrt(joint) + 1e-6))
    if not factor > 1:  # which NaN isn't either
        for i in range(len(gradient)):
            gradient[i] *= factor


def _adam(
    weights: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    steps: np.ndarray,
    rates: np.ndarray,
    beta1: float,
    beta2: float,
    eps: float,
    decay: float,
    rate_factor: float,
) -> None:
    # Both bias corrections are folded into the denominator.
    first, second = 1 - beta1 ** float(steps[0]), np.sqrt(1 - beta2 ** float(steps[0]))
    offset, correction, rate = np.float32(eps * first), np.float32(first / second), rates[0] * np.float32(rate_factor)
    for i in range(len(gradient)):
        grad = gradient[i]
        average = mean[i] = _flush_denormal(mean[i] + np.float32(1 - beta1) * (grad - mean[i]))
        variance = square[i] = _flush_denormal(np.float32(beta2) * square[i] + np.float32(1 - beta2) * grad * grad)
        weights[i] -= rate * (average / (offset + correction * np.sqrt(variance)) + np.float32(decay) * weights[i])


def _rmsprop(gradient: np.ndarray, square: np.ndarray, alpha: float, eps: float) -> None:
    """Divide the gradient by its running root mean square. SGD then does the rest of the step."""
    for i in range(len(gradient)):
        grad = gradient[i]
        variance = square[i] = _flush_denormal(np.float32(alpha) * square[i] + np.float32(1 - alpha) * grad * grad)
        gradient[i] = grad / (np.sqrt(variance) + np.float32(eps))


def _sgd(
    weights: np.ndarray, gradient: np.ndarray, mean: np.ndarray, rates: np.ndarray, momentum: float, rate_factor: float
) -> None:
    rate = rates[0] * np.float32(rate_factor)
    for i in range(len(gradient)):
        direction = gradient[i]
        if momentum:
            direction = mean[i] = _flush_denormal(np.float32(momentum) * mean[i] + direction)
        weights[i] -= rate * direction


def _lerp(target: np.ndarray, source: np.ndarray, rate: float) -> None:
    for i in range(len(target)):
        target[i] += np.float32(rate) * (source[i] - target[i])


@jit
def _flush_denormal(value: np.float32) -> np.float32:
    """An unused weight's running averages decay into denormal numbers, which are slow to compute with."""
    return ZERO if abs(value) < SMALLEST else value
