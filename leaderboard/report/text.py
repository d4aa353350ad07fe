"""Users' text, so that it stays text in LaTeX, in figures and in spreadsheets."""

import re
import unicodedata

from anyascii import anyascii
from pylatexenc.latexencode import UnicodeToLatexEncoder

# pylatexenc has a command for each of these, and it needs no package.
TYPESET = frozenset(
    {*map(chr, range(0xA1, 0x17F)), *map(chr, range(0x391, 0x3CA))}
    - set("\u00ab\u00bb\u00d0\u00de\u00f0\u00fe\u0104\u0105\u0110\u0111\u0118\u0119\u012e\u012f")
    - set("\u0149\u014a\u014b\u0172\u0173\u03a2")
    | set("\u2013\u2014\u2018\u2019\u201c\u201d\u2020\u2026\u2032\u20ac\u2122\u2190\u2191\u2192")
    | set("\u2193\u2194\u2202\u2207\u2212\u221a\u221e\u2248\u2260\u2264\u2265\u2295\u2297")
)
_ENCODER = UnicodeToLatexEncoder(replacement_latex_protection="braces-all")
# pylatexenc leaves these as they are, but they would print wrongly, or be read as options.
_SPECIAL = {"|": r"\textbar{}", "`": "{}`{}", "[": "{[}", "]": "{]}", "*": "{*}"}


def typesettable(text: str) -> str:
    """What plain LaTeX has no glyph for is spelt in Latin letters, so the file always compiles."""
    letters = (c if c in TYPESET else anyascii(c) for c in unicodedata.normalize("NFC", text))
    return "".join(c if c.isprintable() else " " for c in "".join(letters))


def latex(text: str) -> str:
    return "".join(_SPECIAL.get(c) or _ENCODER.unicode_to_latex(c) for c in typesettable(text))


def spreadsheet_cell(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula; some split cells at semicolons."""
    return re.sub(r"(^|;)(?=\s*[=+\-@])", r"\1'", text)
