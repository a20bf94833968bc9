import pytest

from moonkeep.core.dreams.proposals import build_pair_proposal, extract_file_paths
from moonkeep.core.dreams.text_comparison import classify_relation
from tests.unit.dreams.records import FROZEN_AT, make_memory


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Run the tests with pytest", "Always run tests with pytest.", "duplicate"),
        (
            "Deploys run from the release branch",
            "Deploys run from the release branch on Fridays",
            "duplicate",
        ),
        ("部署使用 systemd", "我们的部署都使用 systemd", "duplicate"),
        ("we use npm", "we use pnpm, not npm", "contradiction"),
        ("we use npm", "we use pnpm", "contradiction"),
        ("port 8080", "port 8081", "contradiction"),
        ("CI tests Python 3.11", "CI tests Python 3.12", "contradiction"),
        ("Always squash commits before merging", "Never squash commits before merging", "contradiction"),
        ("Prefer tabs over spaces", "Prefer spaces over tabs", "contradiction"),
        ("Billing calls Search", "Search calls Billing", "contradiction"),
        ("The limit is 100 requests a minute", "The limit is now 200 requests a minute", "contradiction"),
        ("Use pnpm for installing packages", "Install packages with pnpm", "duplicate"),
        ("要用 tabs", "不要用 tabs", "contradiction"),
        ("we use docker", "we use pnpm", None),
        ("Billing listens on port 8080", "Search listens on port 8081", None),
        ("Billing stores its sessions in Redis", "Search stores its sessions in Redis", None),
        ("The cache is in Redis", "Never commit generated files", None),
        ("🎉", "…", None),
    ],
)
def test_relation_is_classified_symmetrically(first, second, expected):
    assert classify_relation(first, second) == classify_relation(second, first) == expected


def test_merge_keeps_longer_text_and_combines_metadata():
    short = make_memory("Deploys run from the release branch", keywords=("ship",), importance=3)
    full = make_memory("Deploys run from the release branch on Fridays", hours_old=9)
    archived, kept = (change.after for change in build_pair_proposal(full, short, FROZEN_AT).changes)
    assert (archived.id, archived.state, archived.superseded_by) == (short.id, "archived", full.id)
    assert (kept.content, kept.keywords, kept.importance, kept.strength) == (full.content, ("ship",), 3, 2)


def test_contradiction_archives_older_memory():
    old, new = make_memory("port 8080", hours_old=9), make_memory("port 8081")
    assert [change.after.state for change in build_pair_proposal(new, old, FROZEN_AT).changes] == [
        "archived",
        "active",
    ]
    assert build_pair_proposal(new, old, FROZEN_AT).changes[0].after.id == old.id


@pytest.mark.parametrize("scope", [{"workspace": "other"}, {"projects": ("blog",)}])
def test_memories_of_different_scopes_are_not_compared(scope):
    assert build_pair_proposal(make_memory("port 8080"), make_memory("port 8081", **scope), FROZEN_AT) is None


@pytest.mark.parametrize(
    ("content", "files"),
    [
        (
            "Routes are in `src/app/routes.ts`, and settings in ./config.toml.",
            ["src/app/routes.ts", "config.toml"],
        ),
        ("配置放在conf\\app.yaml里", ["conf/app.yaml"]),
        ("CI is .github/workflows/ci.yml", [".github/workflows/ci.yml"]),
        ("We use 22 and/or 24, e.g. v1.2 with json.loads(text)", []),
        ("See https://example.com/a/b.md and example.com/c.md", []),
        ("Edit /etc/app.conf, ~/.config/a.toml, ../b/c.py or C:\\x\\y.py", []),
        ("Tests match tests/*.py or src/<name>.py", []),
        ("The bundle is dist/main.css", []),
        ("Never edit schema.prisma; the Makefile generates it", ["schema.prisma", "Makefile"]),
        ("步骤见`文档/部署.md`", ["文档/部署.md"]),
    ],
)
def test_only_relative_paths_are_extracted(content, files):
    assert extract_file_paths(make_memory(content)) == files
