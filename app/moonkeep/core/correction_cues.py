"""Detects prompts that correct the agent or state a lasting preference, in English and Chinese."""

import re

# A correction is short, or begins a longer prompt. The rest is usually a specification or a log.
_MAX_SCANNED_CHARS = 600
# Code, quotations and pasted markup are not the user's own statements.
_QUOTED_TEXT = re.compile(
    r"```.*?(?:```|\Z)|^[ \t]*>[^\n]*|<([\w-]+)[^<>]*>.*?(?:</\1>\s*$)", re.DOTALL | re.MULTILINE
)
_SENTENCE = re.compile(r"(?:[^.!?;\n。！？；]|\.(?=\S))+[.!?;。！？；]?")
_CLAUSE_START = r"(?:^|[,:—–] ?| - |\b(?:and|but|so) )(?:(?:please|also|just|ok|okay|and|but)[, ]+)*"
_USAGE_VERB = (
    r"(?:use|run|add|write|commit|push|edit|put|create|mock|call|include|import|name|touch|modify|delete"
    r"|install"
    r"|hard-?code|skip|amend|leave|do)"
)
_NOT = r"(?:don'?t|do not)"
_ADDRESS = r"(?:dude|bro|bruh|man|mate|ugh+|argh+|omg|wtf|ffs|come on|c'mon|seriously|hey)"
# Informal spellings, which are replaced before matching.
_SPELLINGS = {"u": "you", "ur": "your", "r": "are", "youre": "you're", "pls": "please", "plz": "please"}
_INFORMAL_WORD = re.compile(rf"(?<!\S)(?:{'|'.join(_SPELLINGS)})(?=[ ,])")

