"""Classifying a candidate value by its characters alone."""

import re
from enum import IntEnum
from typing import NamedTuple


class SecretSpan(NamedTuple):
    """The range of a credential in a text. Only a span that `is_certain` may be masked without asking."""

    start: int
    end: int
    is_certain: bool = False


class ValueClass(IntEnum):
    """Ordered by the evidence that the value is a credential."""

    REFERENCE = 0  # a variable, placeholder, path, expression, date or version
    WORD = 1  # `correcthorse`, `regcred-eu`
    ALPHANUMERIC = 2  # `hunter2`, `482913`, `regcred-eu-west-1`
    PASSWORD = 3  # `Winter2031`, `Tr0ub4dor&3`
    RANDOM = 4  # generated


_REFERENCE = re.compile(
    r"""[$%@](?:[A-Z_][A-Z\d_]*|[a-z_]+\d?|[a-z]+[A-Z][A-Za-z]*|\d)%?$ | (?:[$#%]|%env)?[{(]
      | [<\[] | \$\w+(?::|->|\[)
      | (?:~|\.{0,2})/[\w.~/*{}-]*$ | [A-Za-z]:\\ | [a-z+]+:// | arn: | --?[a-z][a-z-]*(?:=|$)
      | [\w.@-]*(?:/[a-z_.-][\w.-]*)+/?$ | [\w.+-]+@[a-z\d-]+(?:\.[a-z\d-]+)*\.[a-z]{2,}$
      | [\w./-]*\.(?i:[jt]sx?|py|go|rs|rb|java|json|ya?ml|toml|md|txt|env|sh|pem|key|crt|p12|jks|kdbx|gpg
          |com|org|net|io|dev|local|internal)(?::\d+)?$
      | (?:[A-Za-z_.:]{2,}+\d{0,3}+)++(?:[(\[](?![!#%^])|<[A-Z])
      | [A-Za-z_]+(?:(?:\??\.|::|->)[A-Za-z_]+\d?)+!?$
      | [A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+$ | &?[a-z]*(?:Password\d?|Secret|Token|Key|Hash)$
      | \d{4}-\d\d-\d\d | [v^~>=]*\d+(?:\.[\dx]+)+(?:-\w+)?$
      | \d+(?:[-/:]\d+)?(?:[mnu]?s|[mhdkx]|[kmgt]i?b|min|sec|bit|px|%|\+|-[a-z]+)$
      | \d{1,3}(?:[-/:]\d+)?[a-z]{1,3}$
      | \d{1,3}(?:[-/,]\d{1,3})+$ | [a-z\d@/-]+@(?:[v^~]\d|\d+\.\d) | @[a-z.-]+[:/] | \$[A-Z_]+[/:]
      | 0x[\da-fA-F]{40}$ | \#[\da-fA-F]{3,8}$
      | .*(?:\.\.\.|…|\*\*\*|[xX]{4}|\$\{|\{\{) | \W+$ | [!?]!?[a-z]+$
      | (?i:(?:your|my|the|some)[-_ ]|your|example|placeholder|redacted|change[-_]?(?:me|this)|replace[-_]
          |1password|.*[-_]here$|(?:[a-z]+[_-])*(?:pass(?:word|wd)?|pwd?|secret|token|key)$
          |(?:h?mac-?)?(?:sha|md|aes|base(?!64:)|utf|rsa?|[ehp]s|ed|oauth|argon|pbkdf|rfc|iso|pkcs|u?int|float|x|cve
              |chacha|secp|fido|tls|ipv|http|python|win|scram-sha)[-#v]?\d+(?:id|url|[kr]1)?(?:$|[-_/:+.]|with))
    """,
    re.VERBOSE,
)
_CHARACTER_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_KEBAB_NAME = re.compile(r"(?:[A-Z]?[a-z]+|[A-Z]+|\d+|[a-z]+\d+[a-z]?)(?:[-_.:/=]+(?:[a-z]+\d*|\d+[a-z]*))+")
_CAMEL_NAME = re.compile(r"(?:[A-Z]{0,4}[a-z]{2,}+\d{0,3}+)++(?:V\d)?")
_PASSWORD_SYMBOL = re.compile(r"[!@#$%^&*?~+]")
_WORD_AND_NUMBER = re.compile(r"(?:[A-Z][a-z]+[-_.]?)+\d{3,}|[a-z]{4,}\d{3,}")
_LETTER, _DIGIT = re.compile("[A-Za-z]"), re.compile(r"\d")
# The rules read only this prefix of a value, which bounds the backtracking of each pattern.
_MAX_CLASSIFIED_CHARS = 100


def classify_value(value: str) -> ValueClass:
    value = value[:_MAX_CLASSIFIED_CHARS]
    runs = _CHARACTER_RUN.findall(value)
    # A generated string changes between digits and letter cases every 2 or 3 characters; a name does not.
    mean_run_chars = sum(map(len, runs)) / len(runs) if len(runs) >= 5 else len(value)
    is_base64 = (
        mean_run_chars < 4
        and not value.islower()
        and value.count("/") * 9 <= len(value)  # a path has more
        and re.fullmatch(r"[A-Za-z\d+/]{24,}=*", value) is not None
    )
    is_fragmented = is_base64 or (len(runs) >= 5 and mean_run_chars < 3 and " " not in value)
    if (not is_base64 or value.startswith("0x")) and _REFERENCE.match(value):
        return ValueClass.REFERENCE
    has_digit, has_symbol = _DIGIT.search(value), _PASSWORD_SYMBOL.search(value)
    if " " in value or not value.isascii():
        return ValueClass.WORD
    is_name = _KEBAB_NAME.fullmatch(value)
    is_encoded = has_digit and re.fullmatch(r"[\da-f-]{24,}|[\dA-Z]{24,}|[\dA-F-]{24,}", value)
    has_long_run = re.search(r"(?=[a-z]*\d[a-z]+\d)[a-z\d]{16}|(?=[A-Z]*\d[A-Z]+\d)[A-Z\d]{16}", value)
    if is_encoded or has_long_run or (is_fragmented and not is_name and (has_digit or len(value) >= 16)):
        return ValueClass.RANDOM
    if not (has_digit or has_symbol):
        return ValueClass.WORD
    if len(value) < 8 or not _LETTER.search(value):
        return ValueClass.ALPHANUMERIC
    if _WORD_AND_NUMBER.fullmatch(value) or (has_digit and has_symbol):
        return ValueClass.PASSWORD
    is_mixed = has_digit and (len(runs) >= 4 or value not in (value.lower(), value.upper()))
    is_password = is_mixed and not is_name and not _CAMEL_NAME.fullmatch(value)
    return ValueClass.PASSWORD if is_password else ValueClass.ALPHANUMERIC


def is_unmistakable_password(value: str) -> bool:
    """Return whether `value`, given as a password, cannot be an identifier or a word instead."""
    value_class = classify_value(value)
    return value_class == ValueClass.RANDOM or (
        value_class == ValueClass.PASSWORD and bool(_PASSWORD_SYMBOL.search(value.rstrip("?+")))
    )
