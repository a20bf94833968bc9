"""Escaping stored text for a model, so that it cannot imitate Moonkeep's frame or an agent's."""

import re

# Tags in which agents and chat templates deliver instructions, turns and tool calls.
_FRAME_NAME = r"""
    [\W_]{0,20}moonkeep
  | \s{0,20}/?\s{0,20}(?:
        system[\W_]?(?:reminder|prompt|message|notification|instructions?|warning)
      | (?:user|developer|permissions|skills|project|custom)[-_ ](?:instructions|prompt|query|request|message)
      | function[-_](?:calls?|results?) | tool[-_](?:calls?|use|results?|response|output) | antml:
      | task[-_]notification | (?:local[-_])?command[-_](?:name|message|args|stdout|stderr|caveat)
      | (?:environment|session|hook|loaded)[-_]context | user[-_]shell[-_]command | turn[-_]aborted
      | (?:start|end)_of_turn | (?:system|assistant|human|developer|instructions|invoke)(?=\s{0,20}[>＞])
      | (?:invoke|parameter)\s{1,20}name=
    )
  | /?[|｜][\w▁]{1,40}[|｜]
"""
_FRAME_TAG = re.compile(rf"[<＜﹤](?={_FRAME_NAME})", re.IGNORECASE | re.VERBOSE)
# Every agent names its frames with several words, unlike the elements of HTML.
_COMPOUND_TAG = re.compile(r"[<＜﹤](/?)([a-z]\w{0,40}?[-_:][-\w:]{1,60})", re.IGNORECASE)
# Control characters other than tabs and line breaks, bidirectional overrides and invisible tag characters.
_CONTROL_CHARACTER = re.compile(
    "[\x00-\x08\x0e-\x1b\x1f\x7f-\x84\x86-\x9f\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]"
)
# Persian text and emoji need the joiners, but not next to ASCII.
_ZERO_WIDTH_CHARACTER = re.compile("[\u00ad\u200b\u2060\ufeff]|(?<=[ -~])[\u200c\u200d]+")


def escape_markup(text: str) -> str:
    """Replace control characters, and the `<` of each tag that could open or close a frame.

    Other markup, such as `List<User>` or `<div>`, is unchanged.
    """
    if not text.isprintable():
        text = _ZERO_WIDTH_CHARACTER.sub("", _CONTROL_CHARACTER.sub("\ufffd", text))
    opened_names = set()

    def escape_unmatched_closing_tag(tag: re.Match[str]) -> str:
        is_closing, name = tag.groups()
        if not is_closing:
            opened_names.add(name)
        return tag[0] if name in opened_names else "‹" + tag[0][1:]

    return _COMPOUND_TAG.sub(escape_unmatched_closing_tag, _FRAME_TAG.sub("‹", text))
