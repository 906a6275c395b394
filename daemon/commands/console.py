"""Diagnostic output on standard error: the input summary and the dropped records."""

from rich.console import Console

from tickcast.connectors.files.batch_file import BatchFile, RejectCounts

from ..reports.text_table import escape_control_characters

_MAX_PRINTED_REJECTS = 5


def create_stderr_console() -> Console:
    """Return a console that does not interpret markup in user text."""
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_input_summary(console: Console, file: BatchFile) -> None:
    console.print(file.format_summary())
    _print_rejects(console, file.dropped_counts)


def print_dropped_counts(console: Console, dropped_counts: RejectCounts) -> None:
    if counts := str(dropped_counts):
        console.print(f"The time rules {counts}")
    _print_rejects(console, dropped_counts)


def _print_rejects(console: Console, dropped_counts: RejectCounts) -> None:
    for reject in dropped_counts.first_rejects[:_MAX_PRINTED_REJECTS]:
        location = f"line {reject.position}" if reject.position else reject.record
        console.print(escape_control_characters(f"  {location}: {reject.detail}"))
