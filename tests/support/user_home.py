"""An environment in which every agent's settings and Moonkeep's directories are in a temporary home."""

import os
import zlib

# The parent of the registry keys that replace the user's `Run` key on Windows.
TEST_REGISTRY_KEY = rf"Software\MoonkeepTests-{os.getpid()}"
# Prefixes of the variables that redirect those directories.
_EXCLUDED_PREFIXES = (
    "CLAUDE",
    "CODEX_",
    "COPILOT_",
    "DSH_",
    "GEMINI_",
    "OPENCODE_",
    "QWEN_",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "XDG_CACHE_HOME",
)


def build_user_environment(home):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_EXCLUDED_PREFIXES)}
    return inherited | {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "APPDATA": str(home / "AppData" / "Roaming"),
        "MOONKEEP_HOME": str(home / "moonkeep"),
        "MOONKEEP_RUN_KEY": rf"{TEST_REGISTRY_KEY}\{zlib.crc32(bytes(home)):x}",
    }
