"""Run tasks here, in processes of our own, or on a user's executor."""

import operator
import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any, Generic, TypeVar

from talweg.descent.arguments import whole_number

R = TypeVar("R")
Workers = int | Executor | None


def read_workers(workers: Any) -> Workers:
    """A count or an executor. -1 is one for each core, and a Dask client gives its executor."""
    if hasattr(workers, "get_executor"):
        workers = workers.get_executor()
    if workers is None or isinstance(workers, Executor):
        return workers
    if workers == -1:
        from loky import cpu_count

        return int(cpu_count())
    try:
        return whole_number("workers", workers, 1)
    except (TypeError, ValueError) as error:
        raise type(error)(
            "workers must be a count of 1 or more, -1 for all cores, "
            f"or a concurrent.futures executor, got {workers!r:.60}"
        ) from None


def perform(tasks: Sequence[Callable[[], R]], workers: Workers) -> list[R]:
    """Each task's result, in order. An error or Ctrl-C drops the tasks that haven't begun."""
    if workers is None or workers == 1:
        return [task() for task in tasks]
    if isinstance(workers, Executor):
        return list(workers.map(operator.call, [_Portable(task) for task in tasks]))
    import loky  # Its processes need no `__main__` guard, and can be stopped in mid-task.

    _pickled(tasks[0])  # The pool would hide the reason for a failure.
    pool = loky.ProcessPoolExecutor(min(workers, len(tasks)))
    try:
        futures = [pool.submit(task) for task in tasks]
        return [future.result() for future in futures]
    finally:
        pool.shutdown(kill_workers=True)


class _Portable(Generic[R]):
    """A task that plain pickle can send, even if it holds a lambda. Threads get it as it is."""

    def __init__(self, task: Callable[[], R]) -> None:
        self._task = task

    def __call__(self) -> R:
        return self._task()

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (_pickled(self._task),)


def _pickled(task: Callable[[], Any]) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(task))
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"fun can't be sent to another process ({error}); "
            "leave workers out, or pass a ThreadPoolExecutor"
        ) from None
