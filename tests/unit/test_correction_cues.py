import pytest

from moonkeep.core.command_fixes import extract_error_fragment, is_reworded_command
from moonkeep.core.correction_cues import has_correction_cue


@pytest.mark.parametrize(
    "prompt",
    [
        "No. Use pnpm.",
        "no revert the last edit",
        "the second paragraph isn't accurate",
        "my point is that the cache is per user",
        "there is already a helper for dates in utils",
        "I would have expected a 404",
        "instead of a class we should write a function",
        "prefer small commits",
        "don't use mocks in the integration tests",
        "I told you to run the linter first",
        "That’s not what I asked for",
        "From now on, answer in German",
        "Looks fine. Always run the migrations before a deploy.",
        "Please stop adding comments",
        "I prefer small commits",
        "why did you remove the retry?",
        "Wait, we're not using Redis, we're using Valkey",
        "I mean in the integration, not the blueprint",
        "the schema file should never be edited",
        "不对，应该用 pnpm",
        "以后提交信息都用英文",
        "记住：测试要用 uv run",
        "我不是说过不要改这个文件吗",
        "不要再加註解了",
        "我们项目统一用 ruff",
        "dude the inverse!",
        "why are u not useing the helper",
        "nono, keep the old name",
        "you edited the wrong file",
        "I was talking about the footer",
        "Revert that, it is too complicated",
        "We should not retry here, but fail instead",
        "don't wrap it in a class",
        "I'd rather have one file",
        "你怎么又把测试删了",
        "搞反了",
        "我說的是側邊欄",
        "分支不对",
        "修复问题，不要创建多余的文件",
        "用中文回答",
    ],
)
def test_correction_or_preference_has_cue(prompt):
    assert has_correction_cue(prompt)


@pytest.mark.parametrize(
    "prompt",
    [
        "No, thanks",
        "never mind",
        "The button always crashes the page",
        "Should we always use transactions?",
        "fix all but don't commit",
        "Do you remember that bug?",
        "Explain this:\n```\n# Never call this twice.\n```",
        "爬取完了以后、后台数据没有更新",
        "是不是数据库的调用不对呢",
        "Why do you think the build is slow?",
        "Tell me if you didn't find it",
        "Don't commit yet",
        "hey, nice work!",
        "no tests run in CI, please add the job",
        "check if there is already an issue for this",
        "it is not right now that we need it",
        "要不要加一个缓存",
        "你怎么看这个方案",
        "x" * 1_000_000,
    ],
    ids=lambda prompt: prompt[:30],
)
def test_ordinary_prompt_has_no_cue(prompt):
    assert not has_correction_cue(prompt)


@pytest.mark.parametrize(
    ("failed_line", "next_line", "expected"),
    [
        ("npm install", "pnpm install", True),
        ("pytest -q", "uv run pytest -q", True),
        ("python app.py", "python3 app.py", True),
        ("make", "cd build && make", True),
        ("npm ci", "npm ci --legacy-peer-deps", True),
        ("cargo build", "RUSTFLAGS=-Awarnings cargo build", True),
        ("npm test", "npm test", False),
        ("npm run lint", "npm run lint && npm test | tail -5", False),
        ("npm test", "npm ci && npm test", True),
        ("npm test", "git status", False),
        ("git push", "git status", False),
        ("npm test", "npm test --help", False),
        ("cat a.txt", "cat b.txt", False),
    ],
)
def test_reworded_command(failed_line, next_line, expected):
    assert is_reworded_command(failed_line, next_line) is expected


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Exit code 127\n/bin/bash: line 1: pytest: command not found", "pytest: command not found"),
        (
            'Traceback:\n  File "a.py", line 1\nImportError: No module named yaml',
            "ImportError: No module named yaml",
        ),
        ("E  AssertionError: 1 != 2\n1 failed", ""),
        ("Exit code 1", ""),
    ],
)
def test_error_fragment_omits_what_varies(output, expected):
    assert extract_error_fragment(output) == expected


def test_error_fragment_has_no_secret():
    assert "hunter2" not in extract_error_fragment("error: cannot reach postgres://app:hunter2secret@db/shop")
