"""JSON Schema validation: formats asserted in every dialect, and no network."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import lru_cache, partial
from importlib.metadata import version
from itertools import islice

import jsonschema
import jsonschema_rs
import orjson

from fivegate.gates.structure.patterns import MeteredSchema, TooSlow
from fivegate.gates.structure.recursion import branching, is_explicable
from fivegate.schemas.json_schema.reader import SchemaReader
from fivegate.schemas.mistakes import Mistake
from fivegate.schemas.records.outcome import MAX_REASONS, Reason
from fivegate.schemas.values import MAX_SAFE_INTEGER, Json, JsonObject, pointer

STANDARD_FORMATS = frozenset(
    "date date-time duration email hostname idn-email idn-hostname ipv4 ipv6 iri iri-reference "  # noqa: SIM905
    "json-pointer regex relative-json-pointer time uri uri-reference uri-template uuid".split()
)

_NEWEST = jsonschema.Draft202012Validator
_DIALECTS = {
    jsonschema.Draft4Validator: "draft-04",
    jsonschema.Draft6Validator: "draft-06",
    jsonschema.Draft7Validator: "draft-07",
    jsonschema.Draft201909Validator: "2019-09",
    _NEWEST: "2020-12",
}
# The library builds every error before it gives the first, so a large payload gets only one.
_ALL_ERRORS_BELOW_BYTES = 32_768
# Even that one holds every error of every branch, if it is a union's.
_UNION_ERRORS_BELOW_VALUES = 10_000
_UNEXPLAINED = Reason(
    "schema_violation", "", "does not fit the schema, and is too large or deep to say where"
)
_TOO_SLOW = Reason("limit_exceeded", "", "too costly for a pattern with lookaround or a backreference")
_LIBRARY = f"jsonschema-rs {version('jsonschema-rs')}"


class Validator:
    def __init__(self, schema: Json) -> None:
        dialect = _checked_dialect(schema)
        try:
            self._validator, self._metered = _compiled(schema)
        except jsonschema_rs.ValidationError as error:
            raise Mistake(_schema_complaint(error), *error.instance_path) from None
        reader = SchemaReader(schema)
        self._has_unions = any(node.keys() & {"anyOf", "oneOf"} for node in reader.subschemas())
        self._branching = branching(reader)
        self.settings: JsonObject = {"name": _LIBRARY, "dialect": dialect, "formats": "asserted"}

    def violations(self, payload: Json) -> list[Reason]:
        if self._metered is None and self._validator.is_valid(payload):
            return []
        return self._within_allowance(self._violations, payload)

    def unsafe_integers(self, payload: Json) -> list[Reason]:
        """A valid payload may hold 6.02e23 as a number, but not where only an integer will do."""
        return self._within_allowance(self._unsafe_integers, payload)

    def _within_allowance(self, check: Callable[[Json], list[Reason]], payload: Json) -> list[Reason]:
        if self._metered is None:
            return check(payload)
        try:
            with self._metered.allowance(payload):
                return check(payload)
        except TooSlow:
            return [_TOO_SLOW]

    def _violations(self, payload: Json) -> list[Reason]:
        if self._validator.is_valid(payload):
            return []
        causes = (cause for error in self._errors(payload) for cause in _causes(error))
        return [_reason(cause) for cause in islice(causes, MAX_REASONS)] or [_UNEXPLAINED]

    def _unsafe_integers(self, payload: Json) -> list[Reason]:
        nudged = _nudged(payload)
        if nudged == payload or self._validator.is_valid(nudged):
            return []
        path = next((pointer(error.instance_path) for error in self._errors(nudged)), "")
        return [Reason("number_out_of_range", path, "an integer past ±(2^53 − 1) is not read alike by all")]

    def _errors(self, payload: Json) -> Iterator[jsonschema_rs.ValidationError]:
        if self._branching > 1 and not is_explicable(payload, self._branching):
            return
        data = orjson.dumps(payload, default=str)
        if len(data) < _ALL_ERRORS_BELOW_BYTES:
            yield from self._validator.iter_errors(payload)
        elif not self._has_unions or data.count(b",") < _UNION_ERRORS_BELOW_VALUES:
            try:
                self._validator.validate(payload)
            except jsonschema_rs.ValidationError as error:
                yield error


def _compiled(schema: Json) -> tuple[jsonschema_rs.Validator, MeteredSchema | None]:
    # Older dialects skip the formats that came after them, even in a schema that another one embeds.
    has_older = b"json-schema.org/draft-0" in orjson.dumps(schema)
    backported = {
        name: jsonschema_rs.validator_for({"format": name}, validate_formats=True).is_valid
        for name in (STANDARD_FORMATS if has_older else ())
    }
    build = partial(jsonschema_rs.validator_for, validate_formats=True, formats=backported, offline=True)
    try:
        return build(schema, pattern_options=jsonschema_rs.RegexOptions()), None
    except jsonschema_rs.ValidationError:
        # Lookaround and backreferences need the engine that backtracks. Mistakes are reported as written.
        build(schema)
        metered = MeteredSchema(schema)
        return build(metered.schema, keywords=metered.keywords), metered


def _checked_dialect(schema: Json) -> str:
    """A second implementation checks the schema itself."""
    if not isinstance(schema, dict | bool):
        raise Mistake("must be a JSON Schema")
    try:
        text = orjson.dumps(schema)
    except TypeError as misfit:
        raise Mistake(f"must be plain JSON ({misfit})") from None
    # A tuple or a date comes back from JSON as something else, which might pass.
    return _dialect_of_json(text) if orjson.loads(text) == schema else _dialect_of(schema)


@lru_cache(maxsize=256)
def _dialect_of_json(text: bytes) -> str:
    """The check is slow, and a table's schema comes again whenever its file changes."""
    return _dialect_of(orjson.loads(text))


