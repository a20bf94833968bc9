"""Turns a file of Markdown or text notes into memories, one for each passage."""

import re
from collections.abc import Collection, Iterator
from copy import replace

from moonkeep.common.i18n import tr
from moonkeep.core.injection import truncate_text
from moonkeep.core.memory import (
    MAX_CONTENT_CHARS,
    TITLE_SEPARATOR,
    Layer,
    Memory,
    State,
    get_innermost_heading,
)
from moonkeep.core.records import deduplicate_words
from moonkeep.importers import patterns
from moonkeep.importers.blocks import Block, BlockTooLongError, iter_blocks, normalize_spaces, split_lines
from moonkeep.importers.front_matter import FrontMatter, parse_front_matter
from moonkeep.importers.includes import iter_prose_lines
from moonkeep.importers.instruction_files import is_rule_file
from moonkeep.importers.source import NOTES_SOURCE, DroppedText, Note, NoteFile, NoteRecord, SkippedRecord
from moonkeep.importers.splitter import CHECKBOX_PATTERN, TAG_PATTERN, DropReason, Passage, split_passages

# A longer block is a log or a dump, and indexing it would delay recall.
MAX_BLOCK_CHARS = 200_000
# meow's PROJECT.md ends each heading with a category. Claude Code gives each file a type.
CATEGORY_PATTERN = re.compile(r"(.*?)[(（](fact|mistake|preference|user_said|lesson|detail)[)）]")
_LAYER_BY_CATEGORY: dict[str, Layer] = {
    "mistake": "lesson",
    "lesson": "lesson",
    "feedback": "lesson",
    "preference": "user",
    "user": "user",
}
_TOPIC_TYPES = {"user", "feedback", "project", "reference"}
_MAX_HEADING_CHARS, _MAX_TITLE_CHARS = 120, 200
_MAX_KEYWORDS = 20
# A longer rule waits for recall: it would take too much of the snapshot.
_MAX_OPENING_RULE_CHARS, _MAX_OPENING_STRICT_RULE_CHARS, _MAX_RULE_FILE_CHARS = 200, 400, 1500
_LINK_PATTERN = re.compile(r"\[([^\[\]\n]*)\]\((?:\./)?([^()\s]+)\)")
_CONDITION_TAG_PATTERN = re.compile(r'<important if="([^"]+)">|</important>')
_BLANK_RUN_PATTERN = re.compile(r"\n[ \t\r\n]{1000,}\n")


def read_notes(file: NoteFile, sibling_filenames: Collection[str] = ()) -> Iterator[NoteRecord]:
    """Yield the notes in `file`, and what it holds besides.

    `sibling_filenames` are the files imported along with it. Links to them in MEMORY.md are only an index.
    """
    lines = normalize_spaces(split_note_lines(file.text))
    lines = [_convert_condition_tag(line) if line.startswith("<") else line for line in lines]
    front_matter = parse_front_matter(lines)
    skipped = []

    def iter_readable_blocks() -> Iterator[Block]:
        try:
            yield from iter_blocks(lines, front_matter.line_count, MAX_BLOCK_CHARS)
        except BlockTooLongError as error:
            reason = tr(
                "the paragraph, bullet or code block at line {line} is over {limit:,} characters, so reading"
                " stopped there. Put blank lines between notes.",
                line=error.line,
                limit=MAX_BLOCK_CHARS,
            )
            skipped.append(SkippedRecord(file.path.name, reason, file.path))

    if topic := _read_topic(lines, front_matter):
        yield _build_note(topic, file, front_matter)._replace(lines=range(1, len(lines) + 1))
        return
    index_entries: list[Block] = []

    def is_content(block: Block) -> bool:
        link = _LINK_PATTERN.match(block.text) if file.path.name.lower() == "memory.md" else None
        if link and link[2] in sibling_filenames:
            index_entries.append(block)
            return False
        return True

    for passage in split_passages(filter(is_content, iter_readable_blocks())):
        if passage.drop_reason:
            reason = _describe_drop_reason(passage.drop_reason)
            yield DroppedText(str(file.path), passage.blocks[0].line, passage.text, reason)
        else:
            yield _build_note(passage, file, front_matter)
    for block in index_entries:
        yield DroppedText(str(file.path), block.line, block.text, tr("an index entry for another file"))
    yield from skipped


def split_note_lines(text: str) -> list[str]:
    """Split `text` into lines. A very long run of blank lines, which costs time and memory, becomes one."""
    return split_lines(_BLANK_RUN_PATTERN.sub("\n\n", text))


def _convert_condition_tag(line: str) -> str:
    """Turn `<important if="…">`, a convention in CLAUDE.md, into a heading, and its end into an empty one."""
    if match := _CONDITION_TAG_PATTERN.fullmatch(line):
        return f"## If {match[1]}" if match[1] else "##"
    return line


def _read_topic(lines: list[str], front_matter: FrontMatter) -> Passage | None:
    """Return the whole body of one of Claude Code's topic files, which holds one memory and its reason."""
    if front_matter.get_text("type") not in _TOPIC_TYPES or not front_matter.get_text("name", "description"):
        return None
    body = "\n".join(lines[front_matter.line_count :]).strip()
    return Passage((), [Block("paragraph", body, 1)]) if 0 < len(body) <= MAX_CONTENT_CHARS else None


