"""Reading files and records into plain rows, which tests can compare with literals."""

import json

from tickcast.connectors.encoding.json_messages import encode_ticks
from tickcast.connectors.files.batch_file import BatchFile
from tickcast.connectors.read_options import Fields, Format, ReadOptions


def make_options(fields=None, timezone="UTC", kind=None, covariates=(), needs_totals=False, **format_options):
    return ReadOptions(
        fields=Fields(**fields or {}),
        format=Format(**format_options),
        timezone=timezone,
        covariates=covariates,
        kind=kind,
        needs_totals=needs_totals,
    )


def get_rows(ticks):
    times = [text.removesuffix(".000000").removesuffix("T00:00:00") for text in ticks.time.astype(str).tolist()]
    return list(zip(ticks.series.tolist(), times, ticks.value.tolist(), strict=True))


def get_records(ticks):
    return list(map(json.loads, encode_ticks(ticks)))


def open_file(directory, content, name="data.csv", **options):
    (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return BatchFile(directory / name, make_options(**options))


def read_file(*arguments, **options):
    return [row for decoded in open_file(*arguments, **options) for row in get_rows(decoded.ticks)]
