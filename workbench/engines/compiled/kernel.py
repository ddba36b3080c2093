"""The one function that Python calls: it takes a run through a block of batches."""

from collections.abc import Callable
from functools import cache

import numpy as np

from workbench.engines.compiled import jit
from workbench.engines.compiled.losses import Classes, cross_entropy, squared_error
from workbench.engines.compiled.network import Shape, Tape, backward, forward, make_tape, matrix
from workbench.engines.compiled.optimizers import Rule, State, step


@cache
def load_kernel() -> Callable[..., tuple[float, int]]:
    source = int(jit.SOURCE[:15], 16)

    def run_batches(
        shape: Shape,
        classes: Classes,
        rule: Rule,
        state: State,
        tape: Tape,
        gradient: np.ndarray,
        inputs: np.ndarray,
        targets: np.ndarray,
        batch_size: int,
        rates: np.ndarray,
    ) -> tuple[float, int]:
        """The summed loss, and how many were answered right. It learns from each batch that has a rate."""
        _ = source  # what a closure holds is part of its key in Numba's cache
        loss, right = 0.0, 0
        for update, start in enumerate(range(0, len(inputs), batch_size)):
            batch, wanted = inputs[start : start + batch_size], targets[start : start + batch_size]
            outputs = forward(shape, state.weights, batch, tape)
            slopes = matrix(tape.slopes[0], len(batch), outputs.shape[1])
            if len(classes.counts):
                batch_loss, batch_right = cross_entropy(classes, outputs, wanted, slopes)
            else:
                batch_loss, batch_right = squared_error(outputs, wanted, slopes), 0
            loss, right = loss + batch_loss, right + batch_right
            if update < len(rates):
                backward(shape, state.weights, batch, tape, gradient)
                step(rule, state, gradient, rates[update])
        return loss, right

    vector, table, wholes = np.ones(2, np.float32), np.ones((2, 2), np.float32), np.ones(2, np.int64)
    shape, classes = Shape(wholes, wholes, False, False), Classes(wholes, vector, vector > 0, 0)
    rule, state = Rule(0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0), State(vector, vector, vector, wholes)
    return jit.compile_for(
        run_batches, shape, classes, rule, state, make_tape(shape, 2), vector, table, table, 1, vector
    )
