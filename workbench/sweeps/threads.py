"""Compiled runs, side by side on threads of this process.

The user's envs, metrics and experts may not be safe on threads, and are lent the global generators. So the threads hand
all playing back to the one that started the sweep, which is also where Ctrl-C arrives.
"""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from workbench.sweeps.jobs import Job
from workbench.sweeps.train import Host, Tick, train_on
from workbench.training.loop import Hooks

Result = TypeVar("Result")
PATIENCE = 0.1  # seconds that a thread waits before it looks up


class Threads:
    def __init__(self) -> None:
        self._errands: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._stopped = threading.Event()
        self._left = 0

    def run(self, jobs: Sequence[Job], count: int, tick: Tick = lambda: None) -> None:
        """Train `jobs` on `count` threads, a run at a time on each. However this ends, none of them is left."""
        host = Host(Hooks(self._stop_if_asked, self._ask))
        singles = [single for job in jobs for single in job.split(len(job.runs))]
        singles.sort(key=lambda job: -job.seconds)
        self._left = len(singles)
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(count) as pool:
            try:
                for job in singles:
                    future = pool.submit(train_on, host, job)
                    future.add_done_callback(lambda done: self._errands.put(partial(self._count, done)))
                while self._left:
                    self._run_an_errand()
                    tick()
            finally:
                self._stopped.set()
                pool.shutdown(cancel_futures=True)

    def _run_an_errand(self) -> None:
        try:
            errand = self._errands.get(timeout=PATIENCE)
        except queue.Empty:
            return
        errand()

    def _count(self, done: Future[None]) -> None:
        done.result()  # raises what the thread raised
        self._left -= 1

    def _stop_if_asked(self) -> None:
        if self._stopped.is_set():
            raise KeyboardInterrupt  # which no run records as its failure

    def _ask(self, function: Callable[[], Result]) -> Result:
        """Call `function` on the sweep's own thread, and wait for it."""
        answer: Future[Result] = Future()

        def errand() -> None:
            try:
                with np.errstate(all="ignore"):
                    answer.set_result(function())
            except Exception as error:
                answer.set_exception(error)

        self._errands.put(errand)
        while not answer.done():
            self._stop_if_asked()
            with suppress(TimeoutError):
                answer.exception(PATIENCE)
        return answer.result()
