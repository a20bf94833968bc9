import pytest

from moonkeep.common.errors import ValidationError
from moonkeep.common.text_decoding import decode_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf8_is_decoded_with_or_without_byte_order_mark(encoding):
    assert decode_text("笔记\r\n".encode(encoding), "notes.md") == "笔记\r\n"


@pytest.mark.parametrize("prefix", [b"", b"\xef\xbb\xbf"])
def test_invalid_byte_error_names_source_and_line(prefix):
    with pytest.raises(ValidationError, match=r"notes\.md .*line 3"):
        decode_text(prefix + b"a\nb\n\xff\n", "notes.md")
