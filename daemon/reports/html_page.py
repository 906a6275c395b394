"""Self-contained HTML reports, with charts embedded as data URLs."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
from matplotlib.figure import Figure

from .text_table import TextTable

TEXT_COLOR = "#171c28"
MUTED_COLOR = "#626b7e"
ACCENT_COLOR = "#3563e9"
DANGER_COLOR = "#cc2f3c"
_WIDE_CHART_INCHES = 11.6  # the page's full width
_NARROW_CHART_INCHES = 3.6  # a third of it
_BORDER_COLOR = "#e3e6ec"
_STYLE: dict[Any, Any] = {
    "axes.edgecolor": _BORDER_COLOR,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.labelcolor": MUTED_COLOR,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.xmargin": 0.01,
    "date.converter": "concise",
    "font.size": 9,
    "grid.color": "#eef0f4",
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "svg.fonttype": "none",
    "svg.hashsalt": "tickcast",  # the same input gives the same file
    "xtick.color": MUTED_COLOR,
    "ytick.color": MUTED_COLOR,
}


class Chart(NamedTuple):
    title: str
    data_url: str
    is_wide: bool


@dataclass
class Section:
    title: str
    description: str = ""
    tables: list[TextTable] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    timezone: str = "UTC"  # of the charts' time axes

    @contextmanager
    def add_chart(self, title: str, is_wide: bool = False, height: float = 2.7) -> Iterator[Figure]:
        """Yield a figure, and add it as a chart. Pass user text only in `title`: matplotlib parses `$` as TeX."""
        with matplotlib.rc_context(_STYLE | {"timezone": self.timezone}):
            width = _WIDE_CHART_INCHES if is_wide else _NARROW_CHART_INCHES
            figure, svg = Figure((width, height), layout="constrained"), io.BytesIO()
            yield figure
            figure.savefig(svg, format="svg", metadata={"Date": None})
        data_url = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
        self.charts.append(Chart(title, data_url, is_wide))


def write_page(path: Path, command: str, title: str, description: str, sections: list[Section]) -> None:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    page = templates.get_template("page.html").render(
        command=command, title=title, description=description, sections=sections
    )
    path.write_text(page, encoding="utf-8", errors="replace")
