"""Seeds, and a loan of the global generators to code that knows no others."""

import pickle
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

CPU = torch.device("cpu")


def derive(*keys: int) -> int:
    """A seed that is independent of those derived from any other keys."""
    return int(np.random.SeedSequence([len(keys), *keys]).generate_state(1)[0])


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[Callable[[], bool]]:
    """Seed the global generators, and put them back after. Yields a test of whether anything drew from them."""
    generators = [torch.default_generator]
    if device.type == "cuda":
        torch.cuda.init()
        generators.append(torch.cuda.default_generators[device.index or 0])

    def snapshot() -> object:
        return (
            random.getstate(),
            pickle.dumps(np.random.get_state()),
            [bytes(g.get_state().numpy()) for g in generators],
        )

    python, numpy, states = random.getstate(), np.random.get_state(), [g.get_state() for g in generators]
    random.seed(seed)
    np.random.seed(seed)
    for generator in generators:
        generator.manual_seed(seed)
    start = snapshot()
    try:
        yield lambda: snapshot() != start
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
