import json
import re

from hypothesis import given
from hypothesis import strategies as st

from moonkeep.agents import json_text

values = st.recursive(
    st.none() | st.integers() | st.text('a",:{}[]\\ \n中\u2028'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('b":,'), inner, max_size=3),
    max_leaves=8,
)
layouts = st.sampled_from([{}, {"separators": (",", ":")}, {"indent": 2}, {"indent": "\t"}])
objects = st.dictionaries(st.text('b":,'), values, min_size=1, max_size=3)


@given(objects, values, layouts)
def test_set_then_remove_restores_original_text(document, value, layout):
    text = json.dumps(document, ensure_ascii=False, **layout)
    changed = json_text.set_value(text, ("new", "list", 0), value)
    assert json.loads(changed) == document | {"new": {"list": [value]}}
    assert json_text.set_value(changed, ("new", "list", 0), value) == changed
    assert json_text.remove_value(changed, ("new", "list", 0)) == text


@given(st.lists(values, min_size=2, max_size=4), layouts, st.data())
def test_array_item_is_replaced_or_removed_at_any_index(items, layout, data):
    text = json.dumps({"list": items}, **layout)
    index = data.draw(st.integers(0, len(items) - 1))
    assert json.loads(json_text.set_value(text, ("list", index), 0.5))["list"] == [
        *items[:index],
        0.5,
        *items[index + 1 :],
    ]
    assert json.loads(json_text.remove_value(text, ("list", index)))["list"] == [
        *items[:index],
        *items[index + 1 :],
    ]


@st.composite
def commented_documents(draw):
    """Return JSON text with numbered comments between its tokens, its value, and the number of comments."""
    document, comment_count = {"list": draw(st.lists(values, max_size=3))} | draw(objects), 0
    text, previous_token = "", ""
    for token in re.findall(r'"(?:[^"\\]|\\.)*"|[-\w]+|\S', json.dumps(document)):
        if token in ("]", "}") and previous_token not in ("[", "{") and draw(st.booleans()):
            text += ","
        gap = draw(
            st.sampled_from(["", " ", "\n  ", ' // #{} ", ] \n', "/* #{} , // }} */", "\n/* #{}\n*/ "])
        )
        text += gap.format(comment_count) + token
        comment_count += "#" in gap
        previous_token = token
    return text, document, comment_count


@given(commented_documents(), values, st.data())
def test_edits_keep_every_comment(commented_document, value, data):
    text, document, comment_count = commented_document
    assert json_text.parse_text(text) == document
    path = data.draw(st.sampled_from([("list", len(document["list"])), ("new", "key")]))
    changed = json_text.set_value(text, path, value)
    added = {"list": [*document["list"], value]} if path[0] == "list" else {"new": {"key": value}}
    assert json_text.parse_text(changed) == document | added
    assert re.findall(r"#(\d+)", changed) == list(map(str, range(comment_count)))
    restored = json_text.remove_value(changed, path)
    assert {"list": []} | json_text.parse_text(restored) == document
    assert re.findall(r"#(\d+)", restored) == list(map(str, range(comment_count)))


def test_new_value_uses_indentation_of_file():
    changed = json_text.set_value('{\n\t"a": 1.50\n}\n', ("b",), {"c": "中"})
    assert changed == '{\n\t"b": {\n\t\t"c": "中"\n\t},\n\t"a": 1.50\n}\n'
