"""Command-line options that several commands share, and their parsers."""

import re
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from dateutil.parser import isoparse
from typer import Argument, Option

from tickcast.connectors.files.output_formats import OUTPUT_FORMATS
from tickcast.connectors.protocols import ConnectorError
from tickcast.connectors.read_options import Fields, Format, ReadOptions
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.kinds import Kind
from tickcast.pipelines.settings.time import TimeSettings

from ..config.streams import load_weights
from ..config.validation import ConfigError, convert_table, parse_toml_value

_OUTPUT_EXTENSIONS: dict[str, Collection[str]] = {"--out": OUTPUT_FORMATS, "--report": (".html", ".htm")}
_AUTO_SETTINGS = ("experts", "weights", "holidays")  # which the other models refuse

DataFile = Annotated[
    Path, Argument(metavar="FILE", help="CSV, JSON Lines, Parquet or xlsx; - for standard input.", show_default=False)
]
KindOption = Annotated[Kind, Option(help="The kind of series.", show_default=False)]
HorizonsOption = Annotated[str, Option(help="Observations ahead, such as 1,5.")]
ConfigFile = Annotated[Path, Argument(metavar="CONFIG", help="A TOML file.", show_default=False)]
FieldsOption = Annotated[
    list[str] | None,
    Option("--fields", metavar="KEY=NAME,...", help="As `fields` in the config: series=s,time=T,value=p."),
]
FormatOption = Annotated[
    list[str] | None, Option("--format", metavar="KEY=VALUE", help="As `format` in the config. Repeat for more keys.")
]
TimezoneOption = Annotated[str, Option(help="The zone of times without an offset, such as America/New_York.")]
EveryOption = Annotated[str | None, Option(help="First aggregate ticks into bars of this length, such as 1m or 1d.")]
ReportOption = Annotated[Path | None, Option(metavar="FILE.html", help="Also write a self-contained page with charts.")]
SetOption = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Any model setting of a stream, such as threshold=0.006. Repeatable."),
]


def parse_read_options(
    fields: list[str] | None,
    formats: list[str] | None,
    timezone: str,
    kind: str | None,
    covariates: tuple[str, ...] = (),
) -> ReadOptions:
    # A comma is a separator only before a key, since a column name may contain one.
    field_names = _parse_pairs("--fields", [pair for text in fields or () for pair in re.split(r",(?=\s*\w+=)", text)])
    convert_table({"timezone": timezone}, TimeSettings, "--")
    input_format = convert_table(_parse_pairs("--format", formats), Format, "--format ", strict=False)
    input_fields = convert_table(field_names, Fields, "--fields ")
    return ReadOptions(fields=input_fields, format=input_format, timezone=timezone, covariates=covariates, kind=kind)


def parse_assignments(texts: list[str] | None) -> dict[str, Any]:
    return {key: parse_toml_value(text) for key, text in _parse_pairs("--set", texts).items()}


def parse_models(table: dict[str, Any], names: list[str]) -> list[Settings]:
    """Return the settings of each model. In a comparison with `auto`, the others do not get its own settings."""
    shared = {key: value for key, value in table.items() if not ("auto" in names and key in _AUTO_SETTINGS)}
    tables = ({"model": name} | (table if name == "auto" else shared) for name in dict.fromkeys(names))
    return [load_weights(convert_table(model_table, Settings, strict=False), Path()) for model_table in tables]


def parse_time(option: str, text: str | None, timezone: str) -> datetime | None:
    """Parse `text`, by default in `timezone`, and return it as a naive UTC time."""
    if text is None:
        return None
    try:
        time = isoparse(text)
        return time.replace(tzinfo=time.tzinfo or ZoneInfo(timezone)).astimezone(UTC).replace(tzinfo=None)
    except ValueError, OverflowError:
        raise ConfigError(f"{option}: {text!r} is not a time; write it as 2020-01-31 or 2020-01-31T09:30") from None


def check_outputs(
    source: Path, outputs: dict[str, Path | None], known_extensions: Mapping[str, Collection[str]] = _OUTPUT_EXTENSIONS
) -> None:
    """Reject output paths that would fail, or overwrite another file, only after a long run."""
    used_paths = {"the input": source}
    for option, path in outputs.items():
        if path is None:
            continue
        for name, used_path in used_paths.items():
            if (
                path.samefile(used_path)
                if path.exists() and used_path.exists()
                else path.resolve() == used_path.resolve()
            ):
                raise ConnectorError(f"{option} would overwrite {name} {used_path}; give another path")
        if path.is_dir() or not path.parent.is_dir():
            raise ConnectorError(f"{option}: cannot write {path}; give a file in an existing directory")
        if path.suffix and path.suffix.lower() not in (extensions := known_extensions[option]):
            raise ConnectorError(f"{option}: cannot write the format {path.suffix}; use one of {', '.join(extensions)}")
        used_paths[option] = path


def _parse_pairs(option: str, texts: list[str] | None) -> dict[str, str]:
    for text in texts or ():
        if "=" not in text:
            raise ConfigError(f"{option}: {text!r} has no value; write KEY=VALUE")
    return {key.strip(): value for key, _, value in (text.partition("=") for text in texts or ())}
