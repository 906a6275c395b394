"""Validating the path in a `file:` address."""

import re
from pathlib import Path

from .output_formats import JSON_LINES, OUTPUT_FORMATS

# JSON Lines under one of these extensions would mislead whatever opens the file.
_MISLEADING_EXTENSIONS = (".tsv", ".arrow", ".feather", ".avro", ".xlsx", ".xls", ".gz", ".zst", ".zip")
_GLOB = re.compile(r"[*?]|\[.+\]|\{.*,.*\}")


def parse_path(target: str, role: str, base_directory: Path) -> str:
    """Return `target` as an absolute path. Raise ValueError if it does not suit `role`."""
    path = (base_directory / Path(target).expanduser()).resolve()
    if role == "source":
        _check_source_path(f"file:{target}", path)
    else:
        _check_sink_extension(f"file:{target}", Path(target).suffix.lower(), allows_tables=role == "table_sink")
    return str(path)


def _check_source_path(address: str, path: Path) -> None:
    """A source waits for a missing file, so a pattern would never read anything. An existing name is literal."""
    hint = "name one file and append to it, or pipe the files into stdin"
    if any(_GLOB.search(component.name) and not component.exists() for component in (path, *path.parents)):
        raise ValueError(f"{address!r} is a glob pattern, and a source is a single file; {hint}")
    if address.endswith("/") or path.is_dir():
        raise ValueError(f"{address!r} is a directory, and a source is a single file; {hint}")


def _check_sink_extension(address: str, extension: str, allows_tables: bool) -> None:
    table_extensions = [name for name, output_format in OUTPUT_FORMATS.items() if output_format.sink_class]
    if allows_tables and extension in table_extensions:
        return
    if extension in _MISLEADING_EXTENSIONS or OUTPUT_FORMATS.get(extension, JSON_LINES) is not JSON_LINES:
        hint = f"end it in .jsonl (or, for the forecasts from a file or stdin, in {' or '.join(table_extensions)})"
        raise ValueError(f"{address!r} would hold JSON Lines; {hint}")
