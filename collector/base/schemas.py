"""Check JSON against a user's schema. A reference to another file or to a URL is never followed."""

from collections.abc import Iterator
from typing import Any

from collector.base import limits
from collector.base.redact import excerpt

Schema = dict[str, Any]


def _validator(schema: Schema) -> Any:
    """The library is slow to load, and few probes need it. Without a registry it would fetch references."""
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    return validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (value[key] for key in ("$ref", "$dynamicRef") if isinstance(value.get(key), str))
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _references(inner)


def require_schema(schema: Schema) -> None:
    """Raise ValueError if replies could not be checked against it."""
    from jsonschema import SchemaError

    if not isinstance(schema.get("$schema", ""), str):
        raise ValueError("is not a JSON schema: '$schema' must be a URL")
    validator = _validator(schema)
    try:
        validator.check_schema(schema)
    except SchemaError as error:
        problem = excerpt(f"at {error.json_path}, {error.message}", limits.LABEL_CHARS)
        raise ValueError(f"is not a JSON schema: {problem}") from None
    for reference in _references(schema):
        try:
            validator.evolve(schema={"$ref": reference}).is_valid(None)
        except Exception:  # It may lead outside, in a circle, or to something that is no schema.
            shown = excerpt(reference, limits.LABEL_CHARS)
            raise ValueError(f"the reference '{shown}' leads to no schema within this one") from None


def broken_rule(schema: Schema, value: Any) -> str | None:
    """Return the place in the schema of a rule that the value breaks. It holds nothing of the value."""
    error = next(_validator(schema).iter_errors(value), None)
    return error and excerpt("/".join(map(str, error.absolute_schema_path)) or "false", limits.LABEL_CHARS)
