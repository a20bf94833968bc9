"""Identifying the git repository that contains a directory. Only `find_root_commit` runs git."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from moonkeep.common.atomic_file import FileSignature, read_file_signature
from moonkeep.common.processes import NO_WINDOW_FLAGS
from moonkeep.core.workspace import normalize_remote_url

_ROOT_COMMIT_TIMEOUT_SECONDS = 0.2
_REMOTE_URL = re.compile(r'^\s*\[remote "([^"]*)"\][^\[]*?^\s*url\s*=\s*"?([^"\r\n]+)', re.MULTILINE)
_SUBMODULE_PATH = re.compile(r'^[ \t]*path[ \t]*=[ \t]*"?([^"\r\n]*[^"\s])', re.MULTILINE)


class GitRepository(NamedTuple):
    root: Path
    common_dir: Path

    def read_remote_url(self) -> str | None:
        """Return the normalized URL of `origin`, or else of the first remote."""
        urls = dict(_REMOTE_URL.findall(_read_text_or_empty(self.common_dir / "config")))
        url = urls.get("origin") or next(iter(urls.values()), None)
        return normalize_remote_url(url) if url and not url.startswith(".") else None

    def read_config_signature(self) -> FileSignature | None:
        """Return a signature that changes when the remotes change or the repository is replaced."""
        return read_file_signature(self.common_dir / "config")

    def find_root_commit(self) -> str | None:
        """Return `None` without git or commits. Raise `TimeoutExpired` rather than delay a prompt."""
        arguments = ["rev-list", "--max-parents=0", "--first-parent", "HEAD"]
        command = ["git", f"--git-dir={self.common_dir}", *arguments]
        try:
            process = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_ROOT_COMMIT_TIMEOUT_SECONDS,
                creationflags=NO_WINDOW_FLAGS,
                check=False,
            )
        except OSError:
            return None
        return process.stdout.decode().strip() if process.returncode == 0 else None


class Checkout(NamedTuple):
    """A working tree. Unlike `GitRepository.root`, the `directory` of a linked worktree is its own."""

    directory: Path
    common_dir: Path


class Clone(NamedTuple):
    """`created_ns` survives a move, and differs for a new clone at the same path. `None` means unknown."""

    created_ns: int | None
    remote: str | None


def read_clone(git_dir: Path) -> Clone | None:
    """Return `None` if `git_dir` holds no repository."""
    if not os.access(git_dir / "HEAD", os.F_OK):
        return None
    try:
        # Git writes this file only when it creates the repository. An inode would be reused.
        created_ns = (git_dir / "description").stat().st_mtime_ns
    except OSError:
        created_ns = None
    return Clone(created_ns, GitRepository(git_dir.parent, git_dir).read_remote_url())


def find_checkout(directory: Path, home: Path | None = None) -> Checkout | None:
    for candidate in (directory, *directory.parents):
        if candidate == home != directory:  # a dotfiles repository at `home` does not own subdirectories
            return None
        if common_dir := _find_common_dir(candidate / ".git"):
            return Checkout(candidate, common_dir)
    return None


def find_repository(directory: Path, home: Path) -> GitRepository | None:
    checkout = find_checkout(directory, home)
    return get_repository(checkout) if checkout else None


def get_repository(checkout: Checkout) -> GitRepository:
    directory, common_dir = checkout
    return GitRepository(common_dir.parent if common_dir.name == ".git" else directory, common_dir)


def find_superproject(checkout: Checkout, home: Path) -> Checkout | None:
    """Return the working tree of which `checkout` is a submodule."""
    parent = find_checkout(checkout.directory.parent, home)
    if parent is None or parent.directory == home or parent.common_dir == checkout.common_dir:
        return None
    submodule_paths = _SUBMODULE_PATH.findall(_read_text_or_empty(parent.directory / ".gitmodules"))
    is_listed = checkout.directory.relative_to(parent.directory).as_posix() in submodule_paths
    return parent if is_listed or checkout.common_dir.is_relative_to(parent.common_dir) else None


def _find_common_dir(dot_git: Path) -> Path | None:
    if os.access(dot_git / "HEAD", os.F_OK):
        return dot_git
    git_file_text = _read_text_or_empty(dot_git)
    if not git_file_text.startswith("gitdir:"):  # worktrees and submodules have a `.git` file
        return None
    git_dir = dot_git.parent / git_file_text.removeprefix("gitdir:").strip()
    return (git_dir / _read_text_or_empty(git_dir / "commondir").strip()).resolve()


def _read_text_or_empty(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace")
    except OSError, ValueError:
        return ""
