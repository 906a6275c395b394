"""The commands and examples in README.md and docs/, by each block's language.

toml: passes `check`, alone or as part of a config. python: runs. json: parses.
sh or indented: `backtest` and `diagnose` run; other `tickcast` commands, `make` targets and paths exist.
The quick start runs completely, on a real broker.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path
from textwrap import dedent

import msgspec
import pytest
import typer
from arch.data import wti
from msgspec import inspect
from typer.testing import CliRunner

from tickcast.connectors.kafka.settings import Secret
from tickcast.daemon.cli import app
from tickcast.daemon.config import loader

from .processes import format_toml
from .waiting import wait_until

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
QUICK_START = ROOT / "docs/quickstart.md"
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
INDENTED = re.compile(r"(?<=\n\n)()(    (?:tickcast|make) .*\n(?:    .*\n)*)")
STREAM = {"kind": "price", "source": "kafka:ticks", "sink": "kafka:forecasts"}


def find_blocks(*languages, pages=PAGES):
    matches = (
        (page, match)
        for page in pages
        for pattern in (FENCED, INDENTED)
        for match in pattern.finditer(page.read_text())
    )
    return [
        pytest.param(dedent(match[2]), id=f"{page.name}:{match.string.count(chr(10), 0, match.start()) + 1}")
        for page, match in matches
        if (match[1] or "sh") in languages
    ]


def parse_commands(block):
    """Return the arguments of each command, without its variables, prompt, comment and redirections."""
    lines = (re.sub(r"^(\$ )?(\w+=\S* )*", "", line) for line in block.replace("\\\n", " ").splitlines())
    lines = (line for line in lines if re.match(r"(\S*/)?tickcast |make ", line))
    return [shlex.split(re.split(r" [|>&]", line)[0], comments=True) for line in lines]


def create_example_files(text):
    """Create each CSV file that `text` names, with 300 real prices."""
    for name in re.findall(r"[\w-][\w/-]*\.csv", text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        wti.load().dropna()[-300:].set_axis(["value"], axis=1).rename_axis("time").to_csv(name)


@pytest.fixture(autouse=True)
def change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("block", find_blocks("toml"))
def test_configs_pass_check(block, monkeypatch):
    table = tomllib.loads(block)
    stream_keys = {key: table.pop(key) for key in table.keys() - set(loader.ConfigDocument.__struct_fields__)}
    streams = table.get("streams", {"example": stream_keys})
    table = stream_keys | table if "streams" in table else table
    table["streams"] = {name: STREAM | stream for name, stream in streams.items()}
    for variable in re.findall(r'\benv = "(\w+)"', block):
        monkeypatch.setenv(variable, "the-value-of-a-secret")
    text = re.sub(r'((?:file|history)"? = ")[/~]+', r"\1", format_toml(table))  # so that its files can be supplied here
    for name in re.findall(r'(?:file|history)"? = "(.+?)"', text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("the-value-of-a-secret")
    Path("tickcast.toml").write_text(text)
    assert "is valid" in CliRunner().invoke(app, ["check", "tickcast.toml"], catch_exceptions=False).output


@pytest.mark.parametrize(
    "page", [page for page in PAGES if find_blocks("python", pages=[page])], ids=lambda page: page.name
)
def test_python_examples_run(page):
    examples = [block.values[0] for block in find_blocks("python", pages=[page])]
    names = {}
    for example in examples:
        code = compile(example, page.name, "exec")
        if page != QUICK_START:
            create_example_files(example)
            exec(code, names)


@pytest.mark.parametrize("block", find_blocks("json"))
def test_json_examples_parse(block):
    while block := block.lstrip():
        block = block[json.JSONDecoder().raw_decode(block)[1] :]


@pytest.mark.parametrize("block", find_blocks("sh", "bash", "console"))
def test_commands_run_or_exist(block):
    for path in re.findall(r"\b(?:deploy|benchmarks|tests)/[\w./-]+", block):
        assert (ROOT / path).exists()
    create_example_files(block)
    for program, name, *arguments in parse_commands(block):
        if program == "make":
            subprocess.run(["make", "--dry-run", name], cwd=ROOT, check=True, capture_output=True)
        elif name in ("backtest", "diagnose") and can_run_on_example_file(arguments):
            result = CliRunner().invoke(app, [name, *arguments], catch_exceptions=False)
            assert result.exit_code == 0, result.output
        elif name != "--help":
            for argument in filter(re.compile(r"[\w-]+\.[a-z]+").fullmatch, arguments):
                Path(argument).touch()
            typer.main.get_command(app).commands[name].make_context(name, arguments)


def can_run_on_example_file(arguments):
    """Return whether the command needs only the time and value columns of its file."""
    return arguments[0].endswith(".csv") and not re.search("--field|--format|covariate", " ".join(arguments))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", FENCED.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], path


def list_defaults(info, path=""):
    """Yield each config key with its default. A stream's keys are relative to its table."""
    options = info.types if isinstance(info, inspect.UnionType) else [info]
    tables = [option for option in options if isinstance(option, inspect.StructType) and option.cls is not Secret]
    for field in (field for table in tables for field in table.fields):
        if (path, field.name) == ("", "streams"):
            yield from list_defaults(field.type.value_type)
        else:
            yield from dict(list_defaults(field.type, f"{path}{field.name}.")).items() or [
                (path + field.name, field.default)
            ]


