import re
from functools import partial

import numpy as np
import pytest
from playwright.sync_api import expect

from tests import ticks
from tests.faults.fault_injection import delay_restore
from tests.pipelines.monitoring.monitored_pipeline import DAY, START, make_grid_ticks

from ..events.test_events import STREAM, append_batch
from .conftest import SERIES_COUNT, SERIES_MARKUP, STREAM_MARKUP, get_url
from .test_auth import STREAMS, TOKEN

expect.set_options(timeout=30_000)

# The fraction of a chart's pixels that are colored, which its axes and grid are not.
COLORED_FRACTION_SCRIPT = """canvas => {
  const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
  let colored = 0;
  for (let i = 0; i < pixels.length; i += 4) colored += pixels[i + 3] > 0 && pixels[i + 2] - pixels[i] > 80;
  return colored / (pixels.length / 4);
}"""


@pytest.fixture
def open_page(browser):
    """Opens pages, and fails the test on a script error, a policy violation or a request to another origin."""
    pages, errors = [], []

    def open_page(url, **options):
        pages.append(page := browser.new_page(**options))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Failed to load" in message.text or errors.append(message.text))
        page.on("request", lambda request: request.url.startswith(url.partition("/#")[0]) or errors.append(request))
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not errors


def test_the_list_can_be_paged_sorted_filtered_and_searched(served_daemon, open_page):
    page = open_page(served_daemon.url)
    names = page.locator("#list a.name")
    expect(names.first).to_have_text("s1")
    expect(page.locator("#streams .badge").last).to_have_text("no ticks yet")
    expect(page.locator("#preview-title")).to_have_text("s1 in prices")
    page.get_by_text("Next →").click()
    expect(names).to_have_count(SERIES_COUNT + 1 - 25)
    page.locator("th").get_by_text("Series").click()
    expect(names.first).to_have_text(SERIES_MARKUP)
    page.locator("#streams a").first.click()
    expect(page.locator("#pagination")).to_contain_text(f"of {SERIES_COUNT}")
    page.get_by_label("Search series").press_sequentially("s39")
    expect(names).to_have_text(["s39"])
    page.get_by_text("Warnings", exact=True).click()
    expect(page.locator("#events")).to_contain_text("s2: its next tick is overdue")
    page.reload()
    expect(names).to_have_text(["s39"])


@pytest.mark.parametrize(("scheme", "width"), [("light", 1360), ("dark", 360)])
def test_a_series_is_fully_rendered_and_its_name_is_escaped(served_daemon, open_page, scheme, width):
    page = open_page(served_daemon.url + "/#sort=name", color_scheme=scheme, viewport={"width": width, "height": 800})
    expect(page.locator("#streams h3").nth(1)).to_have_text(STREAM_MARKUP)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    page.locator("#list a.name").first.click()
    expect(page.locator("h1")).to_have_text(SERIES_MARKUP)
    for chart in ("fan", "membership", "volatility"):
        assert page.locator(f"#{chart} canvas").evaluate(COLORED_FRACTION_SCRIPT) > 0.004
    for panel, text in (("weights", "naive"), ("coverage", "95%"), ("diagnostics", "p = "), ("refits", "Last good")):
        expect(page.locator(f"#{panel}")).to_contain_text(text)
    expect(page.locator("#network tbody tr")).to_have_text(
        [re.compile(pattern) for pattern in (r"Weight(\d+%){2}", r"Skill(\D?[\d.]+%){2}", "Adapter.+")]
    )
    expect(page.locator("#network")).to_be_visible()
    expect(page.locator("#window-panel")).to_be_hidden()
    page.locator("#fan .u-over").hover()
    expect(page.locator("#fan .tooltip")).to_contain_text("Outcome: ")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("main img, main h3 b").count() == 0
    assert not {"NaN", "undefined", "null"} & set(page.inner_text("main").split())

    def is_dark():
        return int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]) < 128

    assert is_dark() == (scheme == "dark")
    page.click("#theme")
    assert is_dark() != (scheme == "dark")


def test_an_open_page_follows_ticks_and_revisions(served_daemon, open_page):
    page = open_page(served_daemon.url + "/#q=s0&sort=name")
    page.locator("#list tr", has_text=STREAM_MARKUP).locator("a").click()
    value = page.locator("#stats strong").first
    expect(value).to_have_text("6")
    for latest in (9.0, 8.0):
        served_daemon.append_ticks("stock", make_grid_ticks(np.array([5.0, 7.0, 6.0, latest]))[-1:])
        expect(value).to_have_text(f"{latest:g}")
    expect(page.locator("#title")).to_contain_text("4 observations")


def test_window_tests_are_shown_when_enabled(start_daemon, tmp_path, open_page):
    ticks.append_ticks(tmp_path / "in.jsonl", ["only"], 1, 32)  # enough for the first fit and no later one
    daemon = start_daemon({"streams": {"s": STREAMS["streams"]["s"] | {"window_tests": True}}})
    daemon.wait_until(lambda: daemon.get_metric("refits_total", outcome="ok"), 240)
    panel = open_page(get_url(daemon) + "/#stream=s&series=only").locator("#window-panel")
    expect(panel).to_be_visible()
    expect(panel).to_contain_text("32 observations")
    expect(panel.locator("dd")).to_have_count(10)
    assert not {"NaN", "undefined", "\N{EN DASH}"} & set(panel.inner_text().split())


