"""The directories and files that Moonkeep owns."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from platformdirs import PlatformDirs


@dataclass(frozen=True)
class Paths:
    data: Path
    config: Path
    cache: Path
    model: Path

    @classmethod
    def from_home(cls, home: Path) -> Self:
        return cls(data=home, config=home, cache=home / "cache", model=_get_model_directory(home))

    @classmethod
    def from_environment(cls) -> Self:
        if home := os.environ.get("MOONKEEP_HOME"):
            return cls.from_home(Path(home).expanduser().absolute())
        directories = PlatformDirs("moonkeep", appauthor=False)
        data = directories.user_data_path
        return cls(
            data, directories.user_config_path, directories.user_cache_path, _get_model_directory(data)
        )

    @property
    def memory_file(self) -> Path:
        return self.data / "memory.json"

    @property
    def state_db(self) -> Path:
        return self.data / "state.db"

    @property
    def sync_membership(self) -> Path:
        return self.data / "sync.json"

    @property
    def backups(self) -> Path:
        return self.data / "backups"

    @property
    def lock(self) -> Path:
        return self.data / "store.lock"

    @property
    def log(self) -> Path:
        return self.data / "moonkeep.log"

    @property
    def desktop_log(self) -> Path:
        return self.data / "desktop.log"

    @property
    def hotkey_errors(self) -> Path:
        return self.cache / "hotkey-errors.json"

    @property
    def settings(self) -> Path:
        return self.config / "settings.toml"

    @property
    def prompt_overrides(self) -> Path:
        return self.config / "prompts"

    def create_directories(self) -> None:
        for directory in (self.data, self.config, self.cache):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)


def _get_model_directory(data: Path) -> Path:
    return Path(os.environ.get("MOONKEEP_MODEL_DIR") or data / "model").expanduser().absolute()
