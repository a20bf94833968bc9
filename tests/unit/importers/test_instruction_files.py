import json

import pytest

from moonkeep.common.errors import MoonkeepError
from moonkeep.importers.claude_projects import get_project_slug
from moonkeep.importers.discovery import SourceDiscovery
from moonkeep.importers.formats import read_source
from tests.support.note_files import write_files
from tests.unit.importers.files import MeowStore, read_records


@pytest.fixture
def read_repository(tmp_path):
    def write_and_read(texts):
        write_files(tmp_path / "repo", {".git/HEAD": ""} | texts)
        return read_records(tmp_path / "repo")[0]

    return write_and_read


@pytest.mark.parametrize(
    ("name", "front_matter", "applies_to", "opens_conversation"),
    [
        ("AGENTS.md", "", (), True),
        (".cursorrules", "", (), True),
        (".clinerules", "", (), True),
        (".clinerules/go.md", 'paths:\n  - "cmd/**"\n  - "*.go"', ("cmd/**", "*.go"), False),
        (
            ".claude/rules/web/ui.md",
            "paths: src/**/*.{ts,tsx}, lib/**",
            ("src/**/*.{ts,tsx}", "lib/**"),
            False,
        ),
        (".claude/rules/all.md", "", (), True),
        (".cursor/rules/go.mdc", 'globs: ["**/*.go", "go.mod"]', ("**/*.go", "go.mod"), False),
        (".cursor/rules/go.mdc", "globs: *.go\nalwaysApply: true", (), True),
        (".cursor/rules/go.mdc", "description: Go: style\nglobs:\nalwaysApply: false", (), False),
        (".github/copilot-instructions.md", "", (), True),
        (
            ".github/instructions/py.instructions.md",
            "applyTo: '**/*.py,**/*.pyi'",
            ("**/*.py", "**/*.pyi"),
            False,
        ),
        (".github/instructions/all.instructions.md", 'applyTo: "**"', (), True),
        ("web/app/GEMINI.md", "", ("web/app/**",), False),
        ("web/.claude/CLAUDE.md", "", ("web/**",), False),
        ("web/.cursor/rules/ts.mdc", "globs: *.ts,!gen/*.ts", ("web/**/*.ts", "!web/gen/*.ts"), False),
    ],
)
def test_rule_gets_scope_of_its_file(
    read_repository, tmp_path, name, front_matter, applies_to, opens_conversation
):
    (memory,) = read_repository(
        {name: (f"---\n{front_matter}\n---\n" if front_matter else "") + "- Use tabs"}
    )
    assert (memory.content, memory.layer, memory.workspace) == ("Use tabs", "rules", str(tmp_path / "repo"))
    assert (memory.applies_to, memory.importance >= 2) == (applies_to, opens_conversation)


def test_repository_yields_only_instruction_files_and_meow_store(read_repository, tmp_path):
    with MeowStore(tmp_path / "repo") as meow:
        meow.insert_row("fact", "From meow")
    others = (
        "README.md",
        "docs/agents.md",
        "node_modules/a/AGENTS.md",
        ".clinerules/workflows/pr.md",
        "lib/CLAUDE.md",
    )
    texts = dict.fromkeys(others, "Other") | {
        "lib/.git": "",
        "memory.json": '{"memories": [{"content": "Other"}]}',
    }
    assert [memory.content for memory in read_repository(texts | {"CLAUDE.md": "Mine"})] == [
        "From meow",
        "Mine",
    ]


def test_includes_are_followed_once_and_inherit_the_scope(read_repository):
    memories = read_repository(
        {
            "web/CLAUDE.md": "See @../docs/a.md for style\n\n`@docs/c.md` is code, @types/node a package",
            "docs/a.md": "From a\n\n@b.md",
            "docs/b.md": "From b\n\n@a.md",
            "web/docs/c.md": "From c",
        }
    )
    assert [(memory.content[:6], memory.applies_to) for memory in memories] == [
        (content, ("web/**",)) for content in ("`@docs", "From a", "From b")
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "## Release\n### Step 1: Tag\nRun tag.\n### Step 2: Push\nRun push.\n## Other\nText.",
            [["Release", "tag.", "push."], ["Text."]],
        ),
        (
            "1. Build\n```\nmake\n```\n2. Upload\n\nUnrelated.",
            [["1. Build", "make", "2. Upload"], ["Unrelated."]],
        ),
        (
            '## Other\n<important if="you cut a release">\n\nTag it.\n\n</important>',
            [["cut a release", "Tag it."]],
        ),
        ("Settings must round-trip.\n- Add the key to the schema", [["round-trip", "Add the key"]]),
        ("# Never push to main\n# Empty\n# Style\nTabs", [["Never push"], ["Style", "Tabs"]]),
        ("Pin the driver at 4.2.\n\nReason: 4.3 leaks sockets.", [["4.2", "leaks"]]),
        (
            "发布步骤：\n1、打标签\n2、上传\n\n## 路由\n- 路由一律用短横线\n- 例外：计费路由",
            [["打标签", "上传"], ["短横线", "计费"]],
        ),
        ("## Before a PR\n- [ ] Tests pass\n- [ ] Docs are current", [["Tests pass", "Docs are current"]]),
        ("## Stack\n- React 19\n- Vite\n- Postgres", [["Stack", "React", "Postgres"]]),
        ("# Billing\n## Limits\n- Calls time out after a minute", [["Billing", "Limits", "a minute"]]),
        (
            "In the ledger (`ledger/`):\n" + "".join(f"- Rule {n} {'word ' * 70}\n" for n in "AB"),
            [["ledger/", "Rule A"], ["ledger/", "Rule B"]],
        ),
        (
            "# CLAUDE.md\nThis file provides guidance to Claude Code.\n\n"
            "[![ci](a.svg)](b)\n\nNotes follow:\n## A\nKept.",
            [["Kept."]],
        ),
    ],
    ids=[
        "step headings",
        "interrupted steps",
        "condition tag",
        "adjacent list",
        "empty headings",
        "reason",
        "Chinese",
        "checklist",
        "inventory",
        "top heading",
        "long list",
        "junk",
    ],
)
def test_each_memory_is_one_whole_thought(read_repository, text, expected):
    memories = read_repository({"AGENTS.md": text})
    assert not any(memory.subcategory == "todo" for memory in memories)
    for memory, parts in zip(memories, expected, strict=True):
        assert [part for part in parts if part not in f"{memory.title} {memory.content}"] == []


