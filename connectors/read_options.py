"""The input options that cannot be inferred from the data. The config and the command line share them."""

from typing import Literal

import msgspec

Decimal = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]
Frequency = Literal["year", "half", "quarter", "month", "week"]

NUMERIC_TIME_UNITS = ("epoch_s", "epoch_ms", "epoch_us", "epoch_ns", "excel")


class Fields(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The column or JSON path of each role. An empty name means that the input has none."""

    series: str | None = None
    time: str | None = None
    value: str | None = None
    id: str | None = None
    open: str | None = None
    high: str | None = None
    low: str | None = None
    volume: str | None = None
    out_of_stock: str | None = None
    series_name: str | None = None  # of the one series in an input that has no field for it
    ignore: str | None = None  # columns, joined by +, that do not distinguish series

    def get_names_by_role(self) -> dict[str, str]:
        """Return the configured names, by role."""
        names = msgspec.structs.asdict(self)
        return {
            role: name for role, name in names.items() if name is not None and role not in ("series_name", "ignore")
        }


class Format(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The formats of times, numbers and tables."""

    time: str | None = None  # a strptime pattern, or one of NUMBERED_TIMES
    date_order: DateOrder | None = None
    language: str | None = None  # of month names
    decimal: Decimal | None = None
    delimiter: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    frequency: Frequency | None = None  # of the rows to read, where a table has several

    def __post_init__(self) -> None:
        if self.time is not None and "%" not in self.time and self.time not in NUMERIC_TIME_UNITS:
            raise ValueError(f'time: give a pattern such as "%d.%m.%Y", or one of {", ".join(NUMERIC_TIME_UNITS)}')
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ValueError('delimiter: give one character, such as ";"')
        try:
            b"\n".decode(self.encoding, "ignore")
        except LookupError:
            raise ValueError(f'encoding: {self.encoding!r} is unknown; give one such as "cp1252" or "utf-16"') from None
        if self.language is not None:
            from babel.localedata import exists

            if not exists(self.language):
                raise ValueError(f'language: {self.language!r} is unknown; give a code such as "pl" or "pt_BR"')


class ReadOptions(msgspec.Struct, frozen=True):
    fields: Fields = Fields()
    format: Format = Format()
    timezone: str = "UTC"  # of times without an offset
    covariates: tuple[str, ...] = ()  # fields read as numbers into `extra["covariate:NAME"]`
    kind: str | None = None  # selects the price or the quantity, where a record has both
    needs_totals: bool = False  # demand without bars, where a second row for a period is not added to the first
    is_finished: bool = False  # no row will be appended