def test_every_key_is_documented_with_its_default():
    rows = re.findall(r"^\| (`[a-z].*?) \| (.*?) \|", (ROOT / "docs/configuration.md").read_text(), re.M)
    documented = {key: default for keys, default in rows for key in re.findall(r"`(.+?)`", keys)}
    actual = dict(list_defaults(inspect.type_info(loader.ConfigDocument)))
    assert documented.keys() == actual.keys()
    for key, default in actual.items():
        if default in (None, (), msgspec.NODEFAULT):
            assert not documented[key].startswith("`"), key
        else:
            assert documented[key] == f"`{json.dumps(default)}`", key


def test_the_quick_start(broker):
    page = QUICK_START.read_text().replace("localhost:9092", broker.address).replace(":9464", ":0")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"env": os.environ | {"PATH": path, "PYTHONUNBUFFERED": "1"}, "stderr": subprocess.STDOUT}
    output_path = Path("output_path")

    def read_forecasts():
        assert all(process.poll() is None for process in running), output_path.read_text()
        return re.findall(r"^(\S+) WTI (\S+), next (\S+) \(95%: (\S+) to (\S+)\)$", output_path.read_text(), re.M)

    with ExitStack() as stack:
        options["stdout"], running = stack.enter_context(output_path.open("a")), []
        for language, block in FENCED.findall(page):
            script = re.sub(r"^(?=tickcast run)", "exec ", block, flags=re.M)
            command = [sys.executable, "-c", script] if language == "python" else ["sh", "-ec", script]
            if language == "toml":
                Path("tickcast.toml").write_text(block)
            elif "tickcast run" in block or "KafkaConsumer" in block:
                running.append(stack.enter_context(subprocess.Popen(command, **options)))
                stack.callback(running[-1].kill)
            elif block != "make kafka\n":  # which starts this same broker
                assert subprocess.run(command, **options).returncode == 0, output_path.read_text()
        wait_until(lambda: len(read_forecasts()) >= 251, 240, output_path.read_text)
        live = wti.load().dropna()[-251:].itertuples()
        assert [forecast[:2] for forecast in read_forecasts()] == [(f"{day:%F}", f"{price:.2f}") for day, price in live]
        assert all(float(lower) < float(point) < float(upper) for *_, point, lower, upper in read_forecasts())
        running[0].terminate()
        assert running[0].wait(60) == 0
    describe = f"kafka-python admin -b {broker.address} --format json configs describe -r topic -n forecasts.oil"
    assert '"compact"' in subprocess.run(describe.split(), env=options["env"], capture_output=True, text=True).stdout


def test_no_install_command_names_the_package():
    """On a package index the name may belong to someone else, so a command must name a path."""
    sources = [path for package in ("connectors", "daemon", "pipelines") for path in (ROOT / package).rglob("*.py")]
    by_name = re.compile(r"""(?:pipx? install|uv add|uv tool install|uvx) +(?:-\S+ +)*['"]?tickcast\b""")
    assert [path for path in [*PAGES, *sources] if by_name.search(path.read_text())] == []
