"""Run tasks here, in processes of our own, or on a user's executor."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any, TypeVar

from talweg.descent.minibatches import whole_number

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
    # loky sends lambdas and a notebook's functions by value, and needs no `__main__` guard.
    import loky

    if isinstance(workers, Executor):
        return _submit(workers, [_Portable(task) for task in tasks])
    pool = loky.ProcessPoolExecutor(min(workers, len(tasks)))
    try:
        return _submit(pool, [_Portable(task) for task in tasks])
    finally:
        pool.shutdown(kill_workers=True)


def _submit(executor: Executor, tasks: Sequence[Callable[[], R]]) -> list[R]:
    return list(executor.map(_run, tasks))


def _run(task: Callable[[], R]) -> R:
    return task()


class _Portable:
    """A task that plain pickle can send, even if it holds a lambda. Threads get it as it is."""

    def __init__(self, task: Callable[[], Any]) -> None:
        self._task = task

    def __call__(self) -> Any:
        return self._task()

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        try:
            return cloudpickle.loads, (cloudpickle.dumps(self._task),)
        except TypeError as error:
            raise TypeError(
                f"fun can't be sent to another process ({error}); "
                "leave workers out, or pass a ThreadPoolExecutor"
            ) from None
