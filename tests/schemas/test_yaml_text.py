import pytest

from fivegate.schemas.yaml_text import YamlError, parse_yaml


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *((text, text) for text in ("NO", "010", "12:30", "2026-01-01", "1.0.0")),
        ("'5'", "5"),
        ("5", 5),
        ("1.5", 1.5),
        ("True", True),
        ("~", None),
        (r'"\ud83d\ude00"', "😀"),
    ],
)
def test_a_value_means_what_it_says(text, value):
    assert parse_yaml(f"a: {text}").value == {"a": value}


def test_a_merged_mapping_yields_to_own_keys():
    assert parse_yaml("a: &a {x: 1, y: 1}\nb: {y: 2, <<: *a}").value["b"] == {"x": 1, "y": 2}


@pytest.mark.parametrize(
    ("text", "line", "complaint"),
    [
        ("a: 1\na: 2", 2, "appears twice"),
        ("a: 1\nb: !has(x)", 2, "in quotes"),
        ("a:\n\tb: 1", 2, "line 2 has a tab"),
        ("a:\xa01\nb: 2", 2, "line 1 has a tab or a no-break space"),
        ("a: 1\nb: \x1b", 2, "control character"),
        ('a: 1\nb: "\\ud800"', 2, "surrogate"),
        ("a: &a [*a]", 1, "too deep"),
        pytest.param("- " * 3000, 1, "too deep", id="deep"),
    ],
)
def test_a_mistake_has_its_line(text, line, complaint):
    with pytest.raises(YamlError, match=complaint) as raised:
        parse_yaml(text)
    assert raised.value.line == line
