"""`moonkeep import` and `export`."""

import copy
import os
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from msgspec.structs import asdict

from moonkeep.api.methods.transfer import (
    ExportFormat,
    FindImportSources,
    ListFollowedSources,
    PreviewImport,
    RunImport,
    UnfollowSource,
    WriteExport,
    count_import_changes,
)
from moonkeep.api.request import Request
from moonkeep.cli.completers import complete_path
from moonkeep.cli.connection import send_long_request, send_request
from moonkeep.cli.group import CommandGroup
from moonkeep.cli.import_preview import print_preview, select_excluded_ids
from moonkeep.cli.options import json_option, normalize_workspace, reveal_option, workspace_option, yes_option
from moonkeep.cli.output import print_json, print_text, require_confirmation
from moonkeep.cli.progress import send_with_progress
from moonkeep.common.errors import ValidationError
from moonkeep.common.i18n import tr

commands = CommandGroup()


@commands.command("import")
@click.argument(
    "path",
    required=False,
    help="A store, a file of notes, a repository or a directory.",
    shell_complete=complete_path,
)
@workspace_option
@click.option(
    "--map",
    "mappings",
    multiple=True,
    metavar="OLD=NEW",
    help="Map one of the file's workspaces to a local directory.",
)
@click.option("--share-profile", is_flag=True, help="Make meow's soul and user records apply everywhere.")
@click.option("--skip", metavar="NUMBERS", help="Leave out these notes of the preview, as in 2,5-7.")
@click.option("--all", "should_include_all", is_flag=True, help="Also import the notes left out before.")
@click.option("--no-follow", is_flag=True, help="Import once, and ignore later changes to the files.")
@click.option("--unfollow", is_flag=True, help="Only stop following PATH. Its memories stay.")
@click.option("--dry-run", is_flag=True, help="Only show the preview.")
@json_option
@yes_option
def import_memories(
    path: str | None,
    workspace: str | None,
    mappings: tuple[str, ...],
    share_profile: bool,
    skip: str | None,
    should_include_all: bool,
    no_follow: bool,
    unfollow: bool,
    dry_run: bool,
    as_json: bool,
    assume_yes: bool,
) -> None:
    """Import instruction files, notes, a store or an export. With no path, list what is on this computer."""
    if path is None:
        _list_import_sources(as_json)
        return
    if unfollow:
        send_request(UnfollowSource(path=_make_absolute(path)))
        print_text(tr("No longer following {path}. Its memories stay.", path=path))
        return
    preview_request = PreviewImport(
        path=_make_absolute(path),
        workspace=normalize_workspace(workspace),
        remap=dict(map(_parse_mapping, mappings)),
        share_profile=share_profile,
        exclude=[] if should_include_all else None,
        follow=not no_follow,
    )
    if skip:
        excluded_ids = select_excluded_ids(_send_with_progress(preview_request)["notes"], skip)
        preview_request = copy.replace(preview_request, exclude=excluded_ids)
    run_request = RunImport(**asdict(preview_request))
    if as_json:
        print_json(_send_with_progress(run_request if assume_yes and not dry_run else preview_request))
        return
    # Two connections, so that an in-process service does not hold the store lock during the prompt.
    preview = _send_with_progress(preview_request)
    print_preview(preview)
    if not count_import_changes(preview):
        print_text(tr("Nothing new to import."))
        # No memory changes, but the files are followed from now on.
        if not dry_run and preview["format"] in ("notes", "mcp"):
            _send_with_progress(copy.replace(run_request, digest=preview["digest"]))
    elif not dry_run:
        require_confirmation(tr("Import?"), assume_yes)
        result = _send_with_progress(copy.replace(run_request, digest=preview["digest"]))
        print_text(
            tr(
                "Imported: {added:,} new, {updated:,} updated.",
                added=result["added"],
                updated=result["updated"],
            )
        )
        if result["change_set"]:
            print_text(tr("To undo: moonkeep undo {change_set}", change_set=result["change_set"]))


@commands.command("export")
@click.argument(
    "path", required=False, help="The file to write. Default: standard output.", shell_complete=complete_path
)
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["json", "markdown"]),
    help="Default: by the file's suffix, else json.",
)
@workspace_option
@reveal_option
@json_option
@yes_option
def export_memories(
    path: str | None,
    file_format: ExportFormat | None,
    workspace: str | None,
    reveal: bool,
    as_json: bool,
    assume_yes: bool,
) -> None:
    """Write the memories as JSON or Markdown."""
    create_request = partial(
        WriteExport, format=file_format, workspace=normalize_workspace(workspace), reveal=reveal
    )
    if path is None or path == "-":
        with TemporaryDirectory(prefix="moonkeep-") as directory:
            result = send_long_request(create_request(path=str(Path(directory, "export"))))
            content = Path(result["path"]).read_bytes()
        if sys.stdout.isatty():  # a terminal must not interpret the control characters in a memory
            print_text(content.decode())
        else:
            click.echo(content, nl=False)
    else:
        output_path = _make_absolute(path)
        if Path(output_path).is_file():
            require_confirmation(tr("Replace {path}?", path=path), assume_yes)
        result = send_long_request(create_request(path=output_path))
        if as_json:
            print_json(result)
        else:
            print_text(
                tr("Memories written to {path}: {count:,}", count=result["memories"], path=result["path"])
            )
    if result["hidden"]:
        message = tr(
            "Locked memories left out: {count:,}. Add --reveal to include them.", count=result["hidden"]
        )
        print_text(message, to_stderr=True)


def _make_absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111 - pathlib keeps ".." or follows links


def _parse_mapping(mapping: str) -> tuple[str, str]:
    """Split a --map value, OLD=NEW, into the source workspace and the target workspace."""
    source, _, target = mapping.rpartition("=")
    if not (source and target):
        raise ValidationError(
            tr(
                "Invalid --map value {value}. Use OLD=NEW: a workspace in the file, then a local directory.",
                value=mapping,
            )
        )
    return source, normalize_workspace(target)


def _send_with_progress[Result](request: Request[Result]) -> Result:
    return send_with_progress(request, tr("Importing") if isinstance(request, RunImport) else tr("Reading"))


def _list_import_sources(as_json: bool) -> None:
    result = send_request(FindImportSources())
    if as_json:
        print_json(result)
        return
    for item in result["items"]:  # not a table, which would truncate the paths
        print_text(f"{item['format']:<6} {item['path']}")
    for source in send_request(ListFollowedSources())["items"]:
        print_text(tr("Following {path}", path=source["path"]))
    if result["items"]:
        print_text(tr("To preview one and import it: moonkeep import PATH"))
    else:
        print_text(tr("To import a repository's instruction files, or a file of notes: moonkeep import PATH"))
