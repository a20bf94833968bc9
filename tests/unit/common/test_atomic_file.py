import errno
import os
import stat
import sys

import pytest

from moonkeep.common.atomic_file import read_file_signature, write_file_atomically

requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="POSIX modes, symlinks and fcntl")


@pytest.fixture
def path(tmp_path):
    existing = tmp_path / "file"
    existing.write_bytes(b"old")
    return existing


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_write_returns_signature_of_new_file(path):
    assert write_file_atomically(path, [b"n", b"ew"]) == read_file_signature(path)
    assert read_directory(path.parent) == {"file": b"new"}


def test_aborted_write_keeps_old_content(path):
    assert write_file_atomically(path, b"new", should_abort=lambda: True) is None
    assert read_directory(path.parent) == {"file": b"old"}


def test_failed_write_keeps_old_content(path):
    def generate_chunks():
        yield b"partial"
        raise OSError(errno.ENOSPC, "disk full")

    with pytest.raises(OSError, match="disk full"):
        write_file_atomically(path, generate_chunks())
    assert read_directory(path.parent) == {"file": b"old"}


def test_write_removes_only_its_own_abandoned_temporary_files(path):
    for name in (".file.0123abcd.tmp", ".file.tmp", ".file.notes.tmp", ".other.0123abcd.tmp"):
        path.with_name(name).write_bytes(b"abandoned")
    write_file_atomically(path, b"new")
    assert set(read_directory(path.parent)) == {"file", ".file.notes.tmp", ".other.0123abcd.tmp"}


@requires_posix
@pytest.mark.parametrize(("preserve_mode", "expected_mode"), [(False, 0o600), (True, 0o644)])
def test_write_through_symlink_sets_mode_of_target(path, preserve_mode, expected_mode):
    path.chmod(0o644)
    (link := path.with_name("link")).symlink_to(path)
    write_file_atomically(link, b"new", preserve_mode=preserve_mode)
    assert link.is_symlink()
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", expected_mode)


@requires_posix
def test_created_parent_directories_are_owner_only(tmp_path):
    path = tmp_path / "outer" / "inner" / "file"
    write_file_atomically(path, b"new", create_parents=True)
    assert [stat.S_IMODE(directory.stat().st_mode) for directory in path.parents[:2]] == [0o700, 0o700]


def test_rename_is_retried_after_windows_sharing_violation(path, monkeypatch):
    violation = PermissionError("in use")
    violation.winerror = 32
    failures, replace = [violation] * 2, os.replace

    def replace_after_failures(*paths):
        if failures:
            raise failures.pop()
        replace(*paths)

    monkeypatch.setattr(os, "replace", replace_after_failures)
    write_file_atomically(path, b"new")
    assert (path.read_bytes(), failures) == (b"new", [])


def simulate_full_fsync_error(monkeypatch, error_number):
    def raise_error(*_):
        raise OSError(error_number, "F_FULLFSYNC failed")

    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", raise_error)
    monkeypatch.setattr(sys, "platform", "darwin")


@requires_posix
def test_fsync_is_used_when_full_fsync_is_unsupported(path, monkeypatch):
    synced_inodes = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced_inodes.append(os.fstat(descriptor).st_ino))
    simulate_full_fsync_error(monkeypatch, errno.ENOTSUP)
    assert write_file_atomically(path, b"new").inode in synced_inodes


@requires_posix
def test_write_fails_when_full_fsync_reports_io_error(path, monkeypatch):
    simulate_full_fsync_error(monkeypatch, errno.EIO)
    with pytest.raises(OSError, match="F_FULLFSYNC failed"):
        write_file_atomically(path, b"new")
    assert path.read_bytes() == b"old"
