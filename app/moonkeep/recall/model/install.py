"""Installs the model atomically: the directory ends with a complete model or with none."""

import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from moonkeep.common.errors import StorageError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.recall.model import manifest
from moonkeep.recall.model.convert import convert_model
from moonkeep.recall.model.download import download_model, has_expected_hash


def install_model(
    model_directory: Path,
    source_directory: Path | None,
    mirror: str | None,
    on_progress: Callable[[int], None],
) -> None:
    """Install from the upstream files in `source_directory`, or download them if it is None.

    Does nothing if a valid model is installed. `on_progress` receives the bytes downloaded.
    """
    download_directory, build_directory = (
        model_directory / "moonkeep-download",
        model_directory / "moonkeep-build",
    )
    try:
        model_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Several Moonkeep homes may share `model_directory`.
        with FileLock(model_directory / "moonkeep-model.lock"):
            if manifest.is_model_valid(model_directory):
                return
            if source_directory:
                _verify_source_files(source_directory)
            else:
                download_model(download_directory, mirror, on_progress)
            shutil.rmtree(build_directory, ignore_errors=True)
            build_directory.mkdir(mode=0o700)
            convert_model(source_directory or download_directory, build_directory)
            (model_directory / manifest.MANIFEST).unlink(missing_ok=True)
            for name in (*manifest.BUILT_FILES, manifest.MANIFEST):
                (build_directory / name).chmod(0o600)
                (build_directory / name).replace(model_directory / name)
            build_directory.rmdir()
            shutil.rmtree(download_directory, ignore_errors=True)
    except OSError as error:
        raise StorageError(
            tr(
                "Could not install the model in {path}: {cause}. Check the free space and permissions.",
                path=model_directory,
                cause=error,
            )
        ) from error


def _verify_source_files(source_directory: Path) -> None:
    for file in manifest.SOURCE_FILES:
        if not (source_directory / file.name).is_file() or not has_expected_hash(
            source_directory / file.name, file
        ):
            raise ValidationError(
                tr(
                    "{path} is missing, or is not the file of {model} at revision {revision}. "
                    "Download it again, or omit --from.",
                    path=source_directory / file.name,
                    model=manifest.REPOSITORY,
                    revision=manifest.REVISION,
                )
            )
