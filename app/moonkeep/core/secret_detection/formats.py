"""Credentials that a published format or the syntax of a URL, header or command identifies."""

import re
from collections.abc import Iterator

from moonkeep.core.secret_detection.values import (
    SecretSpan,
    ValueClass,
    classify_value,
    is_unmistakable_password,
)

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?=.{0,200}?[A-Za-z0-9+/]{32})"
    r"(?:[^-]|-(?!----)){0,16000}+(?:-----END [A-Z ]{0,40}-----)?",
    re.DOTALL,
)
_TOKEN = re.compile(
    r"""(?<![A-Za-z0-9_-])(?:
        sk-(?=[\w-]{0,60}?(?![a-z]{12})[A-Za-z0-9]{12}|[a-z]{24})[\w-]{16,}   # DeepSeek, OpenAI, Anthropic
      | (?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}         # Stripe
      | gh[pousr]_[A-Za-z0-9]{20,} | github_pat_\w{22,} | gl(?:pat|dt|rt|ptt)-[\w-]{20,}
      | xox[abeprs]-\d[\w-]{10,} | xapp-\d-[\w-]{10,}
      | (?:AKIA|ASIA)[A-Z0-9]{16} | LTAI[A-Za-z0-9]{12,} | AKID[A-Za-z0-9]{28,}   # AWS, Alibaba, Tencent
      | AIza[\w-]{30,} | ya29\.[\w-]{20,} | GOCSPX-[\w-]{20,}  # Google
      | (?:hf|npm|gsk|dop_v1|shpat|shpss|sbp|r8|lin_api|ntn|glsa|pul)_[A-Za-z0-9]{30,}
      | (?:xai|pplx)-[A-Za-z0-9]{30,} | pypi-AgE[\w-]{40,} | (?:dckr_pat_|hv[sb]\.|ATATT3)[\w=-]{24,}
      | SG\.[\w-]{20,}\.[\w-]{20,} | AGE-SECRET-KEY-1[A-Z0-9]{50,} | \d{8,10}:AA[\w-]{33}
      | eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]{8,}                  # JSON Web Token
    )""",
    re.VERBOSE | re.ASCII,
)
_TOKEN_PLACEHOLDER = re.compile(r"(?i)x{12}|your[-_]|[-_]here$")
_ARGUMENT = r"""(?:\\?"([^"\n]{1,200}?)\\?"|'([^'\n]{1,200})'|([^\s"'`\u3000-\uffef]{1,200}))"""
# A password is in the last group that matches. The key is a lower-case substring that the pattern requires.
_PASSWORD_SYNTAX = {
    "://": r"://(?!(\w{1,40}):\1@(?:localhost|127\.|\w{1,40}[:/]))[^\s/:@]{0,200}:(?!\d+\?)([^\s/]{1,200})@",
    "@tcp(": r":([^\s:]{1,200})@tcp\(",
    "curl": r"""curl\b[^|;&]{0,200}?\s(?:-u|--(?:proxy-)?user)[ =]?["']?[^\s:]{1,80}:([^\s"'`]{1,200})""",
    "mysql": rf"mysql\w{{0,10}} [^\n|;&]{{0,200}}?(?<= )-p{_ARGUMENT}",
    "mariadb": rf"mariadb[^\n|;&]{{0,200}}? -p{_ARGUMENT}",
    "sshpass": rf"sshpass -p ?{_ARGUMENT}",
    "login": rf"login (?:[^\n|;&]{{0,200}}? )?-p {_ARGUMENT}",
    "mongo": rf"mongo[a-z]{{0,7}} [^\n|;&]{{0,200}}?(?<= )-u [^\n]{{1,80}}? -p {_ARGUMENT}",
    "redis-cli": rf"redis-cli (?:[^\n|;&]{{0,200}}? )?(?:-a|AUTH) {_ARGUMENT}",
    " -p ": rf"\b(?:sqlcmd|bcp|mosquitto_[ps]ub|ipmitool|zip|unzip) (?:[^\n|;&]{{0,200}}? )?-P {_ARGUMENT}",
    "ldap": rf"ldap[a-z]{{3,8}} [^\n|;&]{{0,200}}? -w {_ARGUMENT}",
    "htpasswd": rf"htpasswd -\w{{0,4}}b\w{{0,4}} \S{{1,200}} \S{{1,80}} {_ARGUMENT}",
    "chpasswd": r"""echo ["']?[\w.-]{1,40}:([^\s"']{1,200})["']? ?\| ?(?:sudo )?chpasswd""",
    "echo ": rf"echo (?:-n )?{_ARGUMENT} ?\| ?(?:sudo -S|[^\n|]{{0,100}}--(?:password-)?stdin)",
    "identified ": r"""(?i)identified (?:with \w{1,40} )?by ["']([^"'\n]{1,200})["']""",
    "identified by ": r"IDENTIFIED BY (?!RANDOM|PASSWORD|VALUES)([\w#$]{1,200})",
    "pass:": r"-pass(?:in|out)? pass:([^\s\"'`]{1,200})",
    "_auth": r"_AUTH[=:] ?\w{1,40}/([^\s\"'`/]{1,200})",
    "sqlplus": r"sqlplus \w{1,40}/([^\s@]{1,200})@",
    "smbclient": r"""-U ["']?[\w\\.-]{1,80}%([^\s"']{1,200})""",
    ", ": r"""(?i)(?:auth=?|login|authenticate|credentials?|connection)\((?:[^,()\n]{1,200}, )?"""
    r"""(["'])[^"'\n]{1,80}\1, \1([^"'\n]{1,200})\1\)""",
    "rabbitmqctl ": rf"rabbitmqctl (?:add_user|change_password|authenticate_user) \S{{1,80}} {_ARGUMENT}",
    "mysqladmin": rf"mysqladmin [^\n|;&]{{0,200}}?(?<= )password {_ARGUMENT}",
    "alias set ": rf"\bmc alias set (?:\S{{1,200}} ){{3}}{_ARGUMENT}",
    "community": rf"\b(?:snmp-server |r[ow])community6? (?!string\b){_ARGUMENT}",
    "snmp": rf"\bsnmp(?:bulk)?(?:walk|get|set) (?:[^\n|;&]{{0,200}}? )?-[cAX] {_ARGUMENT}",
    "jwt.": r"jwt\.(?:sign|verify|encode|decode)\((?:\{[^{}\n]{0,200}\}|[\w.]{1,80}), ?"
    r"""["']([^"'\n]{1,200})["']""",
    "ssh-keygen": rf"ssh-keygen (?:[^\n|;&]{{0,200}}? )?-[NP] {_ARGUMENT}",
    "7z": rf"\b7za? [^\n|;&]{{0,200}}?(?<= )-p{_ARGUMENT}",
    ":5432:": r"(?m)^[\w.*-]{1,200}:5432:[\w*-]{1,80}:[\w*-]{1,80}:(\S{1,200})$",
    "securestring": rf"(?i)ConvertTo-SecureString (?:-String )?{_ARGUMENT} -AsPlainText",
}
# Like the table above, but a captured value is a secret only if it looks randomly generated.
_TOKEN_SYNTAX = {
    "bearer ": r"(?i)bearer +([\w.~+/=-]{12,})",
    "basic ": r"(?i)authorization[\"']?[:=, ]{1,3}[\"']?basic +([\w+/=]{8,})",
    "://": r"://([\w-]{20,200}):?@",
    "hook": r"(?:hooks\.slack\.com/services|/api/webhooks|/bot/v2/hook)/([\w/-]{20,})",
    "sig": r"(?i)[?&](?:sig|(?:x-amz-)?signature)=([\w%+/=-]{20,})",
}
_MIXED_VALUE = r"""["']?(?![\d.]+:)(?=\S{0,40}\d)(?=\S{0,40}[A-Za-z])([^\s"'`\u3000-\uffef]{8,200})"""
# Conventions of many programs. The value may be something else, so it is never certain.
_DOUBTFUL_SYNTAX = {
    " -p": rf" (?:-[uU]|--user(?:name)?)[ =]\S{{1,80}} (?:[^\n|;&]{{0,100}}? )?-[pP] {_MIXED_VALUE}",
    " -": rf""" (?:-[uUa]|--user|--auth)[ =]["']?[\w.@-]{{1,80}}[:,%]{_MIXED_VALUE}""",
    " /p:": rf" /[pP]:{_MIXED_VALUE}",
    "net user ": rf"(?i)\bnet user \S{{1,80}} {_MIXED_VALUE}",
    " / ": rf"(?<![\w/.-])(?:root|admin|administrator) / {_MIXED_VALUE}",
    "(": rf"""\b(?:Fernet|AES\.new|hmac\.new|SecretKeySpec)\(b?(?=["']){_MIXED_VALUE}""",
}
_SYNTAX_RULES = [
    (substring, re.compile(pattern, re.ASCII), min_class, can_be_certain)
    for patterns, min_class, can_be_certain in (
        (_PASSWORD_SYNTAX, ValueClass.WORD, True),
        (_TOKEN_SYNTAX, ValueClass.PASSWORD, True),
        (_DOUBTFUL_SYNTAX, ValueClass.ALPHANUMERIC, False),
    )
    for substring, pattern in patterns.items()
]


