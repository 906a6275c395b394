"""`tickcast demo`: bundled series, written to files that the real daemon follows."""

import os
import sys
import tempfile
import threading
import webbrowser
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.live import Live

from tickcast.connectors.encoding.json_messages import encode_ticks

from ..config import loader
from ..reports.demo_tables import build_latest_table, build_score_table
from ..service.service import Service
from ..telemetry import logs
from ..web.server import BusyPortError
from .demo_data import load_demo_series

_LIVE_TICK_COUNT = 300  # per series; the earlier ones are its history
_INTERACTIVE_SECONDS = 300.0  # one tick a second
_NON_INTERACTIVE_SECONDS = 30.0  # short enough for a script
_POLL_INTERVAL_SECONDS = 0.1


def run_demo(listen: str, seconds: float | None) -> bool:
    """Without `seconds`, on a terminal, open the dashboard and stay up until Ctrl-C."""
    console = Console(highlight=False, markup=False)
    is_interactive = seconds is None and os.isatty(0) and os.isatty(1)
    if seconds is None:
        seconds = _INTERACTIVE_SECONDS if is_interactive else _NON_INTERACTIVE_SECONDS
    logs.configure_logging("warning")
    with tempfile.TemporaryDirectory(prefix="tickcast-demo-") as temporary_directory:
        directory, streams, live_lines = Path(temporary_directory), {}, {}
        for name, (kind, ticks) in load_demo_series().items():
            lines = [line + b"\n" for line in encode_ticks(ticks)]
            (directory / f"{name}.history.jsonl").write_bytes(b"".join(lines[:-_LIVE_TICK_COUNT]))
            (directory / f"{name}.ticks.jsonl").touch()
            live_lines[name] = lines[-_LIVE_TICK_COUNT:]
            streams[name] = _make_stream_config(name, kind)
        service = _create_service(loader.parse_config({"listen": listen, "streams": streams}, directory), console)
        console.print(f"Dashboard: {service.web.url}/\nMetrics:   {service.web.url}/metrics", soft_wrap=True)
        display_thread = threading.Thread(
            target=_run_display, args=(service, directory, live_lines, seconds, is_interactive, console)
        )
        display_thread.start()
        try:
            succeeded = service.run(follow=True)
        finally:
            service.stop.set()
            display_thread.join()
    states = {stream.config.name: state for stream in service.streams for state in stream.partitions.list_states()}
    if states:
        console.print(build_score_table(states))
    return succeeded


def _make_stream_config(name: str, kind: str) -> dict[str, Any]:
    return {
        "kind": kind,
        "history": f"{name}.history.jsonl",
        "source": f"file:{name}.ticks.jsonl",
        "sink": f"file:{name}.forecasts.jsonl",
        "horizons": [1, 5],
        "refit": "5s",
    }


def _create_service(config: loader.Config, console: Console) -> Service:
    try:
        return Service(config)
    except BusyPortError:
        host, port = config.listen
        console.print(f"Port {port} is busy, so the demo takes a free one.")
        return Service(replace(config, listen=(host, 0)))


def _run_display(
    service: Service,
    directory: Path,
    live_lines: dict[str, list[bytes]],
    seconds: float,
    is_interactive: bool,
    console: Console,
) -> None:
    """Feed `service` and display its forecasts, then stop it. Runs on its own thread."""
    try:
        with console.status("Learning from history. The first run also compiles the engine, which takes a minute."):
            while service.list_unready_causes():
                if service.stop.wait(_POLL_INTERVAL_SECONDS):
                    return
        if is_interactive:
            _open_browser(service.web.url)
            console.print("Press Ctrl-C to stop.")
        with Live(console=console, auto_refresh=False) as display:
            _feed_live_ticks(service.stop, directory, live_lines, seconds, display)
        console.print()
        if is_interactive and not service.stop.is_set():
            console.print("The series have ended. The dashboard stays up until Ctrl-C.")
            service.stop.wait()
    finally:
        service.stop.set()


def _open_browser(url: str) -> None:
    # Without a desktop, webbrowser would start a text browser over the demo's own output.
    if sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()  # the call may block


def _feed_live_ticks(
    stop: threading.Event, directory: Path, live_lines: dict[str, list[bytes]], seconds: float, display: Live
) -> None:
    """Append the live ticks at a constant rate over `seconds`, and display the published forecasts."""
    for index in range(_LIVE_TICK_COUNT):
        for name, lines in live_lines.items():
            with (directory / f"{name}.ticks.jsonl").open("ab") as source:
                source.write(lines[index])
        if stop.wait(seconds / _LIVE_TICK_COUNT):
            return
        display.update(build_latest_table(_read_sinks(directory, live_lines)), refresh=True)
    while any(len(lines) <= _LIVE_TICK_COUNT for lines in _read_sinks(directory, live_lines)):
        if stop.wait(_POLL_INTERVAL_SECONDS):
            return
    display.update(build_latest_table(_read_sinks(directory, live_lines)), refresh=True)


def _read_sinks(directory: Path, streams: dict[str, Any]) -> list[list[bytes]]:
    """Return the complete lines of each sink. The first is the last forecast from history."""
    return [(directory / f"{name}.forecasts.jsonl").read_bytes().split(b"\n")[:-1] for name in streams]