def test_a_browser_authenticates_with_the_token_and_detects_a_stopped_daemon(start_daemon, tmp_path, open_page):
    ticks.append_ticks(tmp_path / "in.jsonl", ["only"], 1, 1)
    daemon = start_daemon(STREAMS, environment={"TICKCAST_TOKEN": TOKEN})
    page = open_page(get_url(daemon) + "/#stream=s&series=nobody", http_credentials={"username": "", "password": TOKEN})
    expect(page.get_by_role("alert")).to_contain_text("no series 'nobody'")
    page.click(".brand")
    page.locator("#list a.name").click()
    expect(page.locator("h1")).to_have_text("only")
    daemon.stop()
    expect(page.locator("#connection")).to_have_text("offline")
    expect(page.locator("h1")).to_be_visible()


@pytest.mark.parametrize(
    ("timezone", "first_time", "expected"),
    [
        ("Asia/Tokyo", "2023-12-31T15:00", "2024-01-10"),
        ("America/New_York", "2024-07-01T02:30:00.250", "2024-07-09 22:30:00.250"),
    ],
)
def test_times_are_shown_in_the_streams_zone_with_its_name(
    start_daemon, tmp_path, open_page, timezone, first_time, expected
):
    append_batch(
        tmp_path / "in.jsonl", make_grid_ticks(np.arange(10.0) + 1, np.datetime64(first_time) + np.arange(10) * DAY)
    )
    daemon = start_daemon({"streams": {"s": STREAM | {"timezone": timezone}}})
    page = open_page(get_url(daemon), timezone_id="Europe/Berlin")
    expect(page.locator("#list th").nth(3)).to_have_text(f"Latest ({timezone})")
    expect(page.locator("#list td").nth(3)).to_have_text(expected)
    page.locator("#list a.name").click()
    expect(page.locator("#stats span").first).to_have_text(f"Value at {expected} {timezone}")
    expect(page.locator("#fan-legend")).to_contain_text(f"Times in {timezone}")
    plot = page.locator("#volatility .u-over")
    plot.hover(position={"x": plot.bounding_box()["width"] - 1, "y": 20})
    expect(page.locator("#volatility .tooltip")).to_contain_text(f"{expected} {timezone}")


def test_rows_and_events_do_not_move_under_the_pointer(start_daemon, tmp_path, open_page):
    values = 100 + 0.1 * (np.arange(62) % 2)[:, None] * np.ones(3)
    values[59:, 2], values[60:, 1], values[61:, 0] = 500, 500, 500  # each jump fires events
    feed = make_grid_ticks(values)
    feed.series[:] = [{"s0": "a", "s1": "b", "s2": "c"}[name] for name in feed.series]

    def append_days(first, last, names):
        in_range = (feed.time >= START + first * DAY) & (feed.time <= START + last * DAY)
        append_batch(tmp_path / "in.jsonl", feed[in_range & np.isin(feed.series, names)])

    append_days(0, 59, ["b", "c"])
    page = open_page(get_url(start_daemon({"streams": {"s": STREAM}})) + "/#sort=name")
    names, events = page.locator("#list a.name"), page.locator("#events a")
    expect(names).to_have_text(["b", "c"])
    expect(events.first).to_contain_text("c: ")

    events.first.hover()
    append_days(60, 60, ["b"])
    expect(page.locator("#events-paused")).to_be_visible()
    expect(events.first).to_contain_text("c: ")

    names.first.hover()
    expect(events.first).to_contain_text("b: ")
    position = names.first.bounding_box()
    append_days(0, 61, ["a"])
    append_days(61, 61, ["b"])
    expect(page.locator("#list-paused")).to_be_visible()
    expect(page.locator("#list td").nth(3)).to_have_text("2024-03-02")  # values are still live
    assert names.first.bounding_box() == position
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("h1")).to_have_text("b")
    page.mouse.move(0, 0)
    page.go_back()
    expect(names).to_have_text(["a", "b", "c"])


def test_the_list_shows_a_waiting_message_until_the_series_are_restored(start_daemon, tmp_path, open_page):
    ticks.append_ticks(tmp_path / "in.jsonl", ["only"], 1, 3)
    start_daemon({"streams": {"s": STREAM}}, "--until-idle").wait_for_success()
    restarted = start_daemon({"streams": {"s": STREAM}}, injector=partial(delay_restore, tmp_path / "restore"))
    page = open_page(restarted.wait_until(lambda: restarted.get_events("started"))[0]["url"])
    expect(page.locator("#list td.empty")).to_have_text("Waiting for the series: starting.")
    (tmp_path / "restore").touch()
    expect(page.locator("#list a.name")).to_have_text(["only"])