def _build_note(passage: Passage, file: NoteFile, front_matter: FrontMatter) -> Note:
    content, category = passage.text, front_matter.get_text("type")
    context = [truncate_text(_strip_markup(text), _MAX_HEADING_CHARS) for text in passage.context]
    for index, heading in enumerate(context):
        if match := CATEGORY_PATTERN.fullmatch(heading):
            context[index], category = match[1].strip(), match[2]
    context = [text for heading in context if (text := patterns.FILE_HEADING.sub("", heading))]
    title = _build_title(context, file, front_matter)
    is_todo_list = not file.is_instruction_file or patterns.TODO.search(title)
    checkbox = CHECKBOX_PATTERN.match(content)
    content = content[checkbox.end() :] if checkbox else content
    prose = "\n".join(iter_prose_lines(content[:MAX_CONTENT_CHARS]))
    tags = [
        tag.lstrip("#")[:_MAX_HEADING_CHARS]
        for item in front_matter.get_list("tags", "tag", "keywords")
        for tag in item.split(" #")
    ]
    memory = Memory(
        id="",
        content=content,
        title=title,
        keywords=deduplicate_words([*tags, *TAG_PATTERN.findall(prose)])[:_MAX_KEYWORDS],
        layer=_LAYER_BY_CATEGORY.get(category, "fact") if category else _infer_layer(prose, context, file),
        corrected=category == "mistake",
        workspace=file.workspace,
        applies_to=file.applies_to,
        origin=str(file.path),
        source=NOTES_SOURCE,
        created_at=file.modified_at,
        updated_at=file.modified_at,
    )
    if checkbox and is_todo_list:
        state: State = "active" if checkbox[1] == " " else "done"
        memory = replace(memory, layer="project", subcategory="todo", state=state)
    elif memory.layer == "rules" and file.is_always_on:
        memory = replace(memory, importance=_get_rule_importance(memory, prose, file))
    return Note(memory, range(passage.blocks[0].line, passage.blocks[-1].line + 1))


def _build_title(context: list[str], file: NoteFile, front_matter: FrontMatter) -> str:
    """Join the file's subject and `context`. If that is too long, omit the middle parts first."""
    subjects = [front_matter.get_text("name", "title")[:_MAX_TITLE_CHARS]]
    if not context or (is_rule_file(file.path) and len(context) < 2 and not subjects[0]):
        subjects.append(truncate_text(front_matter.get_text("description"), _MAX_HEADING_CHARS))
    parts = list(deduplicate_words([*subjects, *context]))
    while len(parts) > 2 and len(TITLE_SEPARATOR.join(parts)) > _MAX_TITLE_CHARS:
        del parts[1 if len(parts) > 3 else 0]
    return truncate_text(TITLE_SEPARATOR.join(parts), _MAX_TITLE_CHARS)


def _infer_layer(prose: str, context: list[str], file: NoteFile) -> Layer:
    headings = TITLE_SEPARATOR.join(context[-2:])
    if patterns.PREFERENCE_HEADING.search(headings) or (
        len(prose) <= _MAX_OPENING_RULE_CHARS and patterns.PREFERENCE.match(prose)
    ):
        return "user"
    if patterns.LESSON_HEADING.search(headings):
        return "lesson"
    nearest_heading = context[-1] if context else ""
    is_rule = (
        is_rule_file(file.path)
        or patterns.STRICT_RULE.search(f"{nearest_heading}\n{prose}")
        or patterns.RULE_HEADING.search(nearest_heading)
        or patterns.RULE.search(prose)
    )
    return "rules" if is_rule else "fact"


def _get_rule_importance(memory: Memory, prose: str, file: NoteFile) -> int:
    """Return the importance of a rule in an always-on file. From 2, a rule opens the conversation."""
    length = len(memory.content)
    nearest_heading = get_innermost_heading(memory.title)
    if length <= _MAX_OPENING_STRICT_RULE_CHARS and patterns.STRICT_RULE.search(
        f"{nearest_heading}\n{prose}"
    ):
        return 3
    return (
        2 if length <= (_MAX_RULE_FILE_CHARS if is_rule_file(file.path) else _MAX_OPENING_RULE_CHARS) else 1
    )


def _strip_markup(text: str) -> str:
    text = _LINK_PATTERN.sub(r"\1", text[: _MAX_HEADING_CHARS * 4])
    return " ".join(re.sub(r"(?<![/*])\*\*(?![/*])", "", text).split()).strip(":： ")


def _describe_drop_reason(reason: DropReason) -> str:
    return {
        "comment": tr("a comment"),
        "boilerplate": tr("a sentence about the file itself"),
        "navigation": tr("only badges, images, tags or links within the file"),
        "include": tr("an include line"),
        "heading": tr("a heading with nothing under it"),
        "lead_in": tr("an introduction with nothing after it"),
    }[reason]
