"""Detecting tool-call markup that a model leaked into an argument, together with the arguments after it."""

import re
from collections.abc import Collection

_CODE_SPAN = re.compile(r"`[^`]*`")
_CALL_MARKUP = re.compile(
    r"<(?:\w{1,20}:)?(?:parameter|invoke|function)(?:\s{1,20}name=|=)|</?(?:arg_key|arg_value|[|｜]DSML)"
    r"|<[|｜]tool[_▁]calls?[_▁]"
)
_TAG = re.compile(r"<(/?)(?:\w{1,20}:)?(\w{1,40})(?=[\s>])")
_CALL_ELEMENTS = frozenset({"parameter", "invoke", "function", "function_calls", "tool_call"})


def has_leaked_markup(text: str, argument_names: Collection[str]) -> bool:
    """Return whether `text`, outside code spans, closes its own argument or starts another one."""
    text, opened_names = _CODE_SPAN.sub("", text), set()
    for is_closing, name in _TAG.findall(text):
        if not is_closing:
            opened_names.add(name)
        elif name not in opened_names and (name in argument_names or name in _CALL_ELEMENTS):
            return True
    # A complete `<parameter name="x">...</parameter>` element is ordinary XML configuration.
    return bool(_CALL_MARKUP.search(text)) and not re.search(r"</parameter>|/>", text)
