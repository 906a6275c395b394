"""Conversion of a table of settings to a struct, with errors that name the key and the fix."""

import difflib
import re
import tomllib
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import inspect


class ConfigError(Exception):
    """A setting is invalid. The message names its key and the fix."""


def convert_table[Struct: msgspec.Struct](
    table: Any, struct: type[Struct], prefix: str = "", strict: bool = True
) -> Struct:
    """`prefix` is prepended to the key in an error. Unless `strict`, strings convert to numbers and booleans."""
    try:
        return msgspec.convert(table, struct, strict=strict)
    except msgspec.ValidationError as error:
        message, _, location = str(error).partition(" - at `$.")
        path = location.rstrip("`").split(".") if location else []
        raise ConfigError(prefix + _explain_error(message, path, struct)) from None


def parse_setting[Value](key: str, parse: Callable[..., Value], *arguments: Any) -> Value:
    """Return `parse(*arguments)`. A ValueError becomes a ConfigError that names `key`."""
    try:
        return parse(*arguments)
    except ValueError as error:
        raise ConfigError(f"{key}: {error}") from None


def parse_toml_value(text: str) -> Any:
    """Parse `text` as a TOML value, or return it unchanged as an unquoted string."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _explain_error(message: str, path: list[str], struct: type) -> str:
    expected: Any = inspect.type_info(struct)
    for key in path:
        expected = _get_field_types(expected).get(key.partition("[")[0])
    key_prefix = "".join(f"{key}." for key in path)
    if match := re.fullmatch(r"Object contains unknown field `(.*)`", message, re.DOTALL):
        known_keys = list(_get_field_types(expected))
        suggestions = difflib.get_close_matches(match[1], known_keys, n=1)
        fix = f"did you mean {suggestions[0]}?" if suggestions else f"the keys are {', '.join(known_keys)}"
        return f"{key_prefix}{match[1]}: unknown key; {fix}"
    if match := re.fullmatch(r"Object missing required field `(.*)`", message):
        return f"{key_prefix}{match[1]}: missing; give {_describe_type(_get_field_types(expected)[match[1]])}"
    if re.match(r"\w+: ", message):  # the struct's own checks name their key
        return key_prefix + message
    return f"{key_prefix.rstrip('.')}: {message[0].lower()}{message[1:]}; give {_describe_type(expected)}".lstrip(": ")


def _get_field_types(info: Any) -> dict[str, Any]:
    options = info.types if isinstance(info, inspect.UnionType) else [info]
    return {field.name: field.type for option in options for field in getattr(option, "fields", ())}


def _describe_type(info: Any) -> str:
    match info:
        case inspect.LiteralType(values=values):
            return "one of " + ", ".join(f'"{value}"' for value in values)
        case inspect.UnionType(types=types):
            return " or ".join(_describe_type(member) for member in types if not isinstance(member, inspect.NoneType))
        case inspect.VarTupleType(item_type=item):
            return f"a list in square brackets, each {_describe_type(item)}"
    scalar_descriptions: dict[type, str] = {
        inspect.StrType: "text in quotes",
        inspect.IntType: "a whole number",
        inspect.FloatType: "a number",
        inspect.BoolType: "true or false",
    }
    return scalar_descriptions.get(type(info), "a table")
