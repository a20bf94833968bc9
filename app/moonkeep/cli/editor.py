"""Editing a memory's content in the user's text editor."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from moonkeep.api.methods.memories import GetMemory, UpdateMemories, UpdateResult
from moonkeep.cli.connection import send_request
from moonkeep.common.errors import MoonkeepError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.common.paths import Paths
from moonkeep.common.text_decoding import decode_text


def edit_in_editor(memory_id: str) -> UpdateResult:
    """Open the content of `memory_id` in the editor and save it. If saving fails, keep the draft file."""
    if not sys.stdin.isatty() and not {"VISUAL", "EDITOR"} & os.environ.keys():
        raise ValidationError(
            tr(
                "No terminal to edit {id} in. Pass the new text or an option, or set EDITOR.",
                id=memory_id,
            )
        )
    record = send_request(GetMemory(id=memory_id))
    directory = Paths.from_environment().data
    with tempfile.NamedTemporaryFile(
        "w", suffix=".txt", dir=directory, encoding="utf-8", delete=False
    ) as file:
        file.write(record["content"] + "\n")
    draft_path = Path(file.name)
    try:
        _run_editor(draft_path)
    except BaseException:  # also on Ctrl+C: `erase` does not know the draft's copy of the text
        draft_path.unlink()
        raise
    try:
        content = decode_text(draft_path.read_bytes(), draft_path).replace("\r\n", "\n").strip()
        result = send_request(UpdateMemories(ids=[record["id"]], fields={"content": content}))
    except Exception as error:
        raise MoonkeepError(
            tr("{problem} Your text is kept in {path}", problem=error, path=draft_path)
        ) from None
    draft_path.unlink()
    return result


def _split_editor_command(editor: str) -> list[str]:
    try:
        arguments = shlex.split(editor)
    except ValueError:  # an unbalanced quote or a final backslash; `click.edit` does not handle it either
        arguments = []
    if not arguments:
        raise ValidationError(
            tr(
                "Editor command {editor} is blank or has unbalanced quoting. Correct VISUAL or EDITOR.",
                editor=repr(editor),
            )
        )
    return arguments


def _run_editor(path: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("notepad" if os.name == "nt" else "vi")
    if os.name == "nt":  # the shell handles a quoted program, and finds a script such as code.cmd
        exit_code = subprocess.call(f'{editor} "{path}"', shell=True)
    else:
        exit_code = subprocess.call([*_split_editor_command(editor), path])
    if exit_code:
        raise MoonkeepError(
            tr(
                "Editor {editor} exited with code {code}, so nothing was changed. Set VISUAL to another.",
                editor=editor,
                code=exit_code,
            )
        )
