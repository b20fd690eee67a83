"""Random schemas and values from one small vocabulary, so that they often meet."""

import copy

import jsonschema_rs

NAMES = ["a", "b", "c"]
SCALARS = [None, True, False, 0, 1, 2, 3, 6, -1, 1.5, "", "a", "b", "ab", "abc", "2026-01-31"]
TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"]
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def validator(schema):
    return jsonschema_rs.validator_for(schema, validate_formats=True)


def random_value(rng, depth=2):
    roll = rng.random() if depth else 1
    if roll < 0.4:
        return {name: random_value(rng, depth - 1) for name in rng.sample(NAMES, rng.randint(0, 3))}
    if roll < 0.55:
        return [random_value(rng, depth - 1) for _ in range(rng.randint(0, 3))]
    return rng.choice(SCALARS)


def _keywords(rng, depth, refs):
    """For each type, how to make each of its keywords. A reference only ever stands below a container."""

    def inner():
        return random_node(rng, depth - 1, refs or ["#", "#/$defs/d"])

    def beside():
        return random_node(rng, depth - 1, refs)

    def small():
        return rng.randint(0, 3)

    def some():
        return rng.sample(NAMES, rng.randint(1, 2))

    number = dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], small)
    number["multipleOf"] = lambda: rng.choice([2, 3, 6, 0.5])
    return {
        "number": number,
        "integer": number,
        "boolean": {},
        "null": {},
        "string": {
            "minLength": small,
            "maxLength": small,
            "pattern": lambda: rng.choice(["^a", "b$", "^(?!ab)"]),
            "format": lambda: "date",
        },
        "array": {
            "items": inner,
            "prefixItems": lambda: [inner() for _ in some()],
            "minItems": small,
            "maxItems": small,
            "uniqueItems": lambda: rng.random() < 0.7,
            "contains": inner,
            "maxContains": small,
            "unevaluatedItems": lambda: False,
        },
        "object": {
            "properties": lambda: {name: inner() for name in some()},
            "required": some,
            "additionalProperties": lambda: rng.random() < 0.3 and inner(),
            "patternProperties": lambda: {rng.choice(["^a", "[bc]"]): inner()},
            "maxProperties": small,
            "minProperties": small,
            "dependentRequired": lambda: {"a": some()},
            "dependentSchemas": lambda: {"b": beside()},
            "unevaluatedProperties": lambda: False,
        },
        "any": {
            "type": lambda: rng.sample(TYPES, rng.randint(1, 3)),
            "enum": lambda: [each for each in SCALARS if rng.random() < 0.3] or [1],
            "const": lambda: rng.choice(SCALARS),
            **dict.fromkeys(["anyOf", "oneOf", "allOf"], lambda: [beside() for _ in some()]),
            **dict.fromkeys(["not", "if", "then", "else"], beside),
            **({"$ref": lambda: rng.choice(refs)} if refs else {}),
        },
    }


def random_node(rng, depth, refs):
    if rng.random() < 0.05:
        return rng.random() < 0.7
    if refs and rng.random() < 0.12:
        return {"$ref": rng.choice(refs)}
    makers = _keywords(rng, depth, refs)
    if depth > 0 and rng.random() < 0.15:
        union = rng.choice(["anyOf", "anyOf", "oneOf"])
        return {union: makers["any"][union]()}
    kind = rng.choice([*TYPES, *["object"] * 5, "array"] if depth > 0 else TYPES[2:])
    node = {"type": kind} if rng.random() < 0.9 else {}
    for keyword, make in makers[kind].items():
        usual = keyword in ("properties", "items", "additionalProperties")
        if rng.random() < (0.85 if usual else 0.15):
            node[keyword] = make()
    if depth > 0 and rng.random() < 0.25:
        keyword = rng.choice(list(makers["any"]))
        node[keyword] = makers["any"][keyword]()
    return node


def random_schema(rng):
    root = random_node(rng, 2, [])
    schema = (root if isinstance(root, dict) else {}) | {"$defs": {"d": random_node(rng, 1, [])}}
    return schema | {"$schema": DRAFT_7} if rng.random() < 0.15 else schema


def mutated(rng, schema):
    """A copy with one keyword added, changed or removed."""
    schema = copy.deepcopy(schema)
    node = rng.choice(list(_nodes(schema)))
    makers = _keywords(rng, 1, [])
    kind = node.get("type") if node.get("type") in TYPES else rng.choice(TYPES)
    own = makers[kind] | makers["any"]
    present = [keyword for keyword in node if keyword in own]
    roll = rng.random()
    if present and roll < 0.3:
        del node[rng.choice(present)]
    elif "properties" in node and roll < 0.45:
        node["properties"][rng.choice(NAMES)] = random_node(rng, 0, [])
    else:
        keyword = rng.choice(present if present and roll < 0.7 else list(own))
        node[keyword] = own[keyword]()
    return schema


def _nodes(node):
    if isinstance(node, list):
        for each in node:
            yield from _nodes(each)
    elif isinstance(node, dict):
        yield node
        for keyword, child in node.items():
            by_name = keyword in ("properties", "patternProperties", "$defs", "dependentSchemas")
            if keyword != "dependentRequired":
                yield from _nodes(list(child.values()) if by_name else child)


def written_for(rng, node, root, depth=5):
    """A value that often fits a schema. Only a validator can say whether it does."""
    if not isinstance(node, dict) or not depth:
        return random_value(rng, 1)
    if "$ref" in node:
        target = root if node["$ref"] == "#" else root["$defs"][node["$ref"].rpartition("/")[2]]
        return written_for(rng, target, root, depth - 1)
    if "type" not in node and (branches := node.get("anyOf") or node.get("oneOf")):
        return written_for(rng, rng.choice(branches), root, depth)
    if "enum" in node:
        return rng.choice(node["enum"])
    if node.get("type") == "object":
        fields = node.get("properties", {})
        names = [
            name
            for name in {**dict.fromkeys(NAMES), **fields}
            if rng.random() < (0.6 if name in fields else 0.1)
        ]
        rest = node.get("additionalProperties")
        names += node.get("required", [])
        return {name: written_for(rng, fields.get(name, rest), root, depth - 1) for name in names}
    if node.get("type") == "array":
        items = [*node.get("prefixItems", []), *[node.get("items")] * 3][: rng.randint(0, 3)]
        return [written_for(rng, item, root, depth - 1) for item in items]
    python = {
        "string": (str,),
        "integer": (int,),
        "number": (int, float),
        "boolean": (bool,),
        "null": (type(None),),
    }
    wanted = python.get(str(node.get("type")))
    return rng.choice([each for each in SCALARS if wanted is None or type(each) in wanted])
