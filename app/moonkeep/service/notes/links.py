"""What state.db records about followed files. It holds hashes and paths, and no text of any note."""

import hashlib
import re
import zlib
from collections.abc import Iterable, Iterator

import msgspec

from moonkeep.common.atomic_file import FileSignature
from moonkeep.core.duplicates import get_duplicate_key
from moonkeep.core.memory import Memory
from moonkeep.storage.state_db import StateDb

# The fields that a file determines. All others, such as `triggers`, `guards` and `pinned`, are the user's.
FOLLOWED_FIELDS = (
    "content",
    "title",
    "keywords",
    "layer",
    "subcategory",
    "importance",
    "applies_to",
    "state",
)
_WORD_PATTERN = re.compile(r"(?=([\u3400-\u9fff]{2}))|([^\W\u3400-\u9fff]+)")
_MAX_COMPARED_CHARS = 8000
_PAGE_ROW_COUNT = 200


class FollowedSource(msgspec.Struct, kw_only=True):
    """One imported file or directory."""

    path: str
    # The import's `workspace` and `remap`, with workspace ids as values.
    target: str | None
    remap: dict[str, str]
    # The workspace and the top directory of the checkout around `path`, if there is one.
    repository: str | None = None
    checkout: str = ""
    files: list[str] = []
    workspaces: list[str] = []
    signatures: dict[str, FileSignature | None] = {}
    digest: str = ""

    @property
    def key(self) -> str:
        return self.qualify_path(self.path)

    def qualify_path(self, path: str) -> str:
        """Prefix `path` with the target, since one file may be imported into several workspaces."""
        return f"{self.target or ''}:{path}"


class NoteLink(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Connects one note to its memory, which may be absent: erased, undone or never imported."""

    workspace: str
    key: str
    memory_id: str
    # The qualified paths of the files that have the note.
    files: set[str] = set()
    # A checksum of each followed field as the file last had it, by which the user's edits are detected.
    # Empty if the memory is the user's own, which the note only repeats.
    checksums: dict[str, int] = {}
    word_hashes: frozenset[int] = frozenset()
    is_excluded: bool = False
    # True if the memory was archived because the note left its file.
    is_retired: bool = False

    def has_user_edit(self, memory: Memory, field: str) -> bool:
        return compute_checksum(memory, field) != self.checksums.get(field)

    def record_note(self, note: Memory) -> None:
        self.checksums = {field: compute_checksum(note, field) for field in FOLLOWED_FIELDS}
        self.word_hashes = hash_words(note.content)


class LinkRepository:
    def __init__(self, db: StateDb) -> None:
        self._db = db
        rows = db.execute("SELECT body FROM followed_sources")
        sources = (msgspec.json.decode(body, type=FollowedSource) for (body,) in rows)
        self.sources = {source.key: source for source in sources}

    def save_source(self, source: FollowedSource) -> None:
        row = (source.key, msgspec.json.encode(source))
        self._db.execute("INSERT OR REPLACE INTO followed_sources VALUES (?, ?)", row)
        self.sources[source.key] = source

    def delete_source(self, source: FollowedSource) -> None:
        self._db.execute("DELETE FROM followed_sources WHERE key = ?", (source.key,))
        self.sources.pop(source.key, None)

    def iter_links(self, workspace_ids: Iterable[str]) -> Iterator[NoteLink]:
        """Query one page at a time, so that the caller can yield to other requests."""
        query = "SELECT body FROM note_links WHERE workspace = ? AND memory_id > ? ORDER BY memory_id LIMIT ?"
        for workspace_id in workspace_ids:
            last_id = ""
            while rows := self._db.execute(query, (workspace_id, last_id, _PAGE_ROW_COUNT)):
                links = [msgspec.json.decode(body, type=NoteLink) for (body,) in rows]
                last_id = links[-1].memory_id
                yield from links

    def delete_links(self, memory_id: str) -> None:
        self._db.execute("DELETE FROM note_links WHERE memory_id = ?", (memory_id,))

    def save_links(self, links: Iterable[NoteLink]) -> None:
        rows = [(link.workspace, link.memory_id, msgspec.json.encode(link)) for link in links]
        self._db.execute_many("INSERT OR REPLACE INTO note_links VALUES (?, ?, ?)", rows)


def compute_note_key(note: Memory) -> str:
    identity = (get_duplicate_key(note), note.applies_to)
    return hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:20]


def compute_checksum(memory: Memory, field: str) -> int:
    return zlib.crc32(msgspec.json.encode(getattr(memory, field)))


def hash_words(text: str) -> frozenset[int]:
    """Hash each word to 16 bits: enough to compare two texts, and too little to recover one."""
    matches = _WORD_PATTERN.findall(text[:_MAX_COMPARED_CHARS].casefold())
    return frozenset(zlib.crc32((pair or word).encode()) & 0xFFFF for pair, word in matches)
