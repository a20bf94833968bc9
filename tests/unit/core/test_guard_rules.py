import pytest

from moonkeep.core.globs import matches_globs
from moonkeep.core.guards import find_matching_guards, suggest_guards
from moonkeep.core.records import parse_memory
from moonkeep.core.shell import parse_commands


def is_held(guard, line):
    return bool(find_matching_guards(parse_memory({"content": "-", "guards": [guard]}), parse_commands(line)))


@pytest.mark.parametrize(
    "line",
    [
        "npm install",
        "  npm   install left-pad --save-dev",
        "cd web && npm install",
        "true; npm install || exit 1",
        "npm install 2>&1 | tail -5",
        "echo start\nnpm install",
        "npm \\\n  install",
        "CI=1 NODE_ENV='a b' npm install",
        "sudo -u deploy npm install",
        "env -u FOO CI=1 timeout 60 npm install",
        "time npm install &",
        "(cd web; npm install)",
        'for d in a b; do npm --prefix "$d" install; done',
        "if [ -f package.json ]; then npm install; fi",
        'echo "$(npm install)"',
        "bash -lc 'cd web && npm install'",
        "/usr/local/bin/npm install",
        "npm.cmd install",
        "'npm' \"install\"",
        "ls | xargs -n 1 npm install",
        "cat > a.txt <<EOF\ntext\nEOF\nnpm install",
        "bash <<'EOF'\nnpm install\nEOF",
        "npm > log.txt install",
    ],
)
def test_guard_matches_a_command_that_runs(line):
    assert is_held("npm install", line)


@pytest.mark.parametrize(
    "line",
    [
        "pnpm install",
        "npm installer",
        "npm run install",
        "npm test",
        "echo npm install",
        "echo 'a; npm install'",
        'git commit -m "never npm install && npm install"',
        "grep -r 'npm install' .",
        "ls # npm install",
        "cat > README.md <<'EOF'\nnpm install\nEOF",
        "sudo grep npm install",
        "bash -c 'echo npm install'",
        "bash build.sh -c 'npm install'",
        'echo "unterminated npm install',
        "",
    ],
)
def test_guard_ignores_other_commands_and_mentions(line):
    assert not is_held("npm install", line)


@pytest.mark.parametrize(
    ("guard", "line", "expected"),
    [
        ("git push --force", "git -C api push origin main --force", True),
        ("git push --force", "git push --force-with-lease", False),
        ("git push", "git --no-pager stash push", False),
        ("rm -rf", "rm -f -r build", True),
        ("rm -rf", "rm -f build", False),
        ("pip install", "python3 -m pip install x", True),
        ("pytest", "uv run pytest -q", True),
        ("npm", "command -v npm", False),
        ("npm install:*", "npm install x", True),
        ("./deploy.sh prod", "bash scripts/deploy.sh prod", True),
        ("&&", "ls && ls", False),
    ],
)
def test_guard_options_match_in_any_position(guard, line, expected):
    assert is_held(guard, line) is expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Use pnpm, never npm", ["npm"]),
        ("Use pnpm, never `npm install` or `yarn add <name>`.", ["npm install", "yarn add"]),
        ("Never run git push --force on main", ["git push --force"]),
        ("Use uv instead of pip install", ["pip install"]),
        ("Run the tests before `git push`", ["git push"]),
        ("**DO NOT** use `cargo update`", ["cargo update"]),
        ("不要用 npm install，用 pnpm", ["npm install"]),
        ("禁止执行`rm -rf`", ["rm -rf"]),
        ("Don't forget `make lint`", []),
        ("Never use `any` or `unwrap()`", []),
        ("Do not make changes to the schema", []),
        ("Migrations run with `alembic upgrade head`", []),
    ],
)
def test_guards_are_suggested_for_the_commands_that_a_rule_restricts(content, expected):
    assert suggest_guards(content) == expected


@pytest.mark.parametrize(
    ("globs", "matching", "other"),
    [
        (["*.go"], "cmd/api/main.go", "main.gox"),
        (["services/**/*.go"], "services/main.go", "tools/services/main.go"),
        (["src/**/*.{ts,tsx}"], "src/ui/App.tsx", "src/ui/App.js"),
        (["/docs"], "docs/a/b.md", "web/docs/b.md"),
        (["./docs/"], "docs/b.md", "docs2/b.md"),
        (["migrations/"], "db/migrations/1.sql", "db/migrations.py"),
        (["src/*.py"], "src/a.py", "src/b/a.py"),
        (["**/*.yml"], ".github/ci.yml", "ci.yaml"),
        (["src/**", "!*.test.ts"], "src/a.ts", "src/a.test.ts"),
        (["!vendor/"], "a.go", "vendor/a.go"),
        (["app/[id]/**"], "app/[id]/page.tsx", "app/x/page.tsx"),
        (["src\\api\\**"], "src/api/a.cs", "src/b.cs"),
    ],
)
def test_globs_select_paths(globs, matching, other):
    assert (matches_globs(globs, matching), matches_globs(globs, other)) == (True, False)


@pytest.mark.parametrize("separator", ["|", " && "])
def test_very_long_command_line_is_parsed_only_in_part(separator):
    assert len(parse_commands(separator.join(["ls"] * 25_000))) == 200
