"""Import generated source, and keep what Numba compiles from it on disk.

An entry is a folder named after a hash of all that shapes its code. It is built aside and renamed
into place whole, with a checksum, so that no process ever runs a half-written or damaged one.
"""

import contextlib
import hashlib
import linecache
import os
import shutil
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path
from types import ModuleType

import platformdirs

MOST_ENTRIES = 2000

_lock = threading.RLock()


def cache_dir() -> Path:
    """Where kernels are kept: $TALWEG_CACHE_DIR, or else the user's cache folder."""
    return Path(
        os.environ.get("TALWEG_CACHE_DIR") or platformdirs.user_cache_dir("talweg")
    ).expanduser()


@cache
def load(source: str, *callees: str) -> ModuleType:
    """The module with this source, whose `machine.entry` functions are compiled.

    `callees` are the paths of other files whose functions it calls, which Numba's own cache
    wouldn't watch. Where the disk can't be used, the module is compiled in memory.
    """
    import llvmlite.binding as llvm

    from talweg.kernels import machine

    shaping = [source, sys.version, machine.NUMBA_VERSION, llvm.get_host_cpu_name()]
    shaping += [Path(path).read_text("utf-8") for path in (machine.__file__, *callees)]
    name = f"talweg_{_digest(repr(shaping).encode())}"
    with _lock:
        if name in sys.modules:
            return sys.modules[name]
        entry = cache_dir() / name
        # Numba raises RuntimeError where it can't write, and another process may clear the cache.
        with contextlib.suppress(OSError, RuntimeError), machine.caching_beside_source():
            return _import(name, source, entry) if _is_intact(entry) else _build(source, entry)
        return _import(name, source)


def load_file(name: str) -> ModuleType:
    """`load` for one of the fixed modules in this folder."""
    return load(Path(__file__).with_name(name).read_text("utf-8"))


def in_memory(source: str) -> ModuleType:
    """The module with this source, for a compiler that keeps its own cache."""
    name = f"talweg_{_digest(source.encode())}"
    with _lock:
        return sys.modules.get(name) or _import(name, source)


def _import(name: str, source: str, folder: Path | None = None) -> ModuleType:
    path = str(folder / "kernel.py") if folder else f"<{name}>"
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = path
    try:
        exec(compile(source, path, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _build(source: str, entry: Path) -> ModuleType:
    entry.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix="talweg_draft", dir=entry.parent, ignore_cleanup_errors=True
    ) as scratch:
        (draft := Path(scratch, "entry")).mkdir()
        (draft / "kernel.py").write_text(source, "utf-8")
        module = _import(entry.name, source, draft)
        with contextlib.suppress(OSError):  # Another process got there first, or the disk is full.
            (draft / "checksum").write_bytes(_checksum(draft))
            if not _is_intact(entry):
                shutil.rmtree(entry, ignore_errors=True)
                draft.rename(entry)
            _prune(entry.parent)
    return module


def _is_intact(entry: Path) -> bool:
    try:
        return (entry / "checksum").read_bytes() == _checksum(entry)
    except OSError:
        return False


def _checksum(entry: Path) -> bytes:
    files = [entry / "kernel.py", *sorted(entry.glob("__pycache__/*"))]
    return _digest(b"".join(file.read_bytes() for file in files)).encode()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _prune(folder: Path) -> None:
    entries = list(folder.glob("talweg_" + "[0-9a-f]" * 32))
    if len(entries) > MOST_ENTRIES:
        for old in sorted(entries, key=os.path.getmtime)[: MOST_ENTRIES // 4]:
            shutil.rmtree(old, ignore_errors=True)


def _unlock_in_child() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_in_child)
