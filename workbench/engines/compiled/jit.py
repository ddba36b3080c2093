"""How the kernels are compiled, and kept on disk for the next process."""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba sees an edit only in the file of the function that it keeps. The kernel holds this, so any edit here counts.
SOURCE = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))).hexdigest()

# Of fast math, only fusing and reordering sums. The rest would assume that nothing is NaN, and so hide divergence.
OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "no_cfunc_wrapper": True}
INNER: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True}
SUMMING: dict[str, Any] = INNER | {"fastmath": {"contract", "reassoc"}}


def jit(function: Function) -> Function:
    """A function that only compiled code calls."""
    return cast(Function, numba.njit(**INNER)(function))


def summing(function: Function) -> Function:
    """`jit` for a function whose sums may be taken in another order, which lets them run in vector registers."""
    return cast(Function, numba.njit(**SUMMING)(function))


def compile_for(function: Function, *example: object) -> Function:
    """Compile `function` for arguments of these types, or load it from the cache. It runs without the GIL."""
    kernel = numba.njit(nogil=True, **OPTIONS)(function)
    signature = tuple(map(numba.typeof, example))
    with suppress(RuntimeError):  # no folder can be written to, so each process compiles
        kernel.enable_caching()
    with event.install_listener("numba:compile", _Notice()):
        try:
            kernel.compile(signature)
        except (EOFError, pickle.UnpicklingError):  # the cache is damaged
            kernel.recompile()  # which empties it
            kernel.compile(signature)
        except OSError:  # there is no room to keep what it compiled
            if not kernel.signatures:
                raise
    kernel.disable_compile()
    return kernel


class _Notice(event.Listener):
    told = False

    def on_start(self, event: event.Event) -> None:
        if not self.told:
            print("Note: Compiling the engine for this machine, which takes some seconds.", file=sys.stderr)
        self.told = True

    def on_end(self, event: event.Event) -> None:
        pass
