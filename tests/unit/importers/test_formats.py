import pytest

from moonkeep.common.errors import MoonkeepError
from tests.unit.importers.files import read_records


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("memory.json", b"", "is empty"),
        ("package.json", b'{"name": "app"}', "neither echo's store nor Moonkeep's"),
        ("memory.json", b'{"version": 2, "memories": []}', "newer Moonkeep"),
        ("memory.json", b'{"unit": {"name": "jobs", "version": 1}}', "jobs storage"),
        ("photo.png", b"\x89PNG\r\n\x1a\n\0\0", "unsupported format"),
        ("script.py", b"print(1)", "unsupported format"),
        ("notes.md", "fine\ncafé au lait".encode("cp1252"), r"not UTF-8 text \(line 2\)"),
    ],
)
def test_unsupported_file_is_rejected_with_cause(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(MoonkeepError, match=cause):
        read_records(tmp_path / name)


def test_missing_oversized_and_empty_sources_are_rejected(tmp_path):
    with pytest.raises(MoonkeepError, match="Cannot read"):
        read_records(tmp_path / "absent.md")
    with pytest.raises(MoonkeepError, match="contains no memory store"):
        read_records(tmp_path)
    with (tmp_path / "huge.md").open("wb") as file:
        file.truncate(200_000_001)
    with pytest.raises(MoonkeepError, match="over 200 MB"):
        read_records(tmp_path / "huge.md")


def test_invalid_moonkeep_records_are_each_reported(tmp_path):
    file = tmp_path / "memory.json"
    file.write_text('{"memories": [{"content": ""}, {"content": "good"}, {"content": "x", "layer": "no"}]}')
    memories, skipped = read_records(file)
    assert [memory.content for memory in memories] == ["good"]
    assert [item.location for item in skipped] == ["record 1", "record 3"]


def test_truncated_moonkeep_file_yields_intact_records(tmp_path):
    file = tmp_path / "memory.json"
    file.write_text('{"memories": [\n{"content": "whole"},\n{"content": "cut sho')
    memories, (damage_notice,) = read_records(file)
    assert [memory.content for memory in memories] == ["whole"]
    assert "line 3" in damage_notice.reason
