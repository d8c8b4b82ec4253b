"""Numbers that are written with a currency, a per cent sign or a unit."""

import re
from collections import Counter
from collections.abc import Sequence

from permlab._core import decimal_readings

_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺]|USD|EUR|GBP|CHF|JPY|CNY"
_WORD = r"[^\W\d_]{1,8}"
_QUANTITY = re.compile(
    rf"(?P<sign>[-−+]?) ?(?P<before>{_CURRENCY})? ?(?P<number>[-−+]?[\d.,](?:[\d.,'’ ]*\d)?(?:[eE][-+]?\d+)?)"
    rf" ?(?P<after>%|°[CF]?|{_CURRENCY}|{_WORD}(?:/{_WORD})?)?"
)
_SYMBOL = re.compile(rf"%|{_CURRENCY}")
_MEASURED = re.compile(r"\d[ .,]")
_FEW = 10


def split_unit(text: str) -> tuple[str, str] | None:
    """The number and the unit, which may be empty. Accountants write a negative amount in brackets.

    >>> split_unit("-$1,200.50"), split_unit("($3)"), split_unit("2,5 kg"), split_unit("P7")
    (('-1,200.50', '$'), ('-3', '$'), ('2,5', 'kg'), None)
    """
    in_brackets = text.startswith("(") and text.endswith(")")
    match = _QUANTITY.fullmatch(text[1:-1] if in_brackets else text)
    if match is None or (in_brackets and not _SYMBOL.search(text)):
        return None
    number = ("-" if in_brackets else match["sign"]) + match["number"]
    return (number, (match["before"] or "") + (match["after"] or "")) if decimal_readings(number) else None


def common_unit(texts: Sequence[str]) -> str:
    """The unit of a column with these different texts. It is empty for plain numbers and for names.

    Names can look like quantities, as the seats 1A and 2B do. Several units therefore count as a mistake among
    quantities only if one is a symbol, or if many values are written as measurements are.

    >>> common_unit(["$5", "$7.50"]), common_unit(["1A", "2B", "3A"])
    ('$', '')
    """
    units = Counter(parts[1] for parts in map(split_unit, texts) if parts)
    if 2 * units.total() <= len(texts):
        return ""
    if "0" in texts:  # Zero needs no unit.
        units -= Counter([""])
    unit = max(units, key=units.__getitem__, default="")
    are_measured = len(texts) > _FEW and all(_MEASURED.search(text) for text in texts[:_FEW] if text != "0")
    return unit if len(units) == 1 or _SYMBOL.search(unit) or are_measured else ""
