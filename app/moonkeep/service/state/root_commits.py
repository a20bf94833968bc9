"""Caching the root commits of repositories, since finding one runs git."""

import logging
from datetime import datetime, timedelta
from pathlib import Path
from subprocess import TimeoutExpired

from moonkeep.service.runtime.scheduler import Clock
from moonkeep.storage.git_repository import GitRepository

logger = logging.getLogger(__name__)

_EMPTY_REPOSITORY_TTL = timedelta(minutes=1)
_MAX_CACHED_REPOSITORIES = 256


class RootCommitCache:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # Each value is a repository's root commit and its expiry time, or `None` if it does not expire.
        self._entries: dict[object, tuple[str | None, datetime | None]] = {}

    def find_root_commit(self, git_dir: str, *, force_refresh: bool = False) -> str | None:
        """Return the root commit, cached until the git config changes.

        For a repository without commits, the cache entry expires, and `force_refresh` bypasses it.
        """
        repository = GitRepository(Path(git_dir).parent, Path(git_dir))
        cache_key, now = (git_dir, repository.read_config_signature()), self._clock()
        commit, expiry_time = self._entries.get(cache_key, (None, now))
        if expiry_time is None or (now < expiry_time and not force_refresh):
            return commit
        try:
            commit = repository.find_root_commit()
            expiry_time = None if commit else now + _EMPTY_REPOSITORY_TTL
        except TimeoutExpired:  # the history is too long, and a retry would time out too
            logger.warning("Timed out finding the root commit of %s", repository.root)
            commit = expiry_time = None
        if len(self._entries) >= _MAX_CACHED_REPOSITORIES:
            self._entries.clear()
        self._entries[cache_key] = commit, expiry_time
        return commit
