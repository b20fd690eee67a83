"""What a reader makes of a text, with no contract around it."""

from fivegate.gates.common.claims import Claims
from fivegate.gates.evidence.checks import ClaimCheck
from fivegate.gates.evidence.search import Sought
from fivegate.gates.evidence.text import Effort, Text
from fivegate.schemas.contracts.contract import ClaimTerms
from fivegate.schemas.json_schema.reader import SchemaReader

from support.projects import closed


def check_of(schema, locales=(), **terms):
    claims = Claims({"x": ClaimTerms.model_validate(terms)}, SchemaReader(closed(x=schema)).shape())
    return ClaimCheck(claims.fields[0], locales.split() if isinstance(locales, str) else locales)


def passage(check, value, text, written_on=None):
    """The first stretch of the text that bears the value out, or None."""
    (part,) = check.parts(value)
    found = Sought((), check, [part], {"s": Text(text, Effort(), written_on)}).anywhere(part)
    return found and text[found.start : found.end]


def read(check, sample, text, written_on=None):
    """Each value that the text states, in order. `sample` is any value of the claim."""
    reader = check.parts(sample)[0].reader
    mentions = reader.mentions(Text(text, Effort(), written_on))
    return [reader.show(*each.readings) for each in mentions if len(each.readings) == 1]
