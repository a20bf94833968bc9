from hypothesis import given
from hypothesis import strategies as st

from moonkeep.server.framing import LineBuffer, LineTooLongError

MAX_LINE_BYTES = 6


def read_all_lines(chunks):
    buffer, lines = LineBuffer(MAX_LINE_BYTES), []
    for chunk in chunks:
        buffer.append_bytes(chunk)
        while True:
            try:
                line = buffer.pop_line()
            except LineTooLongError:
                line = LineTooLongError
            if line is None:
                break
            lines.append(line)
    return lines


@given(st.lists(st.text("ab\n", max_size=10).map(str.encode)))
def test_lines_are_independent_of_chunk_boundaries(chunks):
    expected_lines = b"".join(chunks).split(b"\n")
    assert read_all_lines([*chunks, b"\n"]) == [
        line if len(line) <= MAX_LINE_BYTES else LineTooLongError for line in expected_lines
    ]
