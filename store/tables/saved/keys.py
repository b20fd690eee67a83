"""Keys that were damaged on their way into a file. No lookup finds one, so a block list would let it by."""

import re
import unicodedata

import regex

from fivegate.store.tables.columns import Misfit

_MANGLED = re.compile(
    r"""(?P<exponent> -?\d([.,]\d+)?[eE][+-]\d+ )
      | (?P<fraction> \d{5,}[.,]00? | [1-9]\d{0,2}(,\d{3}){2,} )
      | (?P<formula> =".*" | \#(N/A|REF!|VALUE!|NAME\?|NUM!|DIV/0!|\#{2,}) )""",
    re.VERBOSE | re.ASCII,
)
_CAUSES = {
    "exponent": "has an exponent, where a spreadsheet has dropped digits",
    "fraction": "was saved as a number, with separators",
    "formula": "holds a spreadsheet's formula or error",
}
_INVISIBLE = regex.compile(
    r"""(?xV1) ^\s | \s$ | [[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}]--[\ \t\n]]
        # Persian, Indic scripts, Japanese and emoji are spelt with these.
        (?<! \P{ASCII} (?: [\u200c\u200d\u3000](?=\P{ASCII}) | \p{Variation_Selector} ) )"""
)


def check_key(column: str, cell: str) -> None:
    if not cell:
        raise Misfit(f"column '{column}' is empty, but it identifies the row")
    if mangled := _MANGLED.fullmatch(cell):
        cause = _CAUSES[mangled.lastgroup or ""]
        raise Misfit(f"column '{column}' identifies the row, but {cause}; export the column as text")
    is_plain = cell.isascii() and cell.isprintable() and cell[0] != " " != cell[-1]
    if not is_plain and (mark := _INVISIBLE.search(cell)):
        name = unicodedata.name(mark[0], "NUL" if mark[0] == "\0" else "a control character").lower()
        raise Misfit(
            f"column '{column}' identifies the row, but holds the invisible U+{ord(mark[0]):04X} ({name}); "
            "type the cell again"
        )
