"""Credentials that a label such as `password` or `密钥` identifies: assigned to it, near it, or below it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from moonkeep.core.secret_detection.values import (
    SecretSpan,
    ValueClass,
    classify_value,
    is_unmistakable_password,
)

_PASSWORD_LABELS = (
    "password|passwd|passphrase|passcode|pass|pwd|pw|psk|pin|masterauth|door code|unlock code"
    "|community string|密码|密碼|口令"
)
_ACCOUNT_LABELS = "credential|creds|login|log in|sign in|账号|帐号|账户|登录|凭证|凭据"
_KEY_LABELS = (
    "secret|token|apikey|key|authorization|auth|cookie|sessionid|salt|recovery code|backup code|mnemonic"
    "|seed phrase|recovery phrase|totp|otp seed|2fa seed|mfa seed|密钥|秘钥|私钥|金鑰|令牌|授权码|助记词"
)
_LABEL = re.compile(f"{_PASSWORD_LABELS}|{_ACCOUNT_LABELS}|{_KEY_LABELS}")
_PASSWORD_WORDS = frozenset(_PASSWORD_LABELS.split("|"))
_ACCOUNT_WORDS = frozenset(_ACCOUNT_LABELS.split("|"))
# These also occur inside other words, and as verbs.
_SHORT_WORDS = frozenset({"pass", "pwd", "pw", "psk", "pin", "key", "auth", "salt"})
_COMPOUND_PREFIX = re.compile(r"(?:require|store|key|db|root|admin|ssh|app|access|secret|auth|private)$")
# A name that describes a credential, such as `token_id`, or a key that is not one, such as `sort_key`.
_METADATA_SUFFIX = re.compile(
    r"s?[ _.-]?(?:id|name|file|path|dir|ur[il]|ref|arn|type|length|len|ttl|count|limit|hash|policy"
    r"|field|input|label|regex|pattern|version|address|header|prefix|fingerprint|expir[a-z]+|min|max"
    r"|reset|authentication|encoder|encryption|manager|strength|stdin|env|command|rules?)(?![a-z])"
)
_METADATA_PREFIX = re.compile(
    r"(?:public|pub|publishable|sort|cache|primary|foreign|partition|idempotency|object|routing|host|site|gpg"
    r"|design|page|next|continuation|pull|tests?|checks?|builds?|s3|redis|translation|project)[ _-]?$"
)
_CERTAIN_KEY_NAME = re.compile(
    r"(?:(?:api|access|account|secret|private)[ _-]?key"
    r"|(?:client|app|jwt|api)[ _-]?secret|(?:access|auth|api|refresh|bot)[ _-]?token)$"
)
# The value of such a key may also be its id or fingerprint.
_DOUBTFUL_KEY_NAME = re.compile(r"(?:signing|encryption|hmac|master)[ _-]?key$")
_BARE_VALUE = r"[!#-&(-+\--:<-_a-~]{1,4000}+"
_VALUE = rf"""(?:(?P<quote>\\?["'`“‘「])(?P<quoted>[^"'`”’」\n]{{1,4000}}?)\\?["'`”’」]
    |(?:\*\*)?(?P<bare>{_BARE_VALUE}(?:[,;](?![\w ]{{0,40}}[=:]){_BARE_VALUE}){{0,4}}))"""
_ASSIGNMENT = re.compile(
    rf"""(?P<suffix>(?:[_.-][A-Za-z0-9]{{1,20}}+|[A-Z][a-z]{{1,20}}+|(?<![^ -~])\d){{0,3}}+)
        (?:[ ]?[(（][^()（）\n]{{1,30}}[)）](?=[*:：]))? [\\"'`*\]]{{0,3}}+
        (?::[ ]?&?[Ss]tr(?:ing)?(?=[ ]?=))?
        (?:(?P<operator>(?:[ ](?i:for)[ ]\S{{1,60}})?[ \t]{{0,24}}(?::=|=>|\?=|=(?!=))
              | >(?=[^<\n]{{1,200}}</) | \((?=["'])
              | (?<=["']),(?=[ ]?["'][^"'\n]{{1,200}}["']\)) | \s{{1,24}}value[=:])
          |(?P<colon>[ \t]{{0,8}}(?:[:：|]|->|→)(?:\*\*)?)
          |(?P<prose>(?:[ ](?:for|of|on|to|in)(?:[ ][\w.@'-]{{1,30}}){{1,5}}?)?
                (?::|[ ](?:(?:is|was|has[ ]been)[ ])?(?:(?:changed|set|reset|rotated|updated)[ ])?to\b
                  |[ ](?:is|was|remains)\b(?:[ ](?:now|still|just|always|currently))?:?|[ ][-–—](?=[ ]))
              |[ ]?[\u4e00-\u9fff]{{0,6}}?[是为為成][:：]?|[\u4e00-\u9fff]{{1,4}}[:：])
          |[ \t]|(?<![ -~]))
        [ \t]{{0,24}} (?:(?:String::from|new[ ]String|SecretStr|\[\]byte)\((?="))? {_VALUE}""",
    re.VERBOSE,
)
# The rest of a label's line, and a next line that holds one value.
_NEXT_LINE_VALUE = re.compile(
    r"""[^\n.,，。\[]{0,30}+\n(?:\s|```\w{0,12}\n|[-*>•][ ]){0,40}+[`"'*]{0,2}+
        (?![\w.-]{1,60}=[^=\s])(?P<value>[!-~]{4,4000}?)[`"'*]{0,2}[ \t\r]{0,8}(?:\n|\Z)""",
    re.VERBOSE,
)
_WORD_SEQUENCE = re.compile(r"[a-z]{3,12}(?: [a-z]{3,12}){3,23}(?=[.\"'`]?[ \t\r]{0,8}(?:\n|\Z))")
_ACCOUNT_PAIR = re.compile(
    r"(?<![!#-&+\--9@-Z_a-z])[\w.@+-]{2,60}+[`*]{0,2}(?: ?/ ?|:(?!/))[`*]{0,2}([!#-&*-+\--:<-_a-~]{5,80}+)",
    re.ASCII,
)
_CANDIDATE = re.compile(r"[!#-&*+\--:?-Z^_a-z~]{8,}+={0,2}")
_STATEMENT_END = re.compile(r"[\"'`*]{0,2}[.;]?[ \t\r]{0,8}(?:[\n|#,，。]|\Z)")
# Words that follow "password:" or "the password is" in documentation and type declarations.
_DESCRIPTIVE_WORD = re.compile(
    r"""(?i)(?:required|optional|undefined|[a-z]*(?:string|str|field)|none|null|nil|true|false
      |yes|off|text|bool(?:ean)?|bytes|number|int|any|varchar|char|empty|blank|unset|wrong|weak|strong|in|valid
      |invalid|(?:in)?correct|unknown|hidden|random|same|set|not|the|see|ask|use|short|long|safe|secure|unique
      |b?s?crypt|vault|keychain|bitwarden|lastpass|keepass(?:xc)?|default|absent|present|there|here
      |plain(?:text)?|public|private|fine|gone|lost|stale|enough|different|tbd|todo|n/a|input|value|prompt
      |(?:argon2\w*|base64|sha\d+)-\w+)$""",
    re.VERBOSE,
)
_ADJECTIVE = re.compile(r"(?i)[a-z-]{1,30}(?:ed|ing|[ai]ble|ive|less|tion|al|ory)$")
# Matches after the word in the mask itself, and after a label whose value is masked.
_MASKED_VALUE = re.compile(r"(?<=\[secret)\]|[^\n]{0,8}\[secret\]")
_EXAMPLE_MARKER = re.compile(r"example(?![.@])|e\.g\.|such as|sample|dummy|fake|valid|例如|示例|比如")
_HASH_MARKER = re.compile(r"(?:commit|sha\d*|hash|digest|checksum|id|uuid|revision|提交)\W{0,4}$")
_MAX_CHARS_BEFORE, _MAX_CHARS_AFTER = 60, 120


class Label(NamedTuple):
    start: int
    end: int
    word: str

    @property
    def min_nearby_class(self) -> ValueClass:
        """The class that a value needs if it is near this label but not assigned to it."""
        is_specific = self.word not in ("pass", "pin") and self.word in _PASSWORD_WORDS | _ACCOUNT_WORDS
        return ValueClass.PASSWORD if is_specific else ValueClass.RANDOM


def find_labels(text: str, lowercase_text: str) -> Iterator[Label]:
    for match in _LABEL.finditer(lowercase_text):
        start, end = match.span()
        before = lowercase_text[max(start - 14, 0) : start]
        if match[0].isascii() and re.match(r"(?!s\b)[a-z]", text[end : end + 2]):
            continue
        is_inside_word = before[-1:].isascii() and before[-1:].isalpha() and not text[start:end].istitle()
        if match[0] in _SHORT_WORDS and is_inside_word and not _COMPOUND_PREFIX.search(before):
            continue
        is_qualified = match[0] in ("key", "token", "secret", "pass") and _METADATA_PREFIX.search(before)
        if not (is_qualified or _METADATA_SUFFIX.match(lowercase_text, end)):
            yield Label(start, end, match[0])


def find_label_spans(text: str, lowercase_text: str) -> Iterator[SecretSpan]:
    value_end = table_end = 0
    scanned_end_by_class = dict.fromkeys(ValueClass, 0)
    for label in find_labels(text, lowercase_text):
        if label.start < value_end or _MASKED_VALUE.match(text, label.end):
            continue
        if span := _find_assigned_span(text, lowercase_text, label) or _find_following_span(text, label):
            value_end = span.end
            yield span
        # A label can apply to several values, as in "the password was A and is now B".
        min_class = label.min_nearby_class
        start = max(label.start - _MAX_CHARS_BEFORE, scanned_end_by_class[min_class])
        scanned_end_by_class[min_class] = end = _find_word_end(text, label.end + _MAX_CHARS_AFTER)
        for nearby in find_candidate_spans(text, min_class, start, end):
            if not (span and nearby.start < span.end and span.start < nearby.end):
                yield nearby
        if label.word in _PASSWORD_WORDS and label.start >= table_end:
            table_end, spans = _scan_table_column(text, label)
            yield from spans


def find_candidate_spans(text: str, min_class: ValueClass, start: int, end: int) -> Iterator[SecretSpan]:
    """Yield the words of `text[start:end]` whose class is at least `min_class`, except hashes and ids."""
    for match in _CANDIDATE.finditer(text, start, end):
        is_cut = match.start() == start > 0 and not text[start - 1].isspace() and text[start - 1].isascii()
        value = match[0].lstrip("*").rstrip(".:*?")
        if is_cut or classify_value(value) < min_class:
            continue
        value_start = text.index(value, match.start())
        if not _HASH_MARKER.search(text[max(value_start - 14, 0) : value_start].lower()):
            yield SecretSpan(value_start, value_start + len(value))


def _find_word_end(text: str, position: int) -> int:
    word = _CANDIDATE.match(text, position, position + 4000)
    return word.end() if word else position + 8


def _find_assigned_span(text: str, lowercase_text: str, label: Label) -> SecretSpan | None:
    match = _ASSIGNMENT.match(text, label.end)
    if not match:
        return None
    start = match.start("quoted" if match["quote"] else "bare")
    is_explicit = bool(match["operator"] or match["colon"] or match["prose"])
    is_phrase = "phrase" in label.word or label.word in ("mnemonic", "助记词")
    if is_phrase and is_explicit and (words := _WORD_SEQUENCE.match(text, start)):
        return None if re.search(r"\b(?:the|and|for|with|from)\b", words[0]) else SecretSpan(*words.span())
    value = match["quoted"] or match["bare"].partition("</")[0].removesuffix("**").rstrip(".)}]|")
    end, value_class = start + len(value), classify_value(value)
    if len(value) < 4 or value_class == ValueClass.REFERENCE or _DESCRIPTIVE_WORD.match(value[:100]):
        return None
    before = lowercase_text[max(label.start - _MAX_CHARS_BEFORE, 0) : label.start]
    name = text[max(label.start - 1, 0) : label.end]
    is_variable = name.isupper() and bool(match["operator"] or match["colon"])
    is_last_word = bool(_STATEMENT_END.match(text, end))
    is_literal = (
        bool(match["quote"]) or (is_variable and is_last_word) or (match["operator"] or " ")[0] in "=>"
    )
    is_direct = is_explicit and not match["suffix"] and not _EXAMPLE_MARKER.search(before)
    if label.word in _PASSWORD_WORDS:
        is_compound = name[0] in "_.-" or (label.start > 0 and name[0].isalpha())
        is_verb = label.word in ("pass", "pin") and not (match["operator"] or is_variable or is_compound)
        if label.word == "pin" and value.isdigit():
            is_secret = is_explicit or text[label.start].isupper()
        elif is_verb:
            is_secret = value_class >= ValueClass.PASSWORD or (
                bool(match["colon"]) and value_class == ValueClass.ALPHANUMERIC and "user" in before
            )
        elif value_class == ValueClass.WORD:
            is_argument = before.endswith(("--", "require")) or bool(re.search(r"login \S+\s+$", before))
            is_sentence = (" " in value and not value.islower()) or (
                not (is_literal or (match["prose"] or "").endswith(" to")) and _ADJECTIVE.match(value)
            )
            is_secret = not is_sentence and (
                is_literal or (is_last_word and not match["suffix"] and (is_explicit or is_argument))
            )
        else:
            is_secret = is_explicit or not match["suffix"]
        is_certain = is_direct and not is_verb and is_unmistakable_password(value)
        return SecretSpan(start, end, is_certain) if is_secret else None
    is_key_name = bool(_CERTAIN_KEY_NAME.search(before + label.word)) or (
        is_variable and label.word in ("secret", "token")
    )
    if value_class == ValueClass.RANDOM:
        return SecretSpan(start, end, is_direct and is_key_name and len(value) >= 16)
    is_key_name = is_key_name or bool(_DOUBTFUL_KEY_NAME.search(before + label.word))
    is_flag = before.endswith("--") and label.word in ("token", "secret")
    is_specific = is_key_name or is_flag or (label.word == "secret" and not name[0].isalpha())
    if value_class == ValueClass.PASSWORD:
        is_secret = is_explicit or is_specific
    elif is_flag:
        is_secret = len(value) >= 12 and value_class == ValueClass.ALPHANUMERIC
    elif "code" in label.word or label.word in ("授权码", "密钥", "秘钥"):
        is_secret = is_explicit and len(value) >= 8 and value_class == ValueClass.ALPHANUMERIC
    else:
        is_secret = is_key_name and is_explicit and is_literal and len(value) >= 8 and " " not in value
    return SecretSpan(start, end) if is_secret else None


def _find_following_span(text: str, label: Label) -> SecretSpan | None:
    """Find a value on the line after `label`, or the password of a `user / password` pair after it."""
    if label.min_nearby_class == ValueClass.PASSWORD:
        for pair in _ACCOUNT_PAIR.finditer(text, label.end, label.end + _MAX_CHARS_BEFORE * 2):
            value = pair[1].rstrip(".*")
            is_word_and_number = re.fullmatch(r"[A-Za-z]{3,}[\d!@#$]+", value) and classify_value(value)
            if is_word_and_number or classify_value(value) >= ValueClass.PASSWORD:
                return SecretSpan(pair.start(1), pair.start(1) + len(value))
    match = _NEXT_LINE_VALUE.match(text, label.end)
    if match and is_value_of_label(match["value"], label):
        return SecretSpan(*match.span("value"))
    return None


def is_value_of_label(value: str, label: Label) -> bool:
    """Return whether `value`, which is a whole line, cell or field, can be the credential `label` names."""
    is_password = label.word in _PASSWORD_WORDS and label.word != "pass"
    min_class = ValueClass.ALPHANUMERIC if is_password else ValueClass.PASSWORD
    return len(value) >= 4 and classify_value(value) >= min_class and not _DESCRIPTIVE_WORD.match(value[:100])


def _scan_table_column(text: str, label: Label) -> tuple[int, list[SecretSpan]]:
    """If `label` is a column header, return the end of the table and the credentials in that column."""
    window_start = max(label.start - 200, 0)
    header = text[window_start : label.start].rpartition("\n")[2]
    cell_end = re.match(r"[ *]{0,40}([|,\t]|\r?\n)", text[label.end : label.end + 42])
    delimiter = next((character for character in "|\t," if character in header + (cell_end or " ")[0]), "")
    if not (cell_end and delimiter):
        return 0, []
    column, spans = header.count(delimiter), []
    position = text.find("\n", label.end, label.end + 200) + 1
    row_pattern = re.compile(rf"(?:[^\n{delimiter}]*+[{delimiter}]){{{column}}}([^\n{delimiter}]*+).*\n?")
    while position and position < len(text) and (row := row_pattern.match(text, position)):
        value = row[1].strip(" `*\r")
        if delimiter not in row[0]:
            break
        if is_value_of_label(value, label):
            start = text.index(value, row.start(1))
            spans.append(SecretSpan(start, start + len(value)))
        position = row.end()
    return position, spans