def _dialect_of(schema: Json) -> str:
    checker = _NEWEST
    if isinstance(schema, dict) and "$schema" in schema:
        checker = jsonschema.validators.validator_for({"$schema": str(schema["$schema"])}, default=None)  # type: ignore[arg-type, assignment]
    if checker not in _DIALECTS:
        known = ", ".join(each.META_SCHEMA["$schema"] for each in _DIALECTS)
        raise Mistake(f"must be one of {known}", "$schema")
    # With no format checker, since that would read patterns as Python's and not as ECMA-262's.
    if error := jsonschema.exceptions.best_match(checker(checker.META_SCHEMA).iter_errors(schema)):
        while error.context:
            error = error.context[0]
        raise Mistake(error.message, *error.absolute_path)
    return _DIALECTS[checker]


def _schema_complaint(error: jsonschema_rs.ValidationError) -> str:
    if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Referencing):
        return f"a $ref must point inside this schema, since nothing is fetched ({error.message})"
    if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Format) and error.kind.format == "regex":
        return f"{error.instance} is not an ECMA-262 pattern, as read with the u flag"
    return error.message


def _causes(error: jsonschema_rs.ValidationError) -> Iterator[jsonschema_rs.ValidationError]:
    """Where only one branch of a union has the value's type and tag, its complaints say more."""
    kinds = jsonschema_rs.ValidationErrorKind
    if isinstance(error.kind, kinds.AnyOf | kinds.OneOfNotValid):
        fitting = [
            branch
            for branch in error.kind.context
            if not any(
                each.kind.name == "type" and each.instance_path == error.instance_path for each in branch
            )
        ]
        if len(fitting) > 1:
            fitting = [branch for branch in fitting if not any(_is_of_tag(each, error) for each in branch)]
        if len(fitting) == 1:
            yield from (cause for each in fitting[0] for cause in _causes(each))
            return
    yield error


def _is_of_tag(error: jsonschema_rs.ValidationError, union: jsonschema_rs.ValidationError) -> bool:
    """A tag is a field with one possible value."""
    kinds, kind = jsonschema_rs.ValidationErrorKind, error.kind
    is_lone = isinstance(kind, kinds.Enum) and isinstance(kind.options, list) and len(kind.options) == 1
    is_field = len(error.instance_path) == len(union.instance_path) + 1
    return is_field and (is_lone or isinstance(kind, kinds.Constant))


def _reason(error: jsonschema_rs.ValidationError) -> Reason:
    place = error.instance_path
    if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.AdditionalProperties):
        names = ", ".join(f"'{name}'" for name in error.kind.unexpected[:MAX_REASONS])
        place = [*place, error.kind.unexpected[0]]
        return Reason("schema_violation", pointer(place), f"the schema has no field {names}")
    return Reason("schema_violation", pointer(place), error.message)


def _nudged(value: Json) -> Json:
    """The same value, with each huge float moved half a unit towards zero, so that it is no integer."""
    if isinstance(value, dict):
        return {key: _nudged(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_nudged(item) for item in value]
    if isinstance(value, float) and abs(value) > MAX_SAFE_INTEGER:
        whole = int(Decimal(repr(value)))
        return Decimal(f"{whole - 1 if whole > 0 else whole + 1}.5")
    return value
