"""English and Chinese phrases that show the role of a sentence or a heading in a file of notes."""

import re

# Emphasis, quotation marks and emoji before the first word. A code span is not skipped.
_START = r"[^\w`]{0,12}"


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.VERBOSE)


# Text that depends on the text before it.
CONTINUATION = _compile(
    _START
    + r"""(?:(?:except(?:ions?)?|(?:the\ )?(?:only|one)\ exceptions?|but|however|otherwise|unless|instead
        |because|(?:the\ )?reasons?|rationale|why|how\ to\ apply|then|afterwards?|after\ that|finally|also|or
        |alternatively|similarly|likewise|therefore|so|e\.g|i\.e|for\ (?:example|instance)|examples?
        |it|its|they|(?:(?:all|each|none)\ of\ )?(?:these|those|the\ above)|that|both
        |doing\ so|in\ (?:that|this|which)\ case|if\ (?:so|not|it|that|this)
        |this(?!\ (?:project|repo|repository|codebase|package|app|application|library|service|is\ an?)\b))\b
      |(?:good|bad|wrong|correct|incorrect|right|before|after|usage|output|result|fix|solution|workaround|cause
        |note|caveat)[*_]{0,2}\s?(?:[:：(]|$)
      |例外|但|不过|否则|除非|因为|原因|理由|为什么|然后|之后|最后[，,]|或者|因此|所以|例如|比如|示例|其中|它
      |这(?!是|个项目)|上述|以上|(?:正确|错误)(?:示例|做法|写法)|(?:正例|反例|解决方[案法]|说明)[*_]{0,2}[:：])"""
)
# A heading that names a part of its parent's subject, not a subject of its own.
DEPENDENT_HEADING = _compile(
    _START
    + r"""(?:step\ \d|步骤\ ?[\d一二三四五六七八九十]|第\ ?[\d一二三四五六七八九十]+\ ?步
      |(?:why|rationale|reasons?|exceptions?|examples?|good|bad|how\ to\ apply|symptoms?|cause|fix|solution
        |原因|例外|示例|正例|反例|解决方[案法])\W*$)"""
)
# A lead-in whose list is valid only as a whole.
CONDITIONS = _compile(
    r"\b(?:only\ (?:if|when)|unless|(?:all|any|one)\ of|in\ (?:this\ )?order|steps?)\b"
    r"|以下条件|同时满足|顺序|步骤|依次"
)
SEQUENCE = _compile(
    r"\b(?:order|steps?|workflow|process|procedure|flow|how\ to|to\ \w+)\b|顺序|步骤|流程|依次"
)
CHECKLIST = _compile(r"\b(?:check|before|review|verif|definition\ of\ done)|检查|自检|清单|核对|验收|前")
TODO = _compile(r"\b(?:to-?dos?|backlog|roadmap|next\ steps|open\ tasks)\b|待办|待完成")

STRICT_RULE = _compile(
    r"""\b(?:never|always|must|do\ not|don['’]t|forbidden|prohibited|mandatory)\b
      |禁止|严禁|必须|务必|不得|不要|不准|不允许|不可(?!变)|切勿|请勿|始终|一律"""
)
RULE = _compile(
    r"""\b(?:should|shall|avoid|prefer|ensure|make\ sure)\b|应该|应当|避免|确保|优先|尽量|建议|统一使用
      |(?:^|[.:：]\**\s|,\s)"""
    + _START
    + r"""(?:(?:only\ |please\ )?(?:use|run|add|keep|write|follow|put|name|wrap|call|check|update|create|make
        |include|treat|return|place|pass|read|set|ask|install|remove|import|define|document|commit|respond
        |reply|answer|verify|validate|handle|store|leave|limit|stop|mark|split|format|apply|rotate)\ (?![-=(])
      |no\ |请|使用|遵循|保持|采用)"""
)
RULE_HEADING = _compile(
    r"\b(?:rules?|conventions?|standards?|style|policy|constraints?|best\ practices|principles)\b"
    r"|规范|规则|约定|原则|准则"
)
PREFERENCE = _compile(
    r"""\b(?:I|(?:the\ )?user)\ (?:\w+\ )?(?:prefer|like|love|dislike|hate|want)s?\b
      |\b(?:call\ me|my\ name\ is)\b
      |(?:我|用户)更?不?(?:喜欢|偏好|习惯|希望|倾向)|叫我"""
)
PREFERENCE_HEADING = _compile(
    r"(?:^|›\ )(?:(?:(?:my|user|personal)\ )?preferences|user\ profile)$"
    r"|about\ me|(?:个人|用户|我的)偏好|^偏好|关于我"
)
LESSON_HEADING = _compile(
    r"\b(?:lessons?|gotchas?|pitfalls?|mistakes|troubleshooting|failures\ and\ how)\b"
    r"|教训|踩坑|陷阱|常见(?:问题|错误)"
)

# The section that sharing writes, in which each bullet is one memory.
SHARED_HEADING = _compile(r"Team\ notes|团队笔记")
# A sentence about the file itself.
BOILERPLATE = _compile(
    _START
    + r"""(?:this\ (?:file|document|guide)\ (?:provides|contains|gives|describes|outlines)\ [^\n]{0,40}?
        (?:guidance|guidelines|instructions|context)(?:[^.]|\.\S){0,160}\.?
      |(?:本|此|该|这个)(?:文件|文档)[^。]{0,80}(?:指导|指南|指引)[^。]{0,60}。?
      |(?:last\ updated|最后更新|更新时间)[^\n]{0,40})\W*"""
)
# The file's name, as a whole heading or at one end of it.
FILE_HEADING = _compile(
    r"""^\W*(?:claude|agents|gemini|qwen|memory|readme|\.\w+rules)\W*$
      |^\W*(?:claude|agents|gemini|qwen|memory|project|readme)(?:\.local)?\.md(?:\ [-—–]\ |[:：]\ ?|\W*$)
      |\ [-—–]\ (?:claude|agents|gemini|qwen)\.md$"""
)
