"""One of the user's statements, whose `:names` become bound parameters."""

import re

import orjson

from fivegate.reconcile.adapters.interface import Call
from fivegate.reconcile.adapters.placeholders import Placeholder
from fivegate.schemas.mistakes import Mistake

READING = ("SELECT", "WITH")
# None of these can end the transaction, on whose rollback every proof rests.
CHANGING = ("INSERT", "UPDATE", "DELETE", "MERGE", "CALL", *READING)

_PIECE = re.compile(
    r"""(?P<blank> --[^\n]* | /\*.*?\*/ | \s+ ) | (?P<end> ; ) | :(?P<name> [^\W\d]\w* (?:\.\w+)* )
      | :: | [Ee]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*" | (?P<tag>\$\w*\$).*?(?P=tag) | \w+ | .""",
    re.VERBOSE | re.DOTALL,
)


class SqlStatement:
    def __init__(self, text: str, verbs: tuple[str, ...], marker: str) -> None:
        """`marker` is the driver's sign for a parameter."""
        self._placeholders: list[Placeholder] = []
        pieces: list[str] = []
        has_ended = False
        for piece in _PIECE.finditer(text):
            if piece["blank"] or piece["end"]:
                pieces += " " if pieces else ""
                has_ended = has_ended or bool(piece["end"])
            elif has_ended:
                raise Mistake("must be one statement")
            elif piece["name"]:
                self._placeholders.append(Placeholder(piece["name"]))
                pieces.append(marker)
            else:
                pieces.append(piece[0].replace("%", "%%") if "%" in marker else piece[0])
        if not pieces or pieces[0].upper() not in verbs:
            raise Mistake(f"must begin with one of {', '.join(verbs)}")
        self.sql = "".join(pieces)
        words = {piece.upper() for piece in pieces}
        # It changes no row that exists, so it cannot overwrite another command's key.
        self.only_adds = not words & {"UPDATE", "DELETE", "MERGE"} and "OR REPLACE" not in " ".join(
            self.sql.upper().split()
        )
        self.names = {placeholder.root for placeholder in self._placeholders}

    def parameters(self, call: Call) -> tuple[object, ...]:
        values = (placeholder(call) for placeholder in self._placeholders)
        return tuple(orjson.dumps(it).decode() if isinstance(it, dict | list) else it for it in values)
