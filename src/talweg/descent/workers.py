def perform(tasks: Sequence[Callable[[], R]], workers: Workers) -> list[R]:
    """Each task's result, in order. An error or Ctrl-C drops the tasks that haven't begun."""
    if workers is None or workers == 1:
        return [task() for task in tasks]
    if isinstance(workers, Executor):
        return list(workers.map(operator.call, map(_Portable, tasks)))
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