# These count in a question too.
_REPROACHES = (
    r"\bi(?:'ve| have)? (?:already |just )?(?:told|asked) you\b|\bi (?:already |just )?said\b",
    r"\bhow many times (?:do|have|must) i\b|\bdidn'?t i (?:say|tell|ask)\b|\bwho told you\b",
    r"\bi (?:asked for|already (?:mentioned|explained))\b|\bas i (?:mentioned|explained)\b",
    # Asking why the agent acted, as opposed to asking for its opinion.
    r"\bwhy (?:the \w+ |on earth |exactly )?"
    r"(?:(?:did|do|are|were|would|have|is it that)(?:n'?t)? )?you(?:'re)? "
    r"(?!think|say|suggest|recommend|believe|mean|prefer|cho+se|consider)\w",
    r"\bwhat (?:the \w+ )?(?:are you doing|have you done)\b|\bwhat the \w+ (?:did|are) you\b",
    r"\bshouldn'?t you\b|\b(?:aren|weren)'?t you supposed\b|\bdid you (?:even|forget)\b",
    r"\b(?:can|could|would) you (?:please )?(?:not|stop \w+ing)\b",
    r"我(?:都|已[经經]|不是|之前|刚才?|剛才?|早就)+(?:跟你|和你)?(?:[说說讲講][过過了]|告[诉訴])",
    r"[说說][过過了](?:多少|好?[几幾])[次遍]",
    r"[谁誰][让讓叫]你|(?:怎[么麼]|[为為]什[么麼])(?:又|[还還]在?)[用把改加删刪]",
    r"(?:你(?:[为為](?:什[么麼]|啥|何)|[干幹]嘛|怎[么麼])|(?:[为為](?:什[么麼]|啥)|怎[么麼])你)"
    r"(?:不|[没沒]|又|[还還]|把|要|[删刪]|直接|自己|[乱亂])",
    r"不是(?:[说說]|[让讓叫]你|跟你[说說]|告[诉訴]你)|你在(?:[干幹]|搞)(?:什[么麼]|嘛|啥)",
)
_STATEMENTS = (
    # Corrections.
    r"^(?:no|nope|wrong|no no)[,!:—– -]*[,!:—–-] ?(?!thank|that'?s (?:all|fine|it|ok)|it'?s (?:fine|ok)"
    r"|go ahead)\w",
    r"^(?:no+|nope|nah),? (?:no+|don'?t|do not|not|use|we|you|just|keep|it should|the other|i (?:meant?|want"
    r"|need))\b|^(?:no){2,}\b",
    rf"^{_ADDRESS}[, ]+(?:no|not|{_NOT}|stop|wrong)\b|^(?!hey|man\b){_ADDRESS}\b[^?]*!",
    r"^(?:wrong|not (?:that|this|like th(?:at|is)|there|quite|exactly))\b",
    r"\bthe other way (?:a?round)\b|\b(?:the (?:inverse|opposite)|it backwards)(?:[,.!]|$| of what)",
    r"\byou(?:'re| are|'ve| have)? (?:\w+ ){1,4}(?:the wrong\b|wrong(?:[,.!]|$))",
    r"\b(?:that|this)(?:'s| is| was) (?:wrong|incorrect|not (?:right|correct|how|what (?:i|we)))\b",
    r"\bnot what i (?:asked|meant|want)",
    r"\byou(?:'re| are| were) (?:wrong|not supposed|supposed to)\b",
    r"(?<!if )(?<!can )(?<!could )(?<!sure )(?<!seems )\byou(?:'ve| have)? "
    r"(?:just |also |still |completely )?"
    r"(?:forgot|keep \w+ing|misunderstood|misread|ignored|missed|broke|overwrote|skipped|messed|hallucinated"
    r"|made (?:that|this|it) up)\b",
    r"(?<!if )\byou (?:still )?(?:didn'?t|did not|haven'?t|have not|never) \w",
    r"(?<!if )\byou(?:(?:'re| are) (?:still|not) | aren'?t )\w+ing\b",
    rf"\byou (?:{_NOT} (?:need|have) to|can'?t just|were meant to)\b|\bno need (?:to|for)\b",
    rf"\bi {_NOT} (?:want|like) (?!to\b)|\bi never (?:asked|said)\b|\bnobody asked\b",
    r"\bi(?:'m| am| was) (?:talking about|referring to)\b|^(?:correction|to clarify|to be clear)[:,]",
    r"^(?:(?:hm+|um+|oh|wait|sorry|ah)[,. ]+)+(?:no\b|but\b|i mean|actually)|^actually,? (?:no|let'?s|i )",
    r"^(?:no+|nope|nah) (?:wait|remove|revert|undo|delete|drop|leave|put|move|go back|let'?s|please|sorry"
    r"|it'?s? |that'?s? |this )(?!\s*(?:all|fine|ok|it\b))",
    r"(?:\b(?:is|are|was)(?: still)?(?: not|n'?t)|'s not) (?:quite |fully |really |entirely )?"
    r"(?:correct|accurate|right(?! now| away))\b",
    r"\b(?:doesn'?t|does not) (?:seem|look|feel|sound) (?:quite )?(?:right|correct)\b",
    r"\b(?:have|has|got) (?:it|this|that) backwards\b|^not (?:as|in|on|to|for) [^,]{1,40}, but\b",
    # Restating what was meant or expected.
    r"\bmy point (?:is|was)\b|\bi (?:also|actually) meant\b|\bwhat i (?:mean|meant|want) (?:is|was)\b"
    r"|^clarification:",
    r"\bi(?: would|'d) have (?:expected|thought)\b|\bi should have (?:mentioned|said)\b",
    # Pointing to what the agent overlooked.
    r"(?<!if )\bthere(?:'s| is| are) already\b|(?<!if )\bwe already have\b|\b(?:use|reuse) the existing\b",
    # Rejecting the agent's work.
    r"\bi(?:'m| am) (?:also |still )?(?:questioning|challenging|not convinced)\b",
    rf"\bi {_NOT} (?:quite|really) (?:like|want)\b|\blet'?s avoid\b",
    r"^instead of .{1,100}\b(?:we should|let'?s|use)\b|\blet'?s use [^,]{1,60}(?:,| and) not \S",
    rf"\b(?:should(?:n'?t| not)|{_NOT}) .{{1,80}}(?:\binstead\b|, (?:just|only|it should)\b)",
    r"^(?:but )?(?:it|that|this|they|we|the \w+) should(?:n'?t)? .*!",
    r"\blet'?s not\b",
    rf"\bi {_NOT} think (?:we|you|that|this|it)(?:'s)? (?:should|need|want|is right|right)|\bi disagree\b",
    rf"\bwe {_NOT} (?:need|want)\b|\b(?:that|this)(?:'s| is) not (?:true|needed|necessary)\b",
    r"\b(?:revert(?:ed)?|undo|undid|roll(?:ed)? back) (?:all )?(?:that|this|your|what you)\b",
    r"\b(?:put|change) (?:it|that|them) back\b|\bover-?(?:engineer|complicat)|\bis overkill\b",
    r"\btoo (?:verbose|complicated|complex|hacky|wordy)\b",
    r"\b(?:should|must) (?:be|use|appear|go|say|read) [^,]{1,60}(?:,| and) not \S",
    rf"{_CLAUSE_START}use (?:\S+ ){{1,6}}(?:instead|rather than)\b",
    r"\byou (?:should(?:n'?t| not)?|must not) have\b|\byou (?:should(?:n'?t| not)|must not)\b",
    r"\bi (?:meant|didn'?t ask)\b",
    rf"{_CLAUSE_START}stop (?!\w*thing\b)\w+ing\b",
    rf"{_CLAUSE_START}{_NOT} (?:ever\b|use\b|{_USAGE_VERB}\b.*\b(?:again|anymore|any more|ever|unless"
    r"|without (?:asking|my)|directly|by hand|instead)\b)",
    rf"{_CLAUSE_START}(?:we )?use [^,]{{1,60}}(?:,| and| but)? (?:not|never) \S",
    r"^actually,? (?:we|use|it'?s|our|the \w+ (?:is|are|lives?))\b",
    r"^(?:wait|hold on|hang on),? (?:no|we(?:'re| are) not|we don'?t|that'?s not|don'?t)\b",
    r"^i mean .{1,80}, not\b|\bshould(?:n'?t| not) be (?:in|under|on) .{1,60}\binstead\b",
    # Lasting preferences.
    r"\b(?:should|must)(?: never|(?:n'?t| not) .{0,40}\bever)\b",
    r"\bfrom now on\b|\bgoing forward\b",
    r"\b(?:in (?:the )?future|next time),? (?:please|always|never|don|do|use|run|ask|make|just|you)",
    r"\bfor future reference\b",
    rf"{_CLAUSE_START}(?:(?:you|we) (?:should |must |need to )?)?(?:always|never) (?!mind\b|\w+(?:ed"
    r"|[^s]s)\b|see|get|had|saw|been)\w",
    rf"{_CLAUSE_START}(?:remember(?: that| this|:|,| to always| we| i)|keep in mind)",
    r"\b(?:i|we)(?:'d)?(?: (?:always|generally|usually|really|much|strongly|actually|personally))? "
    r"(?:prefer|hate|dislike)\b",
    r"^(?:please )?prefer \w|\b(?:we|you) should always\b",
    r"\bmy preference\b|\b(?:i|we)(?:'d| would) (?:rather|prefer)\b|\b(?:i|we) (?:always|never|only) use\b",
    rf"\b(?:make sure|ensure|be sure|want you) (?:to |that )?(?:you |we )?(?:always|never)\b"
    rf"|{_CLAUSE_START}avoid \w+ing\b",
    rf"\bwe {_NOT} (?:use|allow|commit|push|mock)\b",
    r"\b(?:our|the team'?s?) (?:convention|rule|policy|standard) is\b|\bas a rule\b",
    r"\bin this (?:repo|repository|project|codebase|team),? (?:we|always|never|use)\b",
    r"\bwe use \S+ (?:here|in this)\b",
    r"\b(?:whenever|every time|any time) you\b",
    # The same in Chinese, simplified and traditional.
    r"^(?:不[对對]|[错錯]了|不是的?|不)[，,！!。 ]+\w|^(?:不[对對]|[错錯]了)[。！!]?$",
    r"不是[这這](?:[样樣]|[个個]意思)",
    r"你(?:又|搞|弄|理解|写|寫|改|用)+[错錯]|你又?忘[了记記]|你不(?:[应應]?[该該]|能|可以)|我的意思是",
    r"我[没沒]有?(?:[让讓叫要]你|[说說]要)|我(?:是[说說指]|[说說指]的是|要的是|想要的是)|不是我(?:想?要|[说說])的",
    r"(?:搞|弄|写|寫|改|理解|放)反了|^反了|你(?:好像|可能|是不是)?(?:[误誤][会會解]|漏[了掉]|少了|[没沒]有?(?:按|照|理解|懂|改))",
    r"[这這](?:[样樣]|[么麼])(?:[写寫改做])?(?:是)?(?:不[对對行好]|太|[很有][怪问問])|你[^，,]{0,12}(?:怪怪的|改[坏壞]|弄[坏壞])",
    r"改回[去来來原]|(?:[还還]原|撤[销銷回]|回[退滚滾])(?:你|[刚剛])|太(?:[复複][杂雜]|[啰囉][嗦唆])了|[过過]度[设設][计計]",
    r"(?:你(?:[应應][该該]|可以|要)|[应應][该該]用|我要)[^。]{1,40}而不是"
    r"|不是[^，,]{1,20}[，,] ?而?是|不是[这這那][个個里裡边邊][，,。！!]",
    r"(?:(?<!要)不要|(?:^|[，,：: 请請你])(?:[别別]|不[许許准用]|不需要))"
    r"(?:[乱亂]|[随隨][便意]|擅自|自己|自作|[总總老]|一直"
    r"|每次|直接|[帮幫给給]我|[动動加写寫用放摆擺删刪改把]|添加|使用|修改|[创創新]建|生成)|非必要(?:不|[别別])",
    r"^[^，,]{0,10}(?<![对對])不[对對](?:[，,。！!啊吧]|$)|^(?:可是|但是?|不[过過])[这這那][样樣]|我是(?:想|要|[让讓叫]你)",
    r"(?:^|[，,：: 请請你])(?:以[后後]|今[后後]|往[后後]|下次|[从從](?:[现現]在|今天)(?:[开開]始"
    r"|起))[^，,]{0,20}?(?:[都请請别別要用先]|不|一律|[记記]得|必[须須]|[统統]一|注意)",
    r"(?:^|[，,：: 请請你要])(?:[记記]住|[记記]一下|牢[记記])|永[远遠](?:不要|[别別]|都?用)|一律",
    r"千[万萬](?:不要|[别別])|[严嚴]禁|[务務]必|(?:^|[，, 请請要])[记記]得(?:要|先|用|每)"
    r"|始[终終](?:使?用|保持)",
    r"用(?:[简簡繁][体體])?[中英]文(?:来|來|跟我|和我)?(?:回[答复覆]|交流|[沟溝]通)|^[请請]?[说說讲講]中文",
    r"(?:不要|[别別]|不[许許准])再|(?:不要|[别別])用.{1,30}[，,] ?(?:[要请請改]?用|改成)",
    r"(?<!不)用[^，,]{1,20}[，,] ?(?:不要|[别別]|不是|而不是)",
    r"我(?:个人|個人|更|比[较較]|不|一般)*(?:喜[欢歡]|偏好|[习習][惯慣]|[讨討][厌厭])",
    r"(?:我[们們]|[这這本][个個]?(?:[项項]目|[专專]案|[仓倉][库庫]))[^，,]{0,8}(?:[统統]一|只用|不用|都用"
    r"|[约約]定|[规規][范範定]是)|每次[^，,]{0,20}都(?:要|必[须須]|得)",
)
_REPROACH, _STATEMENT = (re.compile("|".join(patterns)) for patterns in (_REPROACHES, _STATEMENTS))
# Later in a prompt, a prohibition usually limits only the task that precedes it.
_OPENING_PROHIBITION = re.compile(
    rf"\s*(?:but )?(?:please )?{_NOT} (?!worry|know|see|forget|understand|.{{0,60}}\b(?:yet|for now)\b)\w"
)
_QUESTION = re.compile(r"(?:[?？]|[吗嗎呢]。?)$")


def has_correction_cue(prompt: str) -> bool:
    """Return whether `prompt`, without harness text, reads like a correction or a lasting preference."""
    text = _QUOTED_TEXT.sub("\n", prompt[: 4 * _MAX_SCANNED_CHARS])[:_MAX_SCANNED_CHARS]
    # "No. Use pnpm." is one correction.
    text = re.sub(r"^\s*(no|nope|wrong)[.!]+\s+", r"\1, ", text.lower().replace("’", "'"))
    text = _INFORMAL_WORD.sub(lambda word: _SPELLINGS[word[0]], text)
    sentences = (sentence.strip(" \t-*") for sentence in _SENTENCE.findall(text))
    return bool(_OPENING_PROHIBITION.match(text)) or any(
        _REPROACH.search(sentence) or (_STATEMENT.search(sentence) and not _QUESTION.search(sentence))
        for sentence in sentences
    )
