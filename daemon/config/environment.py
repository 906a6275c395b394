"""Environment variables that override the config: TICKCAST_KAFKA_GROUP sets `group` under [kafka]."""

import difflib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from msgspec import inspect

from tickcast.connectors.kafka.settings import Secret

from .validation import ConfigError, parse_toml_value

_PREFIX = "TICKCAST"
# The dashboard's token, and what Kubernetes sets for each service whose name starts with "tickcast".
_NON_SETTING_PATTERN = re.compile(r"TICKCAST_TOKEN|.*_(SERVICE_HOST|SERVICE_PORT\w*|PORT|PORT_\d+_(TCP|UDP|SCTP)\w*)")
_MIN_SIMILARITY = 0.8  # to a setting's variable, from which an unknown variable is reported as a typo


class _Key(NamedTuple):
    path: tuple[str, ...]
    types: tuple[Any, ...]  # the msgspec types that the key accepts


@contextmanager
def apply_overrides(table: dict[str, Any], document_type: type, stream_type: type) -> Iterator[dict[str, Any]]:
    """Write the variables into `table`. A ConfigError in the block is extended with the variable that set its key."""
    keys = [key for key in _iterate_keys(inspect.type_info(document_type), ()) if key.path != ("streams",)]
    for name in table["streams"] if isinstance(table.get("streams"), dict) else ():
        keys += _iterate_keys(inspect.type_info(stream_type), ("streams", name))
    secret_variables = set(_find_secret_variables(table))
    applied = {}
    for variable, text in sorted(os.environ.items()):
        is_setting = (
            variable.startswith(f"{_PREFIX}_")
            and not _NON_SETTING_PATTERN.fullmatch(variable)
            and variable not in secret_variables
        )
        if is_setting and text and (key := _find_key(variable, keys)):
            _set_value(table, key.path, _parse_value(variable, text, key.types))
            applied[".".join(key.path)] = variable
    try:
        yield table
    except ConfigError as error:
        for path, variable in applied.items():
            if re.match(rf"{re.escape(path)}[:.\[]", str(error)):
                raise ConfigError(f"{error} (set by {variable})") from None
        raise


def _iterate_keys(info: Any, path: tuple[str, ...]) -> Iterator[_Key]:
    types = _get_union_members(info)
    if path:
        yield _Key(path, types)
    for member in types:
        if isinstance(member, inspect.StructType) and member.cls is not Secret:
            for field in member.fields:
                yield from _iterate_keys(field.type, (*path, field.encode_name))


def _get_union_members(info: Any) -> tuple[Any, ...]:
    return info.types if isinstance(info, inspect.UnionType) else (info,)


def _format_variable_name(key: _Key) -> str:
    return re.sub(r"[^A-Z0-9]", "_", "_".join((_PREFIX, *key.path)).upper())


def _find_key(variable: str, keys: list[_Key]) -> _Key | None:
    """Return the key that `variable` sets, or None if `variable` resembles no setting."""
    matches = [key for key in keys if _format_variable_name(key) == variable] or [
        _Key(
            (*key.path, variable.removeprefix(f"{_format_variable_name(key)}_").lower()),
            _get_union_members(member.value_type),
        )
        for key in keys
        for member in key.types
        if isinstance(member, inspect.DictType) and variable.startswith(f"{_format_variable_name(key)}_")
    ]
    if len(matches) > 1:
        raise ConfigError(f"{variable}: it could set {' or '.join('.'.join(key.path) for key in matches)}; rename one")
    if matches:
        return matches[0]
    names = {_format_variable_name(key).removeprefix(_PREFIX): _format_variable_name(key) for key in keys}
    if suggestions := difflib.get_close_matches(variable.removeprefix(_PREFIX), names, n=1, cutoff=_MIN_SIMILARITY):
        raise ConfigError(f"{variable}: this variable is no setting; did you mean {names[suggestions[0]]}?")
    if variable.startswith((f"{_PREFIX}_KAFKA_", f"{_PREFIX}_STREAMS_")):
        raise ConfigError(f"{variable}: this variable is no setting of this config; correct it or unset it")
    return None


def _parse_value(variable: str, text: str, types: tuple[Any, ...]) -> Any:
    accepted = {getattr(member, "cls", type(member)) for member in types} - {inspect.NoneType}
    if accepted == {Secret, inspect.StrType}:
        return {"env": variable}  # so that it is handled as a secret
    return parse_toml_value(text) if accepted - {inspect.StrType, inspect.LiteralType} else text


def _set_value(table: Any, path: tuple[str, ...], value: Any) -> None:
    if not isinstance(table, dict):
        return  # the file is invalid, which validation reports
    if path[1:]:
        _set_value(table.setdefault(path[0], {}), path[1:], value)
    else:
        table[path[0]] = value


def _find_secret_variables(table: dict[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _find_secret_variables(value)
        elif key == "env":
            yield str(value)
