"""A file is replaced whole or not at all."""

import pytest

from talweg.descent.files import check_writable, remove_drafts, replacing


def test_a_failure_keeps_the_old_file_and_leaves_nothing_else(tmp_path):
    (path := tmp_path / "a.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir()), draft.suffix) == ("old", [path], ".csv")


def test_links_and_permissions_survive(tmp_path):
    (real := tmp_path / "real").write_text("old")
    real.chmod(0o640)
    mode = real.stat().st_mode
    (link := tmp_path / "link").symlink_to(real)
    with replacing(link) as draft:
        draft.write_text("new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode) == (True, "new", mode)


def test_a_bad_place_is_refused_before_the_work(tmp_path):
    with pytest.raises(ValueError, match="is a folder"):
        check_writable(tmp_path)
    with pytest.raises(ValueError, match="folder doesn't exist"):
        check_writable(tmp_path / "missing" / "a.csv")
    check_writable(tmp_path / ("a" * 250 + ".csv"))
    assert not list(tmp_path.iterdir())


def test_only_a_files_own_drafts_are_removed(tmp_path):
    unfinished = [replacing(tmp_path / name) for name in ("[a].npz", "a.npz")]
    drafts = [each.__enter__() for each in unfinished]
    remove_drafts(tmp_path / "[a].npz")
    assert [draft.exists() for draft in drafts] == [False, True]
