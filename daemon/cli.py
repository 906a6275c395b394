"""The `tickcast` command. Each command imports its own code, so that `--help` and `check` start quickly."""

import gc
import io
import os
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import typer
from msgspec.structs import replace
from typer import Option

from tickcast.connectors.addresses import Address
from tickcast.connectors.kafka.settings import KafkaSettings
from tickcast.connectors.protocols import ConnectorError
from tickcast.pipelines.settings.kinds import Kind
from tickcast.pipelines.settings.models import MODELS

from .commands import options
from .commands.diagnose_options import diagnose
from .config import loader
from .config.validation import ConfigError, parse_setting
from .service.reload import ConfigReloader
from .streams import garbage_collection
from .telemetry import logs

app = typer.Typer(
    help="Streaming forecasts with fuzzy intervals, for prices, inflation, inventory and demand.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
def demo(
    listen: Annotated[str, Option(help="Where to serve the dashboard and /metrics.")] = "127.0.0.1:9464",
    seconds: Annotated[
        float | None, Option(min=0, help="End after this long. By default: at Ctrl-C on a terminal, else after 30.")
    ] = None,
) -> None:
    """Stream bundled real series through the daemon, and open its dashboard."""
    from .commands.demo import run_demo

    raise typer.Exit(0 if run_demo(listen, seconds) else 1)


@app.command()
def run(
    path: options.ConfigFile,
    until_idle: Annotated[bool, Option("--until-idle", help="Exit once the input is drained.")] = False,
) -> None:
    """Run the daemon."""
    reloader, config = ConfigReloader(path), loader.load_config(path)
    logs.configure_logging(config.log_level)
    from .service.service import Service

    raise typer.Exit(0 if Service(config).run(follow=not until_idle, reloader=reloader) else 1)


@app.command()
def backtest(
    path: options.DataFile,
    kind: options.KindOption,
    model: Annotated[list[str] | None, Option(help=f"Repeat to compare: {', '.join(MODELS)}.")] = None,
    horizons: options.HorizonsOption = "1",
    levels: Annotated[str, Option(help="The coverage levels of the intervals.")] = "0.68,0.95,0.99",
    out: Annotated[Path | None, Option(help="Write every forecast here, as .jsonl, .csv or .parquet.")] = None,
    report: options.ReportOption = None,
    score_from: Annotated[str | None, Option(metavar="TIME", help="Learn from all, but score from this time.")] = None,
    every: options.EveryOption = None,
    timezone: options.TimezoneOption = "UTC",
    settings: options.SetOption = None,
    fields: options.FieldsOption = None,
    formats: options.FormatOption = None,
) -> None:
    """Replay a file through the engine, and score the forecasts beside no-change."""
    table: dict[str, Any] = {"kind": kind, "horizons": horizons.split(","), "levels": levels.split(",")}
    table |= {"every": every, "timezone": timezone} | options.parse_assignments(settings)
    models = options.parse_models(table, model or ["auto"])
    read_options = options.parse_read_options(
        fields, formats, models[0].timezone, models[0].kind, models[0].covariate_fields
    )
    since = options.parse_time("--score-from", score_from, models[0].timezone)
    options.check_outputs(path, {"--out": out, "--report": report})
    from .commands.backtest import run_backtest

    run_backtest(path, read_options, models, since, out, report)


@app.command()
def train(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE...", help="As for backtest.", show_default=False)],
    kind: options.KindOption,
    out: Annotated[Path, Option(metavar="WEIGHTS.npz", help="The file for `weights`.", show_default=False)],
    horizons: options.HorizonsOption = "1",
    steps: Annotated[int | None, Option(min=1, help="Training steps. By default 600.")] = None,
    every: options.EveryOption = None,
    timezone: options.TimezoneOption = "UTC",
    settings: options.SetOption = None,
    fields: options.FieldsOption = None,
    formats: options.FormatOption = None,
) -> None:
    """Warm-start the pretrained network on your own history."""
    table = {"kind": kind, "horizons": horizons.split(","), "every": every, "timezone": timezone}
    (model,) = options.parse_models(table | options.parse_assignments(settings), ["auto"])
    if not model.has_network:
        raise ConfigError('train needs model "auto" with its network; remove model and network from --set')
    read_options = options.parse_read_options(fields, formats, model.timezone, model.kind, model.covariate_fields)
    for path in paths:
        options.check_outputs(path, {"--out": out}, {"--out": (".npz",)})
    from .commands.train import run_training

    run_training(paths, read_options, model, steps, out)


app.command()(diagnose)


@app.command()
def feed(
    path: options.DataFile,
    to: Annotated[str, Option(help="kafka:TOPIC, file:PATH or stdout.", show_default=False)],
    bootstrap_servers: Annotated[str | None, Option(help="The Kafka cluster. By default localhost:9092.")] = None,
    config_path: Annotated[Path | None, Option("--config", help="Connect with this config's kafka table.")] = None,
    rate: Annotated[float | None, Option(min=0, help="Ticks per second. By default, as fast as possible.")] = None,
    kind: Annotated[Kind | None, Option(help="Picks the value where a file has both prices and quantities.")] = None,
    covariate: Annotated[list[str] | None, Option(help="A column to send along. Repeatable.")] = None,
    timezone: options.TimezoneOption = "UTC",
    fields: options.FieldsOption = None,
    formats: options.FormatOption = None,
) -> None:
    """Send a file's ticks to a topic, in time order."""
    address = parse_setting("--to", Address.parse, to, "sink")
    read_options = options.parse_read_options(fields, formats, timezone, kind, tuple(covariate or ()))
    kafka = loader.load_kafka_settings(config_path) if config_path else KafkaSettings()
    from .commands.feed import run_feed

    kafka = replace(kafka, bootstrap_servers=bootstrap_servers or kafka.bootstrap_servers)
    run_feed(path, read_options, address, kafka, rate)


@app.command()
def check(path: options.ConfigFile) -> None:
    """Check a config without running it."""
    for stream in loader.load_config(path).streams:
        settings = stream.settings
        print(f"{stream.name}: {settings.kind} from {stream.source} to {stream.sink}, model {settings.model}")
    print(f"{path} is valid")


@app.command()
def schema(name: Annotated[Literal["tick", "forecast", "event", "config"], typer.Argument(show_default=False)]) -> None:
    """Print a JSON Schema."""
    from .web.schemas import SCHEMAS

    typer.echo(msgspec.json.format(msgspec.json.encode(SCHEMAS[name]())))


def tune_process() -> None:
    # The nets and likelihoods are small, so more threads would only contend with the ticks.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    garbage_collection.raise_threshold()


def main() -> None:
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack R², λ or a series' letters
    try:
        app()
    except (ConfigError, ConnectorError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, ConfigError) else 1)
    except MemoryError as error:
        print(f"error: not enough memory ({error!r}); use fewer rows or series, or raise the limit", file=sys.stderr)
        sys.exit(1)
    finally:
        gc.freeze()  # the garbage collection at exit would otherwise traverse all of torch
