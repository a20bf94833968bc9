import pytest

from moonkeep.common.errors import UnsupportedVersionError
from tests.unit.importers.files import (
    CREATED_AT_MS,
    make_echo_record,
    read_records,
    to_milliseconds,
    write_echo_store,
)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "memory.json"


@pytest.mark.parametrize("version", [1, 2, 3])
def test_record_keeps_id_timestamps_and_flags(file, version):
    fields = {"tags": ["部署"], "strength": 4, "sensitive": True, "embedding": [0.5], "workspace": "C:\\app"}
    record = make_echo_record(1, "用 systemd 🍵\n托管", updatedAt=CREATED_AT_MS + 77, **fields)
    (memory,), skipped = read_records(write_echo_store(file, [record], version))
    assert (memory.id, memory.content, memory.workspace) == (record["id"], record["content"], "C:\\app")
    assert (memory.keywords, memory.strength, memory.locked) == (("部署",), 4, True)
    assert (to_milliseconds(memory.created_at), to_milliseconds(memory.updated_at)) == (
        CREATED_AT_MS + 1,
        CREATED_AT_MS + 77,
    )
    assert not skipped
    assert not memory.unknown_fields


def test_kinds_become_layers_and_tombstones_are_trashed(file):
    kinds = ["fact", "preference", "project", "session"]
    records = [make_echo_record(number, kind, kind=kind) for number, kind in enumerate(kinds)]
    memories, _ = read_records(
        write_echo_store(file, [*records, make_echo_record(9, "gone", deletedAt=CREATED_AT_MS + 10)])
    )
    assert [memory.layer for memory in memories] == ["fact", "user", "project", "topic", "fact"]
    assert [memory.state for memory in memories] == ["active"] * 4 + ["trashed"]


@pytest.mark.parametrize(
    "invalid_fields", [{"content": " "}, {"content": 5}, {"createdAt": 1e30}, {"tags": {"a": 1}}]
)
def test_invalid_record_is_skipped_and_others_are_read(file, invalid_fields):
    invalid_record = make_echo_record(1, "bad") | invalid_fields
    memories, skipped = read_records(write_echo_store(file, [invalid_record, make_echo_record(2, "good")]))
    assert [memory.content for memory in memories] == ["good"]
    assert [item.location for item in skipped] == [invalid_record["id"]]


def test_lone_surrogate_is_removed_and_text_is_kept(file):
    memories, skipped = read_records(
        write_echo_store(file, [make_echo_record(1, "tea \ud83c"), make_echo_record(2, "is \\ud83c")])
    )
    assert [memory.content for memory in memories] == ["tea ", "is \\ud83c"]
    assert not skipped


def test_truncated_file_yields_intact_records(tmp_path):
    file = tmp_path / "memory.json.corrupt-1780000000000-0a1b2c3d"
    write_echo_store(file, [make_echo_record(number, f"note {number}") for number in range(3)])
    file.write_bytes(file.read_bytes()[:-90])
    memories, (damage_notice,) = read_records(file)
    assert [memory.content for memory in memories] == ["note 0", "note 1"]
    assert "damaged" in damage_notice.reason


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_notepad_encodings_give_same_records(file, encoding):
    expected = read_records(write_echo_store(file, [make_echo_record(1, "周五不发版")]))
    saved = file.with_name("memory.json.txt")
    saved.write_text(file.read_text("utf-8"), encoding, newline="\r\n")
    assert read_records(saved) == expected


def test_newer_format_version_is_rejected(file):
    with pytest.raises(UnsupportedVersionError, match="version 4"):
        read_records(write_echo_store(file, [make_echo_record(1, "text")], version=4))
