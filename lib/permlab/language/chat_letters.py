"""Reading the letter of an option out of an ordinary sentence. A reply that is in doubt gives no answer."""

import re
from collections.abc import Sequence

from permlab.language.prompts import LETTERS

_LETTER = re.compile(r"(?<![\w'’.-])[A-Z](?![\w'’]|[.-]\w)")
"""A capital that stands alone. That in "X-ray", "U.S." or "I'm" does not."""
_ONLY_A_LETTER = re.compile(r"\W*(?:(?:the )?(?:answer|option|response)(?: is)?\W+)?([a-z])\W*", re.IGNORECASE)
_LETTER_AND_TEXT = re.compile(r"\W*(?:(?:the )?(?:\w+ )?answer(?: is)?\W+)?([a-z])[.):]+ +(.+)", re.IGNORECASE)
_CLAUSE_END = re.compile(r"[;!?\n)]|\.(?!\w)|,|\b(?:but|because|since|so)\b")
_NEGATION = re.compile(
    r"\b(?:not|never|neither|nor|cannot|incorrect|wrong|unlikely|out|except)\b|n['’]t\b", re.IGNORECASE
)
_SUPPOSITION = re.compile(
    r"\b(?:if|whether|suppos\w+|assum\w+|thought(?! about| carefully)|initially|at first|tempt\w+"
    r"|(?:people|students|some|many|one|you)(?: (?!I\b)\w+){0,2} (?:think|believe|say|guess|choose|pick|expect))\b",
    re.IGNORECASE,
)
_RETRACTION = re.compile(r"\b(?:wait|actually|sorry|correction|on reflection|on second thoughts?)\b", re.IGNORECASE)
_VERB = r"(?:is|was|seems|looks|appears|fits|would|could|should|might|must)"
_ARTICLE = re.compile(rf"A +(?!(?:{_VERB}|and|or|because|since)\b)\w")
_PRONOUN = re.compile(r"I +(?!(?:is|and|or)\b)[a-z]")
_STATEMENT = re.compile(r"\banswer\W*(?:is|would be|must be|[:=])\W*(?:(?:option|choice|letter)\W+)?$", re.IGNORECASE)
_BEFORE_AN_ANSWER = re.compile(
    r"(?:^|[(\[:]|\b(?:is|be|it['’]s|option|choice|letter|answer|with|choose|pick|select|say|think|guess|probably))\W*$",
    re.IGNORECASE,
)
_AFTER_AN_ANSWER = re.compile(r"\)? is (?:the )?(?:better|best)\b")
_ANOTHER_LETTER = re.compile(r"\W*(?:,|/|&|,? *\b(?:and|or)\b) *(?:(?:maybe|perhaps|possibly|option) +)?\W?(?=[A-Z]\b)")


def without_thoughts(reply: str) -> str:
    """The reply without the thoughts that some reasoning models write before it. They may be cut off."""
    return reply.rpartition("</think>")[2].partition("<think>")[0].strip()


def chosen_position(reply: str, options: Sequence[object], is_cut_off: bool = False) -> int | None:
    """The position of the option whose letter a reply gives as its answer, or None.

    A statement such as "the answer is B" decides. Without one, the reply must name only one letter that it does not
    reject. The article "A", the pronoun "I" and the letter in "vitamin C" are no answers. Nor is a letter that is only
    supposed, or that stands before the text of another option. A reply that `is_cut_off` may have been about to reject
    its letter, so it must state the letter or begin with it.

    >>> [chosen_position(reply, "wxyz") for reply in ("A good answer is C.", "Answer: B", "Not A, but D", "A or B")]
    [2, 1, 3, None]
    """
    text = re.sub(r"\\(?:boxed|text)|[*_`${}]", "", reply).strip()
    if found := _ONLY_A_LETTER.fullmatch(text):
        letters = {found[1].upper()}
    elif (found := _LETTER_AND_TEXT.fullmatch(text)) and (quoted := _letters_of(found[2], options)):
        letters = {found[1].upper()} & quoted
    else:
        letters = _answers(_without_options(text, options), is_cut_off)
    position = LETTERS.index(letters.pop()) if len(letters) == 1 else len(options)
    return position if position < len(options) else None


def _letters_of(text: str, options: Sequence[object]) -> set[str]:
    """The letters of the options that have this text."""
    wanted = text.casefold().strip(" .")
    return {
        letter for letter, each in zip(LETTERS, options, strict=False) if str(each).casefold().strip(" .") == wanted
    }


def _without_options(text: str, options: Sequence[object]) -> str:
    """A reply may quote an option such as "A dog" or "Type B blood", whose capital is no answer."""
    for option in sorted(map(str, options), key=len, reverse=True):
        if len(option.strip(" .")) > 1 and _LETTER.search(option):
            text = re.sub(rf"(?<!\w){re.escape(option)}(?!\w)", "…", text)
    return text


def _answers(text: str, is_cut_off: bool) -> set[str]:
    """The letters that the text may mean as its answer."""
    stated, named, is_answered, stated_at = set(), set(), False, len(text)
    for letter in _LETTER.finditer(text):
        before = _CLAUSE_END.split(text[max(0, letter.start() - 200) : letter.start()])[-1]
        after = text[letter.end() : letter.end() + 200]
        is_statement = bool(_STATEMENT.search(text[max(0, letter.start() - 50) : letter.start()]))
        if _is_a_word(letter[0] + after) or _NEGATION.search(before):
            continue
        if _SUPPOSITION.search(before):
            named.add(letter[0])
        elif is_statement:
            stated.add(letter[0])
            stated_at = letter.end()
            if (other := _ANOTHER_LETTER.match(after)) and not _is_a_word(after[other.end() :]):
                stated.add(after[other.end()])
        elif not _NEGATION.search(_CLAUSE_END.split(after.lstrip(")"))[0]):
            named.add(letter[0])
            if _RETRACTION.search(text, stated_at, letter.start()):
                stated.add(letter[0])
            if not is_cut_off or letter.start() <= len("("):
                is_answered |= bool(_BEFORE_AN_ANSWER.search(before) or _AFTER_AN_ANSWER.match(after))
    return stated or (named if is_answered else set())


def _is_a_word(text: str) -> bool:
    return bool(_ARTICLE.match(text) or _PRONOUN.match(text))
