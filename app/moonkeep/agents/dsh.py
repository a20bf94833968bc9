"""The DeepSeek Harness adapter: installs the relay plugin, which injects memories and provides the tools."""

import json
from contextlib import suppress
from pathlib import Path
from typing import override

from moonkeep.agents.adapter import AgentAdapter, Problem
from moonkeep.agents.dsh_patch import RELAY_NAME, PatchFile, find_disabled_row_ids, find_inserted_packages
from moonkeep.agents.plan import FileChange, read_optional_file
from moonkeep.api.address import get_socket_address
from moonkeep.common.assets import RESOURCES_DIRECTORY
from moonkeep.common.i18n import tr
from moonkeep.common.paths import Paths
from moonkeep.core.capabilities import DSH

# The package names of the echo and meow memory plugins, and the id of the row that each inserts.
_CONFLICTING_ROW_IDS = {
    "dsh-echo-memory": "memory",
    "dsh-memory": "memory",
    "dsh-meow-memory": "meow-memory",
    "meow-memory": "meow-memory",
}


class DshAdapter(AgentAdapter):
    capabilities = DSH

    @property
    def relay_directory(self) -> Path:
        return self.home_directory / RELAY_NAME

    @override
    def get_config_files(self) -> list[PatchFile]:
        return [self._get_patch_file(self.home_directory)]

    @override
    def build_connect_changes(self) -> list[FileChange]:
        # DSH 0.1 does not start while a row names a missing file, so files are added first and removed last.
        return [
            *self._build_script_changes(),
            self._build_manifest_change(),
            *super().build_connect_changes(),
        ]

    @override
    def build_disconnect_changes(self) -> list[FileChange]:
        removals = [FileChange(path, read_optional_file(path), None) for path in self._list_installed_files()]
        return [*super().build_disconnect_changes(), *removals]

    @override
    def build_refresh_changes(self) -> list[FileChange]:
        """Update the installed relay, unless its row names the socket of another Moonkeep home."""
        patch_file = self._get_patch_file(self.home_directory)
        return self.build_connect_changes() if patch_file.parse_file(patch_file.has_row_for_socket) else []

    @override
    def find_problems(self) -> list[Problem]:
        return [
            Problem(
                tr("{plugin} is still enabled, and its tools conflict with Moonkeep's.", plugin=package),
                tr("Import its memories with `moonkeep import`, then remove it from {path}.", path=path),
            )
            for package, path in self._find_conflicting_plugins()
        ]

    def _find_conflicting_plugins(self) -> list[tuple[str, str]]:
        """Return the package name of each enabled echo or meow plugin, and the file that adds it."""
        global_patch = self._get_patch_file(self.home_directory)
        plugins = {(name, str(global_patch.path)) for name in global_patch.parse_file(find_inserted_packages)}
        for profile_directory in self.home_directory.glob("profiles/*/"):
            patch = self._get_patch_file(profile_directory)
            package_file = profile_directory / "package.json"
            sources = dict.fromkeys(_read_bundles(package_file), package_file)
            sources |= dict.fromkeys(patch.parse_file(find_inserted_packages), patch.path)
            disabled_ids = patch.parse_file(find_disabled_row_ids)
            plugins |= {
                (name, str(path))
                for name, path in sources.items()
                if _CONFLICTING_ROW_IDS.get(name) not in disabled_ids
            }
        globally_disabled_ids = global_patch.parse_file(find_disabled_row_ids)
        return [
            (name, path)
            for name, path in sorted(plugins)
            if name in _CONFLICTING_ROW_IDS and _CONFLICTING_ROW_IDS[name] not in globally_disabled_ids
        ]

    def _get_patch_file(self, directory: Path) -> PatchFile:
        return PatchFile(directory / "cordis.patch.yml", self.backup_directory, get_socket_address())

    def _list_installed_files(self) -> list[Path]:
        return sorted(path for path in self.relay_directory.glob("*") if path.is_file())

    def _build_script_changes(self) -> list[FileChange]:
        """Install this release's relay files, and remove the scripts that it no longer has."""
        sources = (RESOURCES_DIRECTORY / "dsh-plugin").iterdir()
        expected = {self.relay_directory / source.name: source.read_bytes() for source in sources}
        installed_scripts = {path for path in self._list_installed_files() if path.suffix == ".js"}
        return [
            FileChange(path, read_optional_file(path), expected.get(path))
            for path in sorted(installed_scripts | set(expected))
        ]

    def _build_manifest_change(self) -> FileChange:
        from moonkeep.prompts.tool_manifest import load_installed_manifest  # slow to import

        path = self.relay_directory / "manifest.json"
        current = read_optional_file(path)
        expected = json.dumps(load_installed_manifest(Paths.from_environment()), ensure_ascii=False).encode()
        with suppress(ValueError):
            # The relay rewrites this file with different whitespace, which is not a change.
            if current and json.loads(current) == json.loads(expected):
                expected = current
        return FileChange(path, current, expected)


def _read_bundles(package_file: Path) -> list[str]:
    """Return the plugin packages that a profile's `package.json` lists."""
    try:
        return list(json.loads(package_file.read_bytes())["dsh"]["profile"]["bundles"])
    except OSError, ValueError, LookupError, TypeError:  # DSH could not load this profile either
        return []
