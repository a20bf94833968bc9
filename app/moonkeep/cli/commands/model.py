"""`moonkeep model`: install the encoder for semantic recall."""

from pathlib import Path

import click

from moonkeep.api.methods.model import InstallModel
from moonkeep.cli.group import CommandGroup
from moonkeep.cli.options import json_option
from moonkeep.cli.output import print_json, print_text
from moonkeep.cli.progress import send_with_progress
from moonkeep.common.i18n import tr
from moonkeep.recall.model.manifest import DOWNLOAD_BYTES

commands = CommandGroup()

_source_option = click.option(
    "--from",
    "source_directory",
    type=click.Path(path_type=Path),
    help="A directory with the model's files, instead of a download.",
)
_mirror_option = click.option(
    "--mirror", envvar="HF_ENDPOINT", show_envvar=True, help="A mirror of Hugging Face."
)


@commands.group("model")
def manage_model() -> None:
    """The model that recalls by meaning."""


@manage_model.command(
    "install",
    help=f"Download the model ({DOWNLOAD_BYTES // 10**6} MB, once) and switch it on."
    " An interrupted download continues.",
)
@_source_option
@_mirror_option
@json_option
def request_model_installation(source_directory: Path | None, mirror: str | None, as_json: bool) -> None:
    source = str(source_directory.absolute()) if source_directory else None
    request = InstallModel(source_directory=source, mirror=mirror)
    result = send_with_progress(request, tr("Installing the model"), in_bytes=True)
    if as_json:
        print_json(result)
    else:
        print_text(tr("The model is installed in {path}. Recall by meaning is on.", path=result["path"]))


@manage_model.command("build", hidden=True)
@click.argument("output_directory", metavar="FOLDER", type=click.Path(path_type=Path))
@_source_option
@_mirror_option
def run_installer_process(output_directory: Path, source_directory: Path | None, mirror: str | None) -> None:
    """The service's subprocess for `install`. Prints the downloaded byte count once per megabyte."""
    from moonkeep.recall.model.install import install_model

    reported_megabytes = -1

    def report_progress(byte_count: int) -> None:
        nonlocal reported_megabytes
        if byte_count >> 20 != reported_megabytes:
            reported_megabytes = byte_count >> 20
            print(byte_count, flush=True)

    install_model(output_directory, source_directory, mirror, report_progress)
