"""Which instruction files each agent loads by itself with its default settings.

A file that an agent loads only in some configurations is omitted: a repeated note is better than a lost one.
"""

from dataclasses import dataclass

from moonkeep.core.capabilities import CLAUDE_CODE, CODEX, COPILOT, DSH, GEMINI, OPENCODE, QWEN_CODE


@dataclass(frozen=True, kw_only=True)
class LoadingRules:
    # Globs in the agent's configuration directory or, after `~/`, in the home directory.
    personal_files: tuple[str, ...]
    # Globs in each directory from the repository root down to the working directory.
    project_files: tuple[str, ...]
    # Loaded like `project_files`, but only if none of `fallback_blockers` is in any of those directories.
    fallback_files: tuple[str, ...] = ()
    fallback_blockers: tuple[str, ...] = ()
    # Globs in the repository root alone.
    root_files: tuple[str, ...] = ()
    # Whether each directory contributes only the first of its files that exists.
    loads_first_match: bool = False
    # Whether the search continues above the repository root.
    loads_above_repository: bool = False
    # Whether a subdirectory's files are loaded when the agent works on a file there.
    loads_subdirectories: bool = False
    # The names of the files in which the agent expands `@path`. `*` stands for all.
    including_files: tuple[str, ...] = ()
    # Whether a project file's include outside the working directory needs the user's approval.
    restricts_includes: bool = False
    # The agent omits project files beyond this total size.
    max_bytes: int | None = None
    # The number of lines that it loads of `projects/<slug>/memory/MEMORY.md`.
    memory_index_lines: int = 0


# By agent name. Each comment names the source that the entry was checked against.
LOADING_RULES = {
    # The package dsh-agent-instructions in release 0.2.1.
    DSH.name: LoadingRules(
        personal_files=("AGENTS.md",),
        project_files=("AGENTS.md", "CLAUDE.md", "AGENTS.local.md", "CLAUDE.local.md"),
        loads_subdirectories=True,
        max_bytes=65_536,
    ),
    # The requests of release 2.1.358.
    CLAUDE_CODE.name: LoadingRules(
        personal_files=("CLAUDE.md", "rules/**/*.md"),
        project_files=("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", ".claude/rules/**/*.md"),
        fallback_files=("AGENTS.md", ".claude/AGENTS.md"),
        fallback_blockers=("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"),
        loads_above_repository=True,
        loads_subdirectories=True,
        including_files=("*",),
        restricts_includes=True,
        memory_index_lines=200,
    ),
    # codex-rs/core/src/agents_md.rs.
    CODEX.name: LoadingRules(
        personal_files=("AGENTS.override.md", "AGENTS.md"),
        project_files=("AGENTS.override.md", "AGENTS.md"),
        loads_first_match=True,
        max_bytes=32_768,
    ),
    # docs/cli/gemini-md.md.
    GEMINI.name: LoadingRules(
        personal_files=("GEMINI.md",),
        project_files=("GEMINI.md",),
        loads_subdirectories=True,
        including_files=("*",),
    ),
    # packages/opencode/src/session/instruction.ts.
    OPENCODE.name: LoadingRules(
        personal_files=("AGENTS.md", "~/.claude/CLAUDE.md"),
        project_files=("AGENTS.md",),
        fallback_files=("CLAUDE.md",),
        fallback_blockers=("AGENTS.md",),
        loads_first_match=True,
        loads_subdirectories=True,
    ),
    # docs/users/features/memory.md and packages/core/src/utils/rulesDiscovery.ts.
    QWEN_CODE.name: LoadingRules(
        personal_files=("QWEN.md", "AGENTS.md", "rules/**/*.md"),
        project_files=("QWEN.md", "AGENTS.md"),
        root_files=(".qwen/QWEN.local.md", ".qwen/rules/**/*.md"),
        including_files=("*",),
    ),
    # GitHub's page "Adding custom instructions for GitHub Copilot CLI".
    COPILOT.name: LoadingRules(
        personal_files=("copilot-instructions.md", "instructions/**/*.instructions.md"),
        project_files=(
            ".github/copilot-instructions.md",
            "AGENTS.md",
            "CLAUDE.md",
            ".claude/CLAUDE.md",
            "GEMINI.md",
        ),
        root_files=(".github/instructions/**/*.instructions.md",),
        loads_subdirectories=True,
        including_files=("copilot-instructions.md", "AGENTS.md", "CLAUDE.md"),
    ),
}
