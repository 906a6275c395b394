import pytest

from tickcast.connectors.addresses import Address


@pytest.mark.parametrize("target", ["drop/*.csv", "**/ticks.csv", "day-??.csv", "day-[0-9].csv", "{a,b}.csv"])
def test_a_glob_source_is_refused(tmp_path, target):
    with pytest.raises(ValueError, match="glob pattern"):
        Address.parse(f"file:{target}", "source", tmp_path)


@pytest.mark.parametrize("target", [".", "missing/"])
def test_a_directory_source_is_refused(tmp_path, target):
    with pytest.raises(ValueError, match="is a directory"):
        Address.parse(f"file:{target}", "source", tmp_path)


def test_an_existing_name_with_glob_characters_is_literal(tmp_path):
    (directory := tmp_path / "export [1]").mkdir()
    assert Address.parse("file:ticks.csv", "source", directory).target == str(directory / "ticks.csv")
