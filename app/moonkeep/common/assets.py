"""The directory of the icons, prompts, translations and the DSH relay."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel has the directory inside the package; a checkout has it at the repository root.
RESOURCES_DIRECTORY = (
    _PACKAGE_DIRECTORY / "resources"
    if (_PACKAGE_DIRECTORY / "resources").is_dir()
    else _PACKAGE_DIRECTORY.parents[1] / "resources"
)
