"""The benchmark runs, and its report is made from what it measured."""

import pathlib

import PIL.Image
import pytest


@pytest.mark.slow
def test_the_report_is_made_from_a_real_run(tmp_path, capsys, monkeypatch):
    monkeypatch.syspath_prepend(pathlib.Path(__file__).parents[2])
    # The benchmark sets this variable, and the fixture puts it back afterwards.
    monkeypatch.setenv("TFDS_SEQFEAT_CACHE", str(tmp_path))
    from benchmarks import __main__ as plain
    from benchmarks import report, results

    file, chart = str(tmp_path / "results.json"), tmp_path / "chart.png"
    common = ["--keep", str(tmp_path), "--results", file, "--rounds", "2", "--seconds", "0.02"]
    plain.main([*common, "--only", "thumbnails", "load"])
    plain.main([*common, "--only", "thumbnails", "tfds_load"])
    rows = results.read(file)
    assert [(row.table, row.ours) for row in rows] == [
        ("untuned", "`sf.load`"),
        ("first_batch", "`sf.load`"),
        ("untuned", "`tfds.load`"),
    ]
    rate, start_up, _ = rows
    assert len(rate.values) == len(rate.peer_values) == 2
    assert rate.ratio == pytest.approx(max(rate.values) / max(rate.peer_values))
    assert start_up.ratio == pytest.approx(min(start_up.peer_values) / min(start_up.values))

    capsys.readouterr()
    report.main([file, "--chart", str(chart)])
    printed = capsys.readouterr().out
    assert "2 interleaved rounds of at least 0.02 s, which is too little to rely on" in printed
    assert (
        f"| thumbnails | `sf.load` | stock tf.data | {report.number(max(rate.values))} |" in printed
    )
    with PIL.Image.open(chart) as image:
        assert image.format == "PNG"
