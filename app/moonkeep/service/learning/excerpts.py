"""Grouping the findings of all transcripts into excerpts."""

from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple

from moonkeep.api.methods.learning import ExcerptKind, ExcerptRecord
from moonkeep.core.workspace import Workspace
from moonkeep.importers.transcripts.findings import Finding
from moonkeep.importers.transcripts.scanner import ScannedTranscript
from moonkeep.service.runtime.scheduler import Job
from moonkeep.service.state.workspace_resolver import GLOBAL_WORKSPACE

_PRIORITIES: dict[ExcerptKind, int] = {"correction": 3, "instruction": 2, "fix": 1, "interruption": 0}
# What the user says in this many workspaces is about the user, not about a project.
_MIN_GLOBAL_WORKSPACE_COUNT = 3
# An instruction counts as repeated in two conversations, or this many times in one.
_MIN_REPETITIONS = 3
_GROUPS_PER_STEP = 500


class Occurrence(NamedTuple):
    finding: Finding
    agent: str
    session_id: str
    cwd: str
    workspace: Workspace


class Excerpt(NamedTuple):
    """The unhandled `occurrences` of one statement or error, with the one to show first."""

    occurrences: list[Occurrence]
    workspace: Workspace

    @property
    def finding(self) -> Finding:
        return self.occurrences[0].finding

    @property
    def agent(self) -> str:
        return self.occurrences[0].agent

    @property
    def rank(self) -> tuple[int, int, str]:
        return len(self.occurrences), _PRIORITIES[self.finding.kind], self.finding.at

    def serialize(self) -> ExcerptRecord:
        finding = self.finding
        return {
            "id": finding.id,
            "kind": finding.kind,
            "agent": self.agent,
            "workspace": self.workspace.id,
            "workspace_name": self.workspace.name,
            "conversation": self.occurrences[0].session_id,
            "at": finding.at,
            "count": len(self.occurrences),
            "text": finding.text,
            "context": finding.context,
            "error": finding.error,
        }


class ExcerptCollector:
    """Findings of different agents are never grouped, since each goes to its own vendor."""

    def __init__(self) -> None:
        # By agent and `Finding.key`, then by `Finding.id`.
        self._groups: dict[tuple[str, str], dict[str, Occurrence]] = defaultdict(dict)

    def add_transcript(self, transcript: ScannedTranscript, workspace: Workspace) -> None:
        for finding in transcript.findings:
            occurrence = Occurrence(
                finding, transcript.agent, transcript.session_id, transcript.cwd, workspace
            )
            self._groups[transcript.agent, finding.key][finding.id] = occurrence

    def build_excerpts(self, handled_ids: Container[str]) -> Job[list[Excerpt]]:
        excerpts = []
        for index, group in enumerate(self._groups.values()):
            if index % _GROUPS_PER_STEP == 0:
                yield None
            for workspace, occurrences in _split_by_workspace(list(group.values())):
                unhandled = [item for item in occurrences if item.finding.id not in handled_ids]
                if unhandled and _is_significant(occurrences):
                    unhandled.sort(
                        key=lambda item: (_PRIORITIES[item.finding.kind], item.finding.at), reverse=True
                    )
                    excerpts.append(Excerpt(unhandled, workspace))
        return excerpts


def _split_by_workspace(occurrences: list[Occurrence]) -> list[tuple[Workspace, list[Occurrence]]]:
    groups = defaultdict(list)
    for occurrence in occurrences:
        groups[occurrence.workspace.id].append(occurrence)
    if len(groups) >= _MIN_GLOBAL_WORKSPACE_COUNT and occurrences[0].finding.kind != "fix":
        return [(GLOBAL_WORKSPACE, occurrences)]
    return [(group[0].workspace, group) for group in groups.values()]


def _is_significant(occurrences: list[Occurrence]) -> bool:
    return (
        any(item.finding.kind != "instruction" for item in occurrences)
        or len({item.session_id for item in occurrences}) > 1
        or len(occurrences) >= _MIN_REPETITIONS
    )
