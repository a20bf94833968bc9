"""Installation of the relay, and detection of conflicting memory plugins."""

import json

import pytest

from moonkeep.agents.registry import ADAPTERS, ChangePlan, refresh_installations
from moonkeep.common.assets import RESOURCES_DIRECTORY

dsh = ADAPTERS["dsh"]
INDEX_SCRIPT = (RESOURCES_DIRECTORY / "dsh-plugin/index.js").read_bytes()


@pytest.fixture
def relay(home):
    dsh.plan_connect().apply()
    return home / ".dsh/moonkeep-relay"


def test_connect_installs_relay_and_manifest_without_running_service(relay):
    assert (relay / "index.js").read_bytes() == INDEX_SCRIPT
    tools = json.loads((relay / "manifest.json").read_bytes())["tools"]
    assert "memory_save" in [tool["name"] for tool in tools]
    dsh.plan_disconnect().apply()
    assert not relay.exists()


def test_refresh_replaces_outdated_relay(relay):
    (relay / "index.js").write_text("// an earlier version")
    (relay / "retired.js").touch()
    refresh_installations()
    assert (relay / "index.js").read_bytes() == INDEX_SCRIPT
    assert not (relay / "retired.js").exists()


def test_refresh_does_not_reinstall_relay_that_is_removed_meanwhile(relay, monkeypatch):
    (relay / "index.js").write_text("// an earlier version")
    apply_plan, disconnection = ChangePlan.apply, dsh.plan_disconnect()

    def disconnect_then_apply(plan):
        apply_plan(disconnection)
        apply_plan(plan)

    monkeypatch.setattr(ChangePlan, "apply", disconnect_then_apply)
    refresh_installations()
    assert (dsh.is_connected(), relay.exists()) == (False, False)


def test_refresh_makes_relative_module_path_absolute(relay):
    patch, module_url = relay.parent / "cordis.patch.yml", (relay / "index.js").as_uri()
    patch.write_text(patch.read_text().replace(f'"{module_url}"', "./moonkeep-relay/index.js"))
    assert dsh.is_outdated()
    refresh_installations()
    assert module_url in patch.read_text()
    assert not dsh.is_outdated()


def test_refresh_skips_relay_of_another_moonkeep_home(relay, home, monkeypatch):
    (relay / "index.js").write_text("// another version")
    monkeypatch.setenv("MOONKEEP_HOME", str(home / "trial"))
    refresh_installations()
    assert (relay / "index.js").read_text() == "// another version"


def test_refresh_does_not_connect_and_logs_invalid_patch(home, caplog):
    refresh_installations()
    assert not (home / ".dsh").exists()
    (home / ".dsh").mkdir()
    (home / ".dsh/cordis.patch.yml").write_text("[")
    refresh_installations()
    assert "cordis.patch.yml" in caplog.text


def test_disconnect_removes_only_relay_row_from_shared_insert_list(home):
    patch = home / ".dsh/cordis.patch.yml"
    patch.parent.mkdir()
    relay_row, user_row = "    - id: moonkeep-relay\n      name: ./old.js\n", "    # mine\n    - id: a\n"
    patch.write_text(f"- insert:\n{relay_row}{user_row}")
    dsh.plan_disconnect().apply()
    assert patch.read_text() == f"- insert:\n{user_row}"


BUNDLES = json.dumps({"dsh": {"profile": {"bundles": ["dsh-meow-memory", "another-plugin"]}}})
MEOW_DISABLED = "- id: meow-memory\n  disabled: true\n"


@pytest.mark.parametrize(
    ("files", "enabled"),
    [
        ({"cordis.patch.yml": "- insert: [{id: memory, name: dsh-echo-memory}]"}, ["dsh-echo-memory"]),
        ({"cordis.patch.yml": "- insert: [{id: memory, name: dsh-echo-memory, disabled: true}]"}, []),
        ({"profiles/web/package.json": BUNDLES}, ["dsh-meow-memory"]),
        ({"profiles/web/package.json": BUNDLES, "profiles/web/cordis.patch.yml": MEOW_DISABLED}, []),
        ({"profiles/web/package.json": BUNDLES, "cordis.patch.yml": MEOW_DISABLED}, []),
    ],
)
def test_conflicting_plugins_are_reported_only_while_enabled(home, files, enabled):
    (home / ".dsh/profiles/web").mkdir(parents=True)
    for name, text in files.items():
        (home / ".dsh" / name).write_text(text)
    assert [problem.description.split()[0] for problem in dsh.find_problems()] == enabled
