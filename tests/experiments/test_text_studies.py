import json

import numpy as np
import pytest
from synthetic import TINY_BERT, sentences

from experiments import intents, leaks
from experiments.lib.label_rivals import flipped


def test_exactly_the_share_of_labels_is_flipped():
    truth = np.arange(200) % 3
    assert np.sum(flipped(truth, 0.1, np.random.default_rng(0)) != truth) == 20


@pytest.mark.slow
def test_every_method_is_measured_and_the_default_finds_the_other_topic(tmp_path):
    known, other = ("card", "loan"), ("weather",)
    sets = {"train": known, "test": known, "id-oos/test": known, "ood-oos/test": other}
    for seed, (name, topics) in enumerate(sets.items()):
        (folder := tmp_path / "bank" / name).mkdir(parents=True)
        for file, lines in zip(("seq.in", "label"), sentences(200, seed, topics), strict=True):
            (folder / file).write_text("\n".join(lines))
    intents.run(intents.Preset(str(TINY_BERT), flipped=0), tmp_path, tmp_path / "out", 0)
    rows = json.loads((tmp_path / "out" / "results.json").read_bytes())["rows"]
    assert [row["auroc"] for row in rows[:4]] == pytest.approx([0.5] * 4, abs=0.1)
    assert rows[4]["auroc"] > 0.95


def test_a_copy_counts_as_found_only_beside_its_original(tiny_hub):
    changes = {"same": lambda text, _: text, "other": lambda text, _: text[::-1]}
    rows = leaks.measure(sentences(90, seed=0)[0], changes, 5, np.random.default_rng(0))
    assert [row["paired"] for row in rows[:2]] == [1, 0]