@pytest.mark.parametrize(
    ("text", "layer"),
    [
        ("I prefer short answers", "user"),
        ("Use\u00a0pnpm", "rules"),
        ("我喜欢简短的回答", "user"),
        ("Do not commit to main", "rules"),
        ("提交前必须运行测试", "rules"),
        ("## Gotchas\nThe cache survives a restart", "lesson"),
        ("The cache is in Redis", "fact"),
    ],
)
def test_layer_is_inferred_from_the_text(read_repository, text, layer):
    assert [memory.layer for memory in read_repository({"CLAUDE.md": text})] == [layer]


def test_hash_tags_become_keywords(read_repository):
    (memory,) = read_repository({"CLAUDE.md": "Purge by key, see #12 and `#define`. #varnish\n\n#缓存"})
    assert memory.keywords == ("varnish", "缓存")


@pytest.mark.parametrize("filename", ["MEMORY.md", "Memory.MD"])
def test_codex_task_groups_go_to_their_directories(tmp_path, filename):
    group = (
        "# Task Group: {name}\n\nscope: all\napplies_to: cwd=/src/{name}; reuse_rule=any\n\n"
        "## Task 1: Fix\n\n"
        "### rollout_summary_files\n\n- rollout_summaries/a.md (cwd=/src/{name})\n\n"
        "### keywords\n\n- a, b\n\n"
        "## User preferences\n\n- Short {name} reports [Task 1]\n\n"
    )
    texts = {filename: group.format(name="shop") + group.format(name="blog"), "raw_memories.md": "Raw"}
    write_files(tmp_path / "home/.codex/memories", texts)
    source = read_source(tmp_path / "home/.codex/memories", SourceDiscovery(tmp_path / "home", {}))
    memories = [note.memory for note in source.notes if hasattr(note, "memory")]
    assert [(memory.content, memory.layer, memory.workspace) for memory in memories] == [
        (f"Short {name} reports", "user", f"/src/{name}") for name in ("shop", "blog")
    ]


def test_damaged_line_of_mcp_memory_is_reported(tmp_path):
    entity = {"type": "entity", "name": "db", "entityType": "service", "observations": ["Is small", "Is old"]}
    (tmp_path / "memory.json").write_text(f'{json.dumps(entity)}\r{{"type":')
    memories, (skipped,) = read_records(tmp_path / "memory.json")
    assert [memory.content for memory in memories] == ["db (service): Is small", "db (service): Is old"]
    assert skipped.location == "line 2"


@pytest.mark.parametrize(
    ("project", "expected"), [("相册", None), ("app/.claude/worktrees/gone", "app"), ("app-v2", None)]
)
def test_claude_memory_without_one_directory_uses_parent_repository_or_warns(tmp_path, project, expected):
    write_files(tmp_path, {f"{name}/.git/HEAD": "" for name in ("相册", "记账", "app")})
    directory = tmp_path / ".claude/projects" / get_project_slug(tmp_path / project) / "memory"
    write_files(directory, {"MEMORY.md": "A note"})
    source = read_source(directory, SourceDiscovery(tmp_path, {}))
    assert source.note_files.files[0].workspace == (
        str(tmp_path / expected) if expected else directory.parent.name
    )
    assert ("--workspace" in "".join(source.warnings)) == (expected is None)


def test_blank_lines_are_read_below_the_size_limit_and_rejected_above_it(tmp_path):
    file = tmp_path / "notes.md"
    file.write_text("First" + "\n" * 9_000_000 + "Second", newline="")
    assert [memory.content for memory in read_records(file)[0]] == ["First", "Second"]
    file.write_text("\n" * 20_000_001)
    with pytest.raises(MoonkeepError, match="limit of 20 MB"):
        read_records(file)
