"""Runs trials on all cores."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from typing import TypeVar

from mrc_conformance.report.results import EXIT_COULD_NOT_JUDGE
from mrc_conformance.report.terminal import aside
from mrc_conformance.util.errors import DeviceLost
from mrc_conformance.util.interruption import one_interruption
from mrc_conformance.util.processes import cores

T = TypeVar("T")
_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000


def _prepare_worker() -> None:
    """The worker is a fork, so it has the draft and the extensions already."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent terminates the workers itself
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_the_parent, daemon=True).start()


def _end_with_the_parent() -> None:
    """Exits when the parent does. Otherwise the workers of a killed parent would wait for ever."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(EXIT_COULD_NOT_JUDGE)


def run_all(jobs: Sequence[Callable[[], T]], workers: int | None = None) -> list[T]:
    """Returns the jobs' results in order. It uses one worker per core by default, and shows progress."""
    workers = max(min(workers or cores(), len(jobs)), 1)
    done: list[T] = []
    with (
        one_interruption(),
        ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _prepare_worker) as pool,
    ):
        try:
            # `map` would cancel the other jobs on an error, and ending the workers then prints a traceback.
            for future in [pool.submit(job) for job in jobs]:
                done.append(future.result())
                if len(done) * 20 // len(jobs) > (len(done) - 1) * 20 // len(jobs):
                    aside(f"{len(done)}/{len(jobs)} devices")
        except BrokenProcessPool:
            raise DeviceLost("a worker of the self-check died; if memory ran out, lower -n") from None
        except BaseException:
            for worker in multiprocessing.active_children():
                worker.terminate()
            raise
    return done
