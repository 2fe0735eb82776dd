"""What the EEG commands write names no path of this machine, and replaces only its like."""

from pathlib import Path

import pytest

import bnnood

MODEL = Path(__file__).parents[1] / "fixtures" / "version2" / "pooled.safetensors"


@pytest.mark.slow
def test_outputs_name_no_path_and_replace_only_earlier_ones(command, tmp_path):
    data = tmp_path / "eeg"
    truth = bnnood.eeg.simulate(data, patients=1, recordings=1)
    recording = next(data.rglob("*.edf"))
    lines = [
        ["detect", MODEL, recording, "--out", "out/a.tsv", "--report", "out/a.html"],
        ["review", MODEL, data, "--out", "out/b.tsv", "--report", "out/b.html"],
        ["evaluate", truth, data, "--out", "out/c.json"],
    ]
    for line in lines * 2:
        command("eeg", *line)
    written = sorted((tmp_path / "out").iterdir())
    assert len(written) == 6
    assert [path for path in written if str(tmp_path) in path.read_text()] == []

    (tmp_path / "out/a_quality.csv").write_text("my notes")
    assert "a_quality.csv would overwrite" in command("eeg", *lines[0], status=1).stderr
