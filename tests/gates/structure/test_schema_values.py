"""A schema given in Python is checked as it is, and not as JSON would spell it."""

from datetime import date

import pytest

from fivegate import Project
from fivegate.schemas.mistakes import Mistake


@pytest.mark.parametrize(
    ("keyword", "given", "spelt", "kind"),
    [("required", ("a",), ["a"], "array"), ("title", date(2020, 1, 1), "2020-01-01", "string")],
)
def test_it_is_refused_though_its_spelling_has_passed(keyword, given, spelt, kind):
    Project.for_schema({keyword: spelt})
    with pytest.raises(Mistake, match=f"schema.{keyword}: .* is not of type '{kind}'"):
        Project.for_schema({keyword: given})
