import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest


def run_feed(*arguments, stdin=b""):
    command = [Path(sys.executable).with_name("tickcast"), "feed", "--to", "stdout", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True)


def test_a_piped_download_is_sent_in_time_order_with_all_its_columns():
    download = 'Day,"Last, USD",Volume,Rain\n02/01/2024,2.5,1.5K,no\n01/01/2024,1.5,,yes\n'
    options = ["--fields", "value=Last, USD,series_name=oil", "--format", "date_order=dmy", "--covariate", "Rain"]
    result = run_feed("-", *options, "--timezone", "Asia/Tokyo", stdin=gzip.compress(download.encode()))
    assert list(map(json.loads, result.stdout.splitlines())) == [
        {"series": "oil", "time": "2023-12-31T15:00:00Z", "value": 1.5, "Rain": 1},
        {"series": "oil", "time": "2024-01-01T15:00:00Z", "value": 2.5, "volume": 1500, "Rain": 0},
    ]
    assert b"Sent 2 ticks" in result.stderr


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ([], 1, "--format date_order="),
        (["--fields", "value=Clse"], 1, "no column 'Clse'; the columns are 'Date', 'Close'"),
        (["--fields", "valeu=Close"], 2, "did you mean value?"),
        (["--timezone", "Mars"], 2, "--timezone: 'Mars' is unknown"),
    ],
)
def test_nothing_is_sent_when_the_input_is_ambiguous_or_an_option_is_invalid(options, status, message):
    result = run_feed("-", *options, stdin=b"Date,Close\n01/02/2024,1\n")
    assert (result.returncode, result.stdout) == (status, b"")
    assert message in result.stderr.decode()
