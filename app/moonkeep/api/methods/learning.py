"""Learning from the transcripts of past conversations."""

from typing import Annotated, Literal, TypedDict

import msgspec

from moonkeep.api.request import Request

ExcerptKind = Literal["correction", "interruption", "instruction", "fix"]
DEFAULT_EXCERPT_LIMIT = 100


class ExcerptRecord(TypedDict):
    """Secrets are masked. `text` is the user's words, and `context` what the agent had last said or done.

    For a `fix`, `context` is the command that failed with `error`, and `text` the one that worked. `count` is
    the number of occurrences, and `at` the time of the latest. `agent` wrote the transcript.
    """

    id: str
    kind: ExcerptKind
    agent: str
    workspace: str
    workspace_name: str
    conversation: str
    at: str
    count: int
    text: str
    context: str
    error: str


class TranscriptScan(TypedDict):
    """`tokens` estimates the cost of sending `items`. `total` also counts the excerpts beyond `limit`.

    `read_transcripts` is the number of `transcripts` that were new or had changed.
    """

    items: list[ExcerptRecord]
    total: int
    tokens: int
    transcripts: int
    read_transcripts: int
    unreadable_transcripts: int
    skipped_lines: int


class ScanTranscripts(Request[TranscriptScan]):
    """Find the excerpts that have not been sent or skipped, most repeated first. Nothing leaves the computer.

    Sends `progress` events of the task `learn_scan`, in bytes. `environment` locates the agents' files.
    """

    method = "learn.scan"
    limit: Annotated[int, msgspec.Meta(ge=1)] = DEFAULT_EXCERPT_LIMIT
    agent: str | None = None
    workspace: str | None = None
    environment: dict[str, str] | None = None


class LearningResult(TypedDict):
    """`errors` has one message for each agent that failed. Its unsent excerpts stay for the next run."""

    sent: int
    suggestions: int
    tokens: int
    errors: list[str]


class SendExcerpts(Request[LearningResult]):
    """Have agents turn the excerpts `ids` of the last scan into suggestions. This uses the user's tokens.

    Each goes to the agent that wrote its transcript, unless `via` names another. The agent gets
    `environment`, which is not stored. Sends `progress` events of the task `learn`, in excerpts, and stops on
    a disconnect.
    """

    method = "learn.send"
    ids: list[str]
    via: str | None = None
    environment: dict[str, str] | None = None


class SkipExcerpts(Request[None]):
    """Never send the excerpts `ids` of the last scan."""

    method = "learn.skip"
    ids: list[str]


class StopLearning(Request[None]):
    """End a running `learn.send` early."""

    method = "learn.stop"
