"""Brings memories in line with their notes, in one change set. What the user changed stays."""

from collections.abc import Collection
from contextlib import suppress
from copy import replace
from dataclasses import KW_ONLY, dataclass, field
from itertools import batched

from moonkeep.api.methods.transfer import ImportReport, NoteStatus
from moonkeep.common.errors import ConflictError
from moonkeep.common.i18n import tr
from moonkeep.core.changes import Change, revise_memory, supersede_memory
from moonkeep.core.memory import Memory
from moonkeep.core.secrets import lock_if_secret_added
from moonkeep.importers.source import NOTES_SOURCE
from moonkeep.service.inbox.submissions import Inbox
from moonkeep.service.notes.adoption import Fragment
from moonkeep.service.notes.links import FOLLOWED_FIELDS, LinkRepository, NoteLink, compute_checksum
from moonkeep.service.notes.matching import Match, NoteMatcher
from moonkeep.service.runtime.scheduler import Job
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.transfer.import_report import count_written_memories, list_note
from moonkeep.service.transfer.import_run import IMPORT_ACTOR
from moonkeep.storage.change_set_writer import split_into_batches

_RETIRED_NOTES_PER_COMMIT = 100


@dataclass
class NoteReconciler:
    context: ServiceContext
    repository: LinkRepository
    inbox: Inbox
    report: ImportReport
    _: KW_ONLY
    should_commit: bool = True
    # True after a change to a file, and false if the user asked for the import.
    is_automatic: bool = False
    # The keys of the notes to leave out. `None` keeps the earlier choice.
    excluded_keys: Collection[str] | None = None
    _changes: list[Change] = field(default_factory=list)
    _proposals: list[tuple[Change, str]] = field(default_factory=list)

    def apply_matches(self, matcher: NoteMatcher) -> Job[None]:
        """Plan and commit each batch without yielding, so that no other write comes between the two."""
        for matches in split_into_batches(matcher.matches, lambda match: match.note.content):
            for match in matches:
                self._count_note(match.key, self._reconcile_note(match), match.note)
            self._commit_batch([match.link for match in matches])
            yield None
        for links in batched(matcher.unmatched_links, _RETIRED_NOTES_PER_COMMIT, strict=False):
            for link in links:
                self._retire_note(link)
            self._commit_batch(links)
            yield None
        for fragment in matcher.unmatched_fragments:
            if memory := self._get_unedited_memory(fragment):
                self._changes.append(revise_memory(memory, self.context.clock(), state="archived"))
                self._count_note(memory.id, "retired", memory)
        self._commit_batch([])

    def _reconcile_note(self, match: Match) -> NoteStatus:
        link, store = match.link, self.context.store
        if self.excluded_keys is not None:
            link.is_excluded = match.key in self.excluded_keys
        elif any(map(self._was_rejected, match.fragments)):
            link.is_excluded = True
        memory = store.memories.get(link.memory_id)
        status: NoteStatus = "unchanged"
        if memory and link.is_excluded and self.excluded_keys is None:
            link.is_excluded = False  # only that one update was left out
        if link.is_excluded:
            status = "excluded"
        elif memory:
            status = self._update_memory(match, memory) if link.checksums else status
        elif link.memory_id not in store.erased_ids and (match.is_new or not self.is_automatic):
            status = self._adopt_fragments(match) or self._add_memory(match)
        if link.checksums and (link.key != match.key or status != "unchanged"):
            link.record_note(match.note)
        link.key, link.files, link.is_retired = match.key, link.files | match.files, False
        return status

    def _add_memory(self, match: Match) -> NoteStatus:
        timestamp = min(match.note.created_at, self.context.clock())
        memory = replace(match.note, id=match.link.memory_id, created_at=timestamp, updated_at=timestamp)
        if self.should_commit:
            match.reading.mapper.register_destination(match.workspace_key)
        if self._leaves_repository(match, memory):
            reason = tr(
                "{file} has a new note. Accept to use it outside that repository.", file=memory.origin
            )
            self._proposals.append((Change(None, memory), reason))
            return "proposed"
        self._changes.append(Change(None, memory))
        return "new"

    def _update_memory(self, match: Match, memory: Memory) -> NoteStatus:
        note, link = match.note, match.link
        changed_fields = [
            name
            for name in FOLLOWED_FIELDS
            if getattr(note, name) != getattr(memory, name)
            and compute_checksum(note, name) != link.checksums[name]
        ]
        fields = {
            name: getattr(note, name) for name in changed_fields if not link.has_user_edit(memory, name)
        }
        if link.is_retired and memory.state == "archived":
            fields["state"] = note.state
        files = link.files | match.files
        # Unless the note moved, an origin on another machine stays, or the two would keep rewriting it.
        has_moved = match.previous_files not in (None, files)
        if has_moved and memory.origin and match.reading.followed.qualify_path(memory.origin) not in files:
            fields["origin"] = note.origin
        if "content" in changed_fields:
            fields |= {"content": note.content, "locked": memory.locked or note.locked}
        change = revise_memory(memory, self.context.clock(), **fields)
        if change.after == memory or change.after.state in ("archived", "trashed"):
            return "unchanged"
        if "content" in changed_fields and link.has_user_edit(memory, "content"):
            reason = tr(
                "{file} rewords a note that you edited. Accept to take the file's text.", file=note.origin
            )
        elif fields.keys() - {"state", "origin"} and (
            memory.guards or self._leaves_repository(match, memory)
        ):
            reason = tr(
                "{file} changes a note that guards a command or is used outside its repository."
                " Accept to update it.",
                file=note.origin,
            )
        else:
            self._changes.append(change)
            return "updated"
        self._proposals.append((change, reason))
        return "proposed"

    def _leaves_repository(self, match: Match, memory: Memory) -> bool:
        """Return whether a repository's text would reach another workspace unconfirmed."""
        repository = match.reading.followed.repository
        if not self.is_automatic or repository is None:
            return False
        workspace = self.context.store.workspaces.get(repository)
        return memory.workspace not in (workspace.get_aliases() if workspace else {repository})

    def _retire_note(self, link: NoteLink) -> None:
        memory = self.context.store.memories.get(link.memory_id)
        if link.files or not link.checksums or not memory or memory.state not in ("active", "done"):
            return
        change = revise_memory(memory, self.context.clock(), state="archived")
        if link.has_user_edit(memory, "content"):
            reason = tr(
                "{file} no longer has this note, which you edited. Accept to archive it.", file=memory.origin
            )
            self._proposals.append((change, reason))
            self._count_note(link.key, "proposed", memory)
        elif link.key not in (self.excluded_keys or ()):
            self._changes.append(change)
            self._count_note(link.key, "retired", memory)
            link.is_retired = True

    def _adopt_fragments(self, match: Match) -> NoteStatus | None:
        """Make one of the note's memories from release 0.1 follow it, and archive the others."""
        note, now, memories = match.note, self.context.clock(), self.context.store.memories
        unedited = [memory for fragment in match.fragments if (memory := self._get_unedited_memory(fragment))]
        if unedited:
            adopted = max(unedited, key=lambda memory: (memory.pinned, memory.updated_at > memory.created_at))
            fields = {name: getattr(note, name) for name in FOLLOWED_FIELDS}
            if adopted.updated_at > adopted.created_at:  # the user changed something other than the text
                fields = {name: fields[name] for name in ("content", "title")}
                fields["applies_to"] = adopted.applies_to or note.applies_to
        elif len(match.fragments) == 1 and match.fragments[0].memory_id in memories:
            adopted, fields = memories[match.fragments[0].memory_id], {}
        else:
            return None
        match.link.memory_id = adopted.id
        self._changes.append(revise_memory(adopted, now, origin=note.origin, **fields))
        self._changes += [
            supersede_memory(memory, adopted.id, now) for memory in unedited if memory is not adopted
        ]
        return "updated"

    def _get_unedited_memory(self, fragment: Fragment) -> Memory | None:
        memory = self.context.store.memories.get(fragment.memory_id)
        is_unedited = memory and memory.content == fragment.note.content and memory.source == NOTES_SOURCE
        return memory if memory and is_unedited and memory.state in ("active", "done") else None

    def _was_rejected(self, fragment: Fragment) -> bool:
        memory = self.context.store.memories.get(fragment.memory_id)
        return memory is None or memory.state in ("archived", "trashed")

    def _count_note(self, note_id: str, status: NoteStatus, memory: Memory) -> None:
        list_note(self.report, note_id, status, memory)
        if status == "new":
            self.report["added"] += 1
        elif status == "unchanged":
            self.report["duplicates"] += 1
        else:
            self.report[status] += 1

    def _commit_batch(self, links: Collection[NoteLink]) -> None:
        report, changes, proposals = self.report, self._changes, self._proposals
        self._changes, self._proposals = [], []
        if not self.should_commit:
            count_written_memories(report, (lock_if_secret_added(*change) for change in changes))
            return
        change_set = self.context.store.commit_changes(
            changes,
            actor=IMPORT_ACTOR,
            action="follow" if self.is_automatic else "import",
            reason=report["path"],
            change_set_id=report["change_set"],
        )
        report["change_set"] = change_set.id if change_set else report["change_set"]
        count_written_memories(report, (self.context.store.memories[change.after.id] for change in changes))
        for (before, after), reason in proposals:
            with suppress(ConflictError):  # the inbox is full
                self.inbox.propose_changes(
                    [Change(before, lock_if_secret_added(before, after))], reason, IMPORT_ACTOR
                )
        self.repository.save_links(links)
