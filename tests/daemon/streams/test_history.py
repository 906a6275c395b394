import pytest

from tickcast.connectors.protocols import ConnectorError
from tickcast.connectors.read_options import ReadOptions
from tickcast.daemon.streams.history import HistoryFile
from tickcast.pipelines.settings import Settings


def test_the_hint_for_repeated_times_has_the_period_of_the_history(tmp_path):
    path = tmp_path / "sales.csv"
    path.write_text("date,sales\n" + "".join(f"2024-0{month}-01,1\n" for month in range(1, 6)) * 2)
    with pytest.raises(ConnectorError, match='set every = "1mo" to add them up'):
        HistoryFile(path, ReadOptions(kind="demand"), Settings(kind="demand"))
