"""Write a file so that a failure, or a crash, leaves the old one whole."""

import contextlib
import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike) -> None:
    """Raise a ValueError now if `replacing(path)` would fail after the work is done."""
    target = _target(path)
    try:
        if target.exists() and not os.access(target, os.W_OK):
            raise ValueError(f"can't write {path}: it is read-only; choose another name")
        _draft(target).unlink()
    except FileNotFoundError:
        raise ValueError(f"can't write {path}: its folder doesn't exist; create it first") from None
    except OSError as error:
        raise ValueError(f"can't write {path}: {error.strerror}; choose another place") from None


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a temporary path with the same suffix, which becomes `path` if the block succeeds.

    A symbolic link stays a link, and an existing file's permissions carry over.
    """
    target = _target(path)
    draft = _draft(target)
    try:
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        yield draft
        _sync(draft, os.O_RDWR)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # Not every system can sync a folder.
        _sync(target.parent, os.O_RDONLY)


def remove_drafts(path: PathLike) -> None:
    """Delete what processes that were killed while replacing this file left beside it."""
    target = _target(path)
    for draft in target.parent.glob(_draft_prefix(target) + "*"):
        draft.unlink(missing_ok=True)


def _target(path: PathLike) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _draft_prefix(target: Path) -> str:
    return f".draft-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}-"


def _draft(target: Path) -> Path:
    if target.exists() and not target.is_file():
        raise ValueError(f"can't write {target}: it is a folder or a device; name a file")
    draft = target.with_name(f"{_draft_prefix(target)}{secrets.token_hex(4)}{target.suffix}")
    draft.touch(exist_ok=False)
    return draft


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