# A word with capitals, small letters, digits and symbols is probably a password, even without a label.
_COMPLEX_WORD = re.compile(
    r"""(?<![^\s"'`(=:/\u3000-\uffef])(?=[A-Za-z\d]{1,30}+[!@#$%^&])(?!(?i:issue|pr|bug|gh)\#|\w+@\d\d?\b)
        (?=[!-~]{0,30}[A-Z])(?=[!-~]{0,30}[a-z])(?=[!-~]{0,30}\d)
        [A-Za-z\d!@#$%^&]{8,40}+(?=[.,;)"'`]{0,4}(?![!-~]))""",
    re.VERBOSE,
)
# Most texts lack this, and skip the slower `_COMPLEX_WORD`.
_INNER_SYMBOL = re.compile(r"[!@#$%^&](?<=[A-Za-z\d].)")


def find_format_spans(text: str, lowercase_text: str) -> Iterator[SecretSpan]:
    for match in _PRIVATE_KEY.finditer(text):
        # Without its footer, the end of the key is a guess.
        yield SecretSpan(*match.span(), is_certain=match[0].endswith("-----"))
    for match in _TOKEN.finditer(text):
        if not _TOKEN_PLACEHOLDER.search(match[0]):
            yield SecretSpan(*match.span(), is_certain="EXAMPLE" not in match[0])
    for match in _COMPLEX_WORD.finditer(text) if _INNER_SYMBOL.search(text) else ():
        if classify_value(match[0]) >= ValueClass.PASSWORD:
            yield SecretSpan(*match.span())
    for substring, pattern, min_class, can_be_certain in _SYNTAX_RULES:
        for match in pattern.finditer(text) if substring in lowercase_text else ():
            value = match[group := match.lastindex or 0]
            if classify_value(value) >= min_class:
                yield SecretSpan(
                    *match.span(group), is_certain=can_be_certain and is_unmistakable_password(value)
                )
