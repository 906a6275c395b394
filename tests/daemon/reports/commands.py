"""Running a command in this process on a file of series, and reading the page that it writes."""

import csv
from html.parser import HTMLParser

from typer.testing import CliRunner

from tests.pipelines.series import make_times
from tickcast.daemon.cli import app

MARKUP_NAME = "<script>alert(1)</script> [bold]$x^$ é :smile:"


def write_series(path, columns, kind="price"):
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [
            (name, *pair)
            for name, values in columns.items()
            for pair in zip(make_times(kind, len(values)), values, strict=True)
        ]
        csv.writer(file).writerows([("series", "time", "value"), *rows])
    return path


def run_cli(*arguments):
    """Return the command's output on an 80-column terminal."""
    result = CliRunner().invoke(app, list(map(str, arguments)), env={"COLUMNS": "80"}, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


class HtmlPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text.strip())

    @property
    def is_self_contained(self):
        return "script" not in self.tags and all(link.startswith("data:image/svg+xml") for link in self.links)
