import pandas as pd

import ssol


def test_the_demo_scores_unseen_rows_and_ends_with_the_report(tmp_path, monkeypatch):
    monkeypatch.setattr("ssol.training.trainer.Trainer.held_out_windows", 8)
    demo = ssol.demo(tmp_path / "new" / "folder", effort=0.002, samples=4, quiet=True)
    assert demo.backtest.rows_left_out == 8760 - 73 * 24 and demo.backtest.origins >= 100
    assert demo.forecast.timestamps[0] == pd.Timestamp("2002-01-01") and demo.forecast.paths.shape == (4, 48, 8)
    written = [line.split()[0] for line in str(demo).partition("Wrote:\n")[2].splitlines()]
    assert sorted(written) == sorted(map(str, demo.folder.iterdir())) and written[-1] == str(demo.report)
    assert "wind_speed" in demo.report.read_text(encoding="utf-8")
