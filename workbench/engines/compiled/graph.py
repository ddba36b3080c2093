"""Records the kernel calls of one update, and replays them for batch after batch without Python.

The calls are grouped in tasks, and the tasks in stages. The tasks of a stage are independent, so threads can share
them out. The tasks are the same for any number of threads, and so are the results.
"""

import ctypes
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from workbench.engines.compiled.jit import Argument, Kernel, compiled, intrinsic, pack

LINE = 16  # the floats in a cache line
MOST_TASKS = 8  # in one stage
SMALLEST_TASK = 2**18  # multiplications, or the like. Less work takes no longer than handing it to another core
SPINS = 2000  # how often a waiting thread checks for its turn before it lets other threads run

_yield = ctypes.CDLL("kernel32").SwitchToThread if os.name == "nt" else ctypes.CDLL(None).sched_yield
YIELD = ctypes.cast(_yield, ctypes.c_void_p).value or 0  # the address of the system call that lets other threads run


def aligned_zeros(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no SIMD load spans two lines. A vector past them can be read."""
    size = math.prod(shape)
    scratch = np.zeros(size + 3 * LINE, np.float32)
    start = -scratch.ctypes.data // 4 % LINE
    return scratch[start : start + size].reshape(shape)


class Graph:
    def __init__(self) -> None:
        self._calls: list[tuple[Kernel, tuple[Argument, ...]]] = []  # which keeps their arrays alive
        self._tasks: list[tuple[int, int, int]] = []  # its first call, the tasks in earlier stages, and its period
        self.period, self._is_task_open = 1, False
        self._free: dict[tuple[int, ...], list[np.ndarray]] = defaultdict(list)
        self.is_parallel = False  # whether any stage has several tasks
        self._counters = np.zeros((2, LINE), np.int64)  # the tasks taken and done, in cache lines of their own
        self._program: tuple[Argument, ...] = ()

    def call(self, kernel: Kernel, *arguments: Argument) -> None:
        """Record a call. It runs after all those that were recorded before it, except in a loop over `split`."""
        if not self._is_task_open:
            self._start_task(len(self._tasks))
        self._calls.append((kernel, arguments))

    def split(self, count: int, work: int, multiple: int = 4 * LINE) -> Iterator[slice]:
        """Slices of `range(count)`, where each item costs `work`. The calls for each slice may run in parallel.

        All but the last have a `multiple` of items, by default so that no two tasks write to one cache line.
        """
        size = max(math.ceil(count / MOST_TASKS), math.ceil(SMALLEST_TASK / work))
        size += -size % multiple
        if size >= count:
            yield slice(0, count)
            return
        earlier, self.is_parallel = len(self._tasks), True
        for first in range(0, count, size):
            self._start_task(earlier)
            yield slice(first, min(first + size, count))
        self._is_task_open = False

    @contextmanager
    def every(self, period: int) -> Iterator[None]:
        """The calls recorded within run only in those updates whose number is a multiple of `period`."""
        self.period, self._is_task_open = period, False
        yield
        self.period, self._is_task_open = 1, False

    def buffer(self, rows: int, columns: int) -> np.ndarray:
        """A matrix with arbitrary contents. Wide rows are padded, or a column would fall in a few cache sets only."""
        if free := self._free[rows, columns]:
            return free.pop()
        return aligned_zeros(rows, columns if columns % (8 * LINE) else columns + LINE)[:, :columns]

    def release(self, *buffers: np.ndarray) -> None:
        """Let later calls reuse these buffers, which are probably still in the cache."""
        for each in buffers:
            self._free[each.shape].append(each)

    def compile(self, between_kernels: Callable[[], None] = lambda: None) -> None:
        """End the recording, and compile or load each kernel. `between_kernels` may raise to stop that."""
        functions = []
        for kernel, arguments in self._calls:
            between_kernels()
            functions.append(compiled(kernel, arguments).address)
        self._packed = [np.array(pack(arguments), np.int64) for _, arguments in self._calls]
        calls = np.array([functions, [words.ctypes.data for words in self._packed]], np.int64).T
        self._program = np.array([*self._tasks, (len(calls), 0, 0)], np.int64), calls, *self._counters, YIELD
        self._work = compiled(_work, (*self._program, 0, 0)).ctypes

    def run(self, updates: int, first_update: int = 0, threads: int = 1) -> None:
        """Replay the calls this many times, without the GIL."""
        if not self._program:
            self.compile()
        self._counters.fill(0)
        words = pack((*self._program, first_update, updates))
        work = partial(self._work, (ctypes.c_int64 * len(words))(*words))
        if threads == 1 or not self.is_parallel:
            work()
            return
        with ThreadPoolExecutor(threads - 1) as pool:
            for _ in range(threads - 1):
                pool.submit(work)
            work()

    def _start_task(self, earlier: int) -> None:
        self._tasks.append((len(self._calls), earlier, self.period))
        self._is_task_open = True


def _work(
    tasks: np.ndarray, calls: np.ndarray, taken: np.ndarray, done: np.ndarray, pause: int, first: int, updates: int
) -> None:
    """One thread's loop: take the next task, wait until the stages before it are done, and make its calls."""
    count = len(tasks) - 1
    while True:
        update, task = divmod(_increment(taken), count)
        if update >= updates:
            break
        spins = 0
        while _read(done) < update * count + tasks[task, 1]:
            spins += 1
            if spins > SPINS:
                _call_address(pause, 0)
        if (first + update) % tasks[task, 2] == 0:
            for call in range(tasks[task, 0], tasks[task + 1, 0]):
                _call_address(calls[call, 0], calls[call, 1])
        _increment(done)


@intrinsic
def _increment(_: Any, counter: Any) -> Any:
    """Atomically add 1 to `counter[0]`, and return what it was before."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", data, ir.IntType(64)(1), "acq_rel")

    return types.int64(counter), emit


@intrinsic
def _read(_: Any, counter: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load_atomic(context.make_array(counter)(context, builder, values[0]).data, "acquire", 8)

    return types.int64(counter), emit


@intrinsic
def _call_address(_: Any, function: Any, argument: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), [builder.inttoptr(values[1], cgutils.voidptr_t)])

    return types.void(types.int64, types.int64), emit
