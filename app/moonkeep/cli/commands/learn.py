"""`moonkeep learn`: suggest memories from past transcripts."""

import os
import sys
from collections import Counter
from contextlib import nullcontext

import click

from moonkeep.api.methods.learning import (
    DEFAULT_EXCERPT_LIMIT,
    ExcerptRecord,
    ScanTranscripts,
    SendExcerpts,
    SkipExcerpts,
    TranscriptScan,
)
from moonkeep.cli.completers import complete_agent, complete_workspace
from moonkeep.cli.connection import send_request
from moonkeep.cli.group import CommandGroup
from moonkeep.cli.options import json_option, normalize_workspace, yes_option
from moonkeep.cli.output import print_json, print_text, require_confirmation
from moonkeep.cli.progress import send_with_progress
from moonkeep.cli.short_ids import shorten_listed_ids
from moonkeep.cli.temporary_service import ensure_service
from moonkeep.common.errors import MoonkeepError
from moonkeep.common.i18n import tr
from moonkeep.core.capabilities import get_capabilities

commands = CommandGroup()


@commands.command("learn")
@click.option("--dry-run", is_flag=True, help="Print the excerpts that would be sent, and send nothing.")
@click.option(
    "--agent",
    help="Read only this agent's transcripts: dsh, claude-code or codex.",
    shell_complete=complete_agent,
)
@click.option(
    "--workspace",
    "-w",
    help="Read only the conversations of this workspace.",
    shell_complete=complete_workspace,
)
@click.option(
    "--via",
    help="Send every excerpt to this agent, instead of the one that wrote it.",
    shell_complete=complete_agent,
)
@click.option(
    "--skip", "skipped_ids", multiple=True, help="Never send the excerpt with this id. Repeat for more."
)
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(min=1),
    default=DEFAULT_EXCERPT_LIMIT,
    help="How many excerpts to send.",
)
@yes_option
@json_option
def learn_from_transcripts(
    *,
    dry_run: bool,
    agent: str | None,
    workspace: str | None,
    via: str | None,
    skipped_ids: tuple[str, ...],
    limit: int,
    assume_yes: bool,
    as_json: bool,
) -> None:
    """Suggest memories from the corrections and fixes in past conversations."""
    environment = dict(os.environ)
    # The agent's memory tools need a service on the socket.
    with nullcontext() if dry_run and not skipped_ids else ensure_service():
        request = ScanTranscripts(
            limit=limit, agent=agent, workspace=normalize_workspace(workspace), environment=environment
        )
        if skipped_ids:
            send_with_progress(request, tr("Reading transcripts"), in_bytes=True)
            send_request(SkipExcerpts(ids=list(skipped_ids)))
        scan = send_with_progress(request, tr("Reading transcripts"), in_bytes=True)
        if not as_json or not (dry_run or assume_yes):
            print_text(_format_scan(scan, via), to_stderr=as_json)
        if dry_run or not scan["items"]:
            if as_json:
                print_json(scan)
            return
        require_confirmation(tr("Send these excerpts?"), assume_yes)
        excerpts_request = SendExcerpts(
            ids=[item["id"] for item in scan["items"]], via=via, environment=environment
        )
        result = send_with_progress(excerpts_request, tr("Asking your agent"))
    if as_json:
        print_json({**scan, **result, "estimated_tokens": scan["tokens"]})
    else:
        summary = tr("Excerpts sent: {sent}. Suggestions: {suggestions}. Tokens used: {tokens:,}.", **result)
        print_text(summary + ("\n" + tr("Review them with: moonkeep inbox") if result["suggestions"] else ""))
    if result["errors"]:
        raise MoonkeepError(
            "\n".join([*result["errors"], tr("Run `moonkeep learn` again to send the rest.")])
        )


@commands.command("scan-transcripts", hidden=True)
def run_scan_process() -> None:
    """The service's subprocess for `learn`. Reads a JSON list of files, and prints one line for each."""
    import msgspec

    from moonkeep.importers.transcripts.scanner import TranscriptFile, scan_transcript

    if sys.platform != "win32":
        os.nice(10)
    for file in msgspec.json.decode(sys.stdin.buffer.read(), type=list[TranscriptFile]):
        click.echo(msgspec.json.encode(scan_transcript(file)))


def _format_scan(scan: TranscriptScan, via: str | None) -> str:
    if not (scan["transcripts"] or scan["unreadable_transcripts"]):
        return tr("No transcripts of DSH, Claude Code or Codex were found.")
    short_ids = shorten_listed_ids(item["id"] for item in scan["items"])
    lines = [f"{_format_excerpt(item, short_ids[item['id']])}\n" for item in scan["items"]]
    lines.append(tr("Transcripts: {transcripts:,}.", **scan))
    if scan["skipped_lines"]:
        lines.append(tr("Damaged or unknown lines, which were skipped: {skipped_lines:,}.", **scan))
    if scan["unreadable_transcripts"]:
        lines.append(tr("Transcripts that cannot be read: {count:,}.", count=scan["unreadable_transcripts"]))
    if not scan["items"]:
        return "\n".join([*lines, tr("Nothing new to learn from.")])
    for name, count in Counter(via or item["agent"] for item in scan["items"]).items():
        lines.append(tr("Excerpts for {agent}: {count:,}.", agent=get_capabilities(name).title, count=count))
    if later_count := scan["total"] - len(scan["items"]):
        lines.append(tr("Left for a later run, or a higher --limit: {count:,}.", count=later_count))
    return "\n".join(
        [
            *lines,
            tr("Estimate: about {count:,} tokens.", count=round(scan["tokens"], -2)),
            tr("To leave an excerpt out, add --skip with its id."),
        ]
    )


def _format_excerpt(item: ExcerptRecord, short_id: str) -> str:
    count_label = f"×{item['count']}" if item["count"] > 1 else ""
    heading = (short_id, item["kind"], count_label, item["agent"], item["workspace_name"], item["at"][:10])
    fields = (
        [(tr("failed"), item["context"]), (tr("error"), item["error"]), (tr("worked"), item["text"])]
        if item["kind"] == "fix"
        else [(tr("agent"), item["context"]), (tr("you"), item["text"])]
    )
    lines = [f"{label}: {' '.join(text.split())}" for label, text in fields if text]
    return "\n  ".join(["  ".join(filter(None, heading)), *lines])
