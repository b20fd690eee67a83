"""Generated expressions over the variables a, b and c, and values for them."""

from hypothesis import strategies as st

from fivegate.gates.cel.expressions import Scope
from fivegate.schemas.json_schema.shape import ANYTHING

SCOPE = Scope(dict.fromkeys("abc", ANYTHING))

PLAIN = [None, True, False, 0, 1, -1, 2, 2**53 - 1, 2**31, "", "x", "y", "é"]
SCALARS = [*PLAIN, 0.0, 1.0, 1.5, 2.0**53, 1e300, "2027-03-01T12:00:00Z", "2027-03-01T13:00:00+01:00"]
ATOMS = ["a", "b", "c", "a.x", "b.y", 'c["x"]', "null", "true", "1", "0", '"x"', "-1"]


def values(scalars):
    return st.recursive(
        st.sampled_from(scalars),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xy"), inner),
        max_leaves=5,
    )


VALUES = values(SCALARS)


def sources(forms, atoms=ATOMS):
    return st.recursive(
        st.sampled_from(atoms),
        lambda inner: st.builds(
            lambda form, *parts: "dyn(" + form.format(*(f"dyn({part})" for part in parts)) + ")",
            st.sampled_from(forms),
            inner,
            inner,
        ),
        max_leaves=5,
    )
