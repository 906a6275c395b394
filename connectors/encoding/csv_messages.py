"""Encoding forecasts as flat CSV that is safe to open in a spreadsheet."""

import re

import numpy as np
import polars as pl

from tickcast.pipelines.batches import STATUSES, Forecasts

from .json_messages import format_times

_FORMULA = "^([\\s]*[-=+@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])"


def encode_csv(table: pl.DataFrame, header: bool) -> bytes:
    """Quote text, and prefix an apostrophe where a spreadsheet would evaluate it as a formula. NaN is empty."""
    escaped_table = table.with_columns(
        pl.col(pl.String).str.replace(_FORMULA, "'${1}"), pl.col(pl.Float64).fill_nan(None)
    )
    return escaped_table.write_csv(include_header=header, quote_style="non_numeric").encode()


def unescape_cell(cell: str) -> str:
    """Return `cell` without the apostrophe that `encode_csv` prefixed."""
    return cell[1:] if cell.startswith("'") and re.match(_FORMULA, cell[1:]) else cell


def build_forecast_table(
    batch: Forecasts, stream: str, model: str, horizons: tuple[int, ...], levels: tuple[float, ...]
) -> pl.DataFrame:
    """Return a table with one row per forecast message and horizon."""

    def make_text_column(cells: list[str]) -> pl.Series:
        return pl.Series(cells, dtype=pl.String)

    messages = pl.DataFrame(
        {
            "stream": make_text_column([stream] * len(batch)),
            "series": make_text_column(batch.series.tolist()),
            "epoch": make_text_column(list(map("{:08x}".format, batch.epoch.tolist()))),
            "seq": batch.seq,
            "time": make_text_column(format_times(batch.time)),
            "value": batch.value,
            "membership": batch.membership,
            "volatility": batch.volatility,
            "status": make_text_column(list(STATUSES))[batch.status.astype(int)],
            "model": make_text_column([model] * len(batch)),
            "version": batch.version,
            "revised": batch.revised,
        }
    )
    forecasts = {
        "h": np.tile(horizons, len(batch)),
        "target": make_text_column(format_times(batch.target)),
        "point": batch.point.ravel(),
        "width": batch.width.ravel(),
    }
    for level_index, level in enumerate(levels):
        forecasts[f"lower_{level}"] = batch.lower[..., level_index].ravel()
        forecasts[f"upper_{level}"] = batch.upper[..., level_index].ravel()
    for name, column in batch.extra.items():
        forecasts[name.replace(":", "_")] = column.ravel() if column.ndim == 2 else np.repeat(column, len(horizons))
    return messages[np.repeat(np.arange(len(batch)), len(horizons))].hstack(pl.DataFrame(forecasts))
