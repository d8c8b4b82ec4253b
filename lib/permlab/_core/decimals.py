"""The one parser of decimal numbers, for what people type and for the cells of their files."""

import re
import unicodedata

MARKS = {"point": (".", ","), "comma": (",", ".")}
"""Each decimal mark, with the mark that then stands between thousands."""
_FORMS = {
    name: re.compile(rf"[-+]?(?=[{mark}]?\d)(?:[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:e[-+]?\d+)?")
    for name, (mark, group) in MARKS.items()
}


def decimal_readings(text: str) -> dict[str, float]:
    """The number that a text spells under each decimal mark that fits it.

    >>> decimal_readings("1,234"), decimal_readings("−1 234,5"), decimal_readings("red")
    ({'point': 1234.0, 'comma': 1.234}, {'comma': -1234.5}, {})
    """
    text = unicodedata.normalize("NFKC", text).lower().replace("−", "-")
    text = re.sub(r"(?<=\d)[ '’](?=\d{3}\b)", "", text)
    return {
        name: float(text.replace(group, "").replace(mark, "."))
        for name, (mark, group) in MARKS.items()
        if _FORMS[name].fullmatch(text)
    }
