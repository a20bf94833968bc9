"""Recognizing a prompt that asks where the work stands. It names no subject, so recall cannot answer it."""

import re

_MAX_PROMPT_CHARS = 400
_CLAUSE_END = r"\s*(?:[.,!?;:]|$)"
_EARLIER = r"(?:yesterday|last (?:time|night|week|session)|earlier|(?:on )?(?:mon|tues|wednes|thurs|fri)day)"
_QUALIFIERS = (
    r"(?:\s+(?:to do|to be done|for (?:me|us|today)|today|now|here|again|still|then|from|on (?:the|my|our)"
    rf" (?:to-?do )?list|(?:in|on|for) (?:this|the) (?:project|repo\w*)|{_EARLIER}))*{_CLAUSE_END}"
)
_RESUME_PATTERN = re.compile(
    "|".join(
        [
            r"\bwhere (?:did |had |have |do )?(?:we|i|you) (?:had |last )?(?:left|leave) (?:it |things )?off",
            r"\bwhere (?:(?:were|are) we(?: at)?|was i|(?:did )?(?:we|i) (?:stop(?:ped)?|g[eo]t to|were))"
            + _QUALIFIERS,
            r"\bwhere do (?:we|things) stand" + _QUALIFIERS,
            r"\bwhat(?: else)?(?:['’]?s| is| was| do (?:we|i) have| have we got)? (?:still )?"
            r"(?:left|remain(?:s|ing)|next|open|pending|outstanding|unfinished)" + _QUALIFIERS,
            r"\banything (?:else |still )?(?:left|pending|outstanding|unfinished)" + _QUALIFIERS,
            r"\bwhat (?:do (?:we|i) )?still (?:needs?|have|has)(?: doing)?" + _QUALIFIERS,
            r"\bwhat (?:were (?:we|you)|was i) (?:last )?(?:doing|working on)" + _QUALIFIERS,
            rf"\bwhat did (?:we|i) (?:do|work on|get done) {_EARLIER}",
            r"\b(?:continue|resume|carry on|pick up|keep going) (?:(?:with|from|the|our|my|work) )*"
            rf"(?:{_EARLIER}|(?:previous|last) (?:work|task|conversation|session))",
            r"\b(?:(?:open|pending|remaining|outstanding|unfinished) (?:to-?dos?|tasks|work)"
            r"|(?:my|our|any) to-?dos|on (?:the|my|our) to-?do list)(?: are there)?" + _QUALIFIERS,
            r"\bcatch me up" + _QUALIFIERS,
            r"(?:做|干|搞|弄|写|聊|进行|进展)到(?:哪|什么地方)",
            r"(?:继续|繼續|接着|接著)(?:做|干)?(?:昨天|昨晚|上次|上回|上周|之前)|从上次.{0,6}(?:继续|接着)",
            r"[还還](?:剩下?|差)(?:什么|什麼|啥|哪些)(?:事|任务|工作|没做完?|要做)?[呢啊吗]?\s*(?:[，。？！,.?!]|$)",
            r"(?:什么|什麼|啥|哪些)(?:事情?|任务|工作)?[还還]?(?:没做|沒做|没完成|未完成|待办|待辦)",
            r"待办(?:事项)?(?:还)?有(?:什么|啥|哪些)|(?:昨天|上次|上回)(?:我们)?在?(?:做|干)了?(?:什么|啥)",
            r"^(?:现在|目前|项目)?的?(?:进度|进展)(?:如何|怎么样|到哪)",
        ]
    ),
    re.IGNORECASE,
)


def is_resume_request(prompt: str) -> bool:
    return len(prompt) <= _MAX_PROMPT_CHARS and bool(_RESUME_PATTERN.search(prompt))
