import pytest

from fivegate.gates.evidence.passages import Passages


@pytest.mark.parametrize(
    ("text", "passage", "whole", "marked"),
    [
        ("the  seal\n leaks badly", "seal leaks", False, "seal\n leaks"),
        ("پمپ P-۱۰۱ نشت دارد", "P-101", True, "P-۱۰۱"),
        ("cafe\u0301 pump, left", "pump", True, "pump"),
        ("P-1010", "P-101", True, None),
        ("anything", "", False, None),
    ],
)
def test_a_passage_is_marked_as_it_was_written(text, passage, whole, marked):
    span = Passages(text).find(passage, whole=whole)
    assert (span and text[slice(*span)]) == marked
