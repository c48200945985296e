"""Validation of settings, with the first error reported as one line."""

from typing import Any

from pydantic import BaseModel, ValidationError

from conspec_repro.errors import UserError, format_suggestion

BOUND_NAMES = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most", "exclusiveMaximum": "below"}
TYPE_NAMES = {"integer": "an integer", "number": "a number", "boolean": "true or false", "null": "null"}


def validate_settings[Model: BaseModel](model: type[Model], values: Any, prefix: str = "") -> Model:
    """Return `values` as `model`, or raise `UserError` for the first error. `prefix` is their parent key."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        details = error.errors()[0]
    if details["type"] == "value_error":
        raise UserError(f"{details.get('ctx', {})['error']}.")
    keys, field, sibling_keys = _locate_field(model.model_json_schema(), details["loc"])
    key = ".".join(filter(None, [prefix, *keys]))
    if details["type"] == "missing":
        raise UserError(f"{key} is missing.")
    if details["type"] == "extra_forbidden":
        raise UserError(f"{key}: there is no such setting.{format_suggestion(keys[-1], sibling_keys)}")
    value = "null" if details["input"] is None else details["input"]
    if allowed := _describe_allowed_values(field):
        suggestion = format_suggestion(str(value), map(str, field.get("enum", [])))
        raise UserError(f"{key}={value}: must be {allowed}.{suggestion}")
    raise UserError(f"{key}={value}: {details['msg']}." if key else f"{details['msg']}.")


def _locate_field(
    schema: dict[str, Any], location: tuple[int | str, ...]
) -> tuple[list[str], dict[str, Any], list[str]]:
    """Return the keys along an error's `location` in a JSON `schema`, the field's schema, and its sibling keys."""
    keys, field, sibling_keys = [], schema, []
    for segment in location:
        if "discriminator" in field:  # the segment is the tag of a union member, not a key
            field = {"$ref": field["discriminator"]["mapping"][segment]}
            continue
        field = field.get("anyOf", [field])[0]
        if "$ref" in field:
            field = schema["$defs"][field["$ref"].rpartition("/")[2]]
        keys.append(str(segment))
        sibling_keys = list(field.get("properties", {}))
        field = (
            field.get("properties", {}).get(segment) or field.get("items") or field.get("additionalProperties") or {}
        )
    return keys, field, sibling_keys


def _describe_allowed_values(field: dict[str, Any]) -> str:
    if "anyOf" in field:
        alternatives = [_describe_allowed_values(alternative) for alternative in field["anyOf"]]
        return ", or ".join(alternatives) if all(alternatives) else ""
    if "enum" in field:
        return "one of " + ", ".join(map(str, field["enum"]))
    bounds = " and ".join(
        f"{description} {field[bound]:,.10g}" for bound, description in BOUND_NAMES.items() if bound in field
    )
    return ", ".join(filter(None, [TYPE_NAMES.get(field.get("type", "")), bounds]))
