"""Facts that a hook's payload omits and the agent's transcript has: rewinds, forks and exit codes.

The hook imports this module, so it may import only fast standard-library modules. A transcript can hold
hundreds of megabytes, so it is searched from its end, and few lines are parsed. The functions raise one of
`TRANSCRIPT_ERRORS` if the transcript is missing or has another format.
"""

import json
import mmap
import os
import re

TRANSCRIPT_ERRORS = (OSError, ValueError, LookupError, TypeError, AttributeError)

_MEMORY_ID_PATTERN = rb"\[([\w-]{12,80})\]"
_CLAUDE_PROMPT_KEY, _CLAUDE_CONTEXT_TYPE = b'"promptSource":', b'"hook_additional_context"'
# How far from the end the hook of a tool call searches.
_TAIL_BYTES = 1024 * 1024
# The share of the previous prompt's words that an edited prompt keeps.
_MIN_EDITED_PROMPT_OVERLAP = 0.7


def find_claude_rewinds(path: str, new_prompt: str | None) -> dict[str, list[str]]:
    """Return the ids of the memories that rewinds removed from the context, by an id of each rewind.

    Claude Code records a rewind only after the next prompt's hook has run, as a prompt whose parent precedes
    the previous prompt. So a `new_prompt` that looks like an edit of the previous one counts as a rewind too.
    """
    with _map_file(path) as data:
        search_start = 0 if new_prompt else max(len(data) - _TAIL_BYTES, 0)
        start, end = _find_last_line(data, _CLAUDE_PROMPT_KEY, search_start, len(data))
        last_prompt = json.loads(data[start:end])
        prompt_id, parent_id = last_prompt["uuid"], last_prompt["parentUuid"]
        is_root = not parent_id or data.find(f'"firstUuid":"{prompt_id}"'.encode(), end) >= 0
        branch_start = 0 if is_root else _find_last_line(data, f'"uuid":"{parent_id}"'.encode(), 0, start)[1]
        rewinds = {}
        if data.find(_CLAUDE_PROMPT_KEY, branch_start, start) >= 0:
            abandoned_ids = _find_memory_ids(data[branch_start:start], b'"uuid":')
            rewinds[prompt_id] = sorted(abandoned_ids - _find_memory_ids(data[end:], _CLAUDE_CONTEXT_TYPE))
        if new_prompt and _is_edited_prompt(last_prompt["message"]["content"], new_prompt):
            edited_ids = _find_memory_ids(data[end:], _CLAUDE_CONTEXT_TYPE, b'"UserPromptSubmit"')
            rewinds[f"{prompt_id}:edited"] = sorted(edited_ids)
        return rewinds


def find_gemini_discards(path: str) -> dict[str, list[str]]:
    """Return the ids of the memories that the last compression and the last rewind removed, by an id of each.

    Gemini CLI has no hook for either: `PreCompress` runs before every request.
    """
    discards = {}
    with _map_file(path) as data:
        if (offset := data.rfind(b"<state_snapshot>")) >= 0:
            discards[f"compression:{offset}"] = sorted(_find_memory_ids(data[:offset], b"moonkeep-memory"))
        if (offset := data.rfind(b'{"$rewindTo":')) >= 0:
            message_id = json.loads(data[offset : data.find(b"\n", offset)])["$rewindTo"]
            start = max(data.find(f'"id":"{message_id}"'.encode(), 0, offset), 0)
            discards[f"rewind:{offset}"] = sorted(_find_memory_ids(data[start:offset], b"moonkeep-memory"))
    return discards


def find_codex_fork_origin(path: str) -> tuple[str, list[str]]:
    """Return the id of the forked conversation, and of the memories in the history that the fork inherits."""
    with _map_file(path) as data:
        parent_id = json.loads(data.readline())["payload"]["forked_from_id"]
    return parent_id, sorted(_read_codex_memory_ids(path, None))


def find_codex_exit_code(path: str, call_id: str) -> int:
    with _map_file(path) as data:
        search_start = max(len(data) - _TAIL_BYTES, 0)
        start, end = _find_last_line(data, f'"id":"{call_id}"'.encode(), search_start, len(data))
        return int(json.loads(data[start:end])["payload"]["item"]["exit_code"])


def _read_codex_memory_ids(path: str, end_offset: int | None) -> set[str]:
    """Return the ids injected since the last compaction. A fork's file refers to its parent's for history."""
    import glob

    with _map_file(path) as data:
        base = json.loads(data.readline())["payload"].get("history_base")
        end_offset = end_offset or len(data)
        compaction_offset = data.rfind(b'"type":"compacted"', 0, end_offset)
        history_start = data.find(b"\n", max(compaction_offset, 0))
        memory_ids = _find_memory_ids(data[history_start:end_offset], b'"hooks.additional_context"')
    if base and compaction_offset < 0:
        # Transcripts are in sessions/YEAR/MONTH/DAY/.
        root = os.path.normpath(os.path.join(path, *[os.pardir] * 4))
        [base_path] = glob.glob(f"*/*/*/rollout-*-{glob.escape(base['thread_id'])}.jsonl", root_dir=root)
        memory_ids |= _read_codex_memory_ids(os.path.join(root, base_path), base["end_byte_offset"])
    return memory_ids


def _is_edited_prompt(previous_content: str | list[dict[str, str]], new_prompt: str) -> bool:
    if not isinstance(previous_content, str):
        previous_content = "\n".join(block.get("text", "") for block in previous_content)
    # Each non-ASCII letter counts as a word, because Chinese has no spaces.
    previous_words, new_words = (
        set(re.findall(r"[a-z0-9]+|\w", text[:4000].lower())) for text in (previous_content, new_prompt)
    )
    min_shared_count = max(_MIN_EDITED_PROMPT_OVERLAP * len(previous_words), 1)
    return previous_content != new_prompt and len(previous_words & new_words) >= min_shared_count


def _find_memory_ids(lines: bytes, *markers: bytes) -> set[str]:
    """Return the bracketed ids in those of `lines` that contain all `markers`."""
    marked_lines = (line for line in lines.split(b"\n") if all(marker in line for marker in markers))
    return {match.decode() for line in marked_lines for match in re.findall(_MEMORY_ID_PATTERN, line)}


def _find_last_line(data: mmap.mmap, marker: bytes, start: int, end: int) -> tuple[int, int]:
    """Return the bounds of the last complete line that has `marker` between `start` and `end`."""
    offset = data.rfind(marker, start, end)
    if offset < 0 or (line_end := data.find(b"\n", offset)) < 0:
        raise LookupError(f"the transcript has no line with {marker!r}")
    return data.rfind(b"\n", 0, offset) + 1, line_end


def _map_file(path: str) -> mmap.mmap:
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
