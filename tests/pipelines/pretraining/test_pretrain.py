import numpy as np
import polars as pl

from tests.pipelines.series import KINDS, make_series, make_times, replay_series
from tickcast.daemon.commands.pretrain import pretrain_weights, read_corpus
from tickcast.pipelines.pretraining import curriculum


def write_corpus(directory):
    rows = [
        pl.DataFrame(
            {"series": f"s{seed}", "time": make_times("inventory", 120), "value": make_series("inventory", 120, seed)}
        )
        for seed in range(12)
    ]
    pl.concat(rows).write_parquet(directory / "stocks.parquet")
    (directory / "datasets.toml").write_text('[stocks]\nkind = "inventory"\n')


def test_held_out_series_are_never_trained_on(tmp_path):
    write_corpus(tmp_path)
    generator, (data_set,) = np.random.default_rng(0), read_corpus(tmp_path)
    groups = list(curriculum.form_groups(next(curriculum.derive_sources(data_set, generator)), 10_000, generator))
    names = {values.tobytes(): name for name, (_, values) in data_set.series.items()}
    for is_held_out in (False, True):
        members = [series for group in groups if group.is_held_out == is_held_out for series in group.series]
        expected = {name for name in data_set.series if curriculum.is_held_out(name) == is_held_out}
        assert {names[values.tobytes()] for _, values in members} == expected != set()


def test_pretraining_writes_weights_and_scores_them_on_held_out_series(tmp_path, capsys):
    write_corpus(tmp_path)
    pretrain_weights(tmp_path, tmp_path / "new.npz", rows=600, steps=60)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    scores = np.array([line[2:] for line in lines if line[0] in KINDS], float)
    assert len(scores) >= 3 and np.isfinite(scores).all()
    assert (scores[:, 0] / scores[:, 2]).min() < 0.99
    values = make_series("inventory", 100)
    new, shipped = (replay_series("inventory", values, weights=path)[0] for path in (str(tmp_path / "new.npz"), None))
    assert np.isfinite(new.point).all() and (new.point != shipped.point).any()
