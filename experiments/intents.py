"""Questions that an assistant was not built for, and wrong labels among those that it was."""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import bnnood
from bnnood.features.sentences import HUB_NAME, SentenceEncoder
from experiments.lib import common, decisions, label_rivals, rivals
from experiments.lib.decisions import Scores
from experiments.lib.intent_sets import Questions, find_intent_sets, read_questions
from experiments.lib.tables import Row, markdown_table, over_seeds

OUTLIERS = {"unseen intents": "id-oos", "other topics": "ood-oos"}


class Preset(NamedTuple):
    encoder: str = HUB_NAME
    fitted: int = 1500
    tested: int = 2000
    """The most from each set."""
    flipped: float = 0.1


PRESETS = {
    "laptop": Preset(),
    "multilingual": Preset(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", flipped=0
    ),
}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    encoder = SentenceEncoder.named(preset.encoder)
    rows = []
    sources = {}
    for folder in find_intent_sets(data_dir):
        print(folder.name, file=sys.stderr)
        fitted = read_questions(folder / "train").sample(preset.fitted, rng)
        places = [folder, *(folder / name for name in OUTLIERS.values())]
        tested = [read_questions(x / "test").sample(preset.tested, rng).texts for x in places]
        embeddings = encoder.encode(fitted.texts)
        own = _detection(preset, fitted, tested, embeddings, encoder, seed)
        rows += [row | {"data": f"{folder.name}: {row['data']}"} for row in own]
        if preset.flipped:
            rows += [{"labels": folder.name} | x for x in _audit(preset, fitted, embeddings, seed)]
        sources[folder.name] = (
            f"{folder.name}: {len(fitted.texts):,} questions of {len(set(fitted.intents))} intents "
            "to fit; {:,} of those intents, {:,} of unseen ones and {:,} on other topics to test"
        ).format(*map(len, tested))
    text = table(rows) + (f"\n{label_rivals.table(rows)}" if preset.flipped else "")
    common.write_results(out, text, rows, preset, seed, sources)


def table(rows: list[Row]) -> str:
    lines = over_seeds([row for row in rows if "data" in row], ["data", "method"])
    columns = {"data": "outliers", "method": "method"} | decisions.COLUMNS
    return markdown_table(lines, columns) + "\nIn %.\n"


def _detection(
    preset: Preset,
    fitted: Questions,
    tested: list[list[str]],
    embeddings: np.ndarray,
    encoder: SentenceEncoder,
    seed: int,
) -> list[Row]:
    detector = bnnood.fit(fitted.texts, fitted.intents, encoder=preset.encoder, seed=seed)
    ordinary, *results = map(detector.score, tested)
    new = encoder.encode(tested[0]), encoder.encode(tested[1] + tested[2])
    others = {
        "nearest neighbour": rivals.nearest_neighbour(embeddings, *new),
        "Mahalanobis": rivals.mahalanobis(embeddings, fitted.intents, *new),
        "a linear probe's confidence": rivals.linear_probe(embeddings, fitted.intents, *new),
    }
    parts = slice(len(tested[1])), slice(len(tested[1]), None)
    rows = []
    for name, result, part in zip(OUTLIERS, results, parts, strict=True):
        own = [decisions.default_row(ordinary, result)]
        for method, (calibration, usual, outliers) in others.items():
            own.append(decisions.rival_row(method, Scores(calibration, usual, outliers[part])))
        rows += [{"data": name} | row for row in own]
    return rows


def _audit(preset: Preset, fitted: Questions, embeddings: np.ndarray, seed: int) -> list[Row]:
    truth = np.unique(fitted.intents, return_inverse=True)[1]
    labels = label_rivals.flipped(truth, preset.flipped, np.random.default_rng(seed))
    with decisions.noted_warnings():
        found = bnnood.audit(fitted.texts, labels, encoder=preset.encoder, seed=seed)
        return label_rivals.beside_rivals(found, embeddings, labels, truth, seed)


if __name__ == "__main__":
    common.main("intents", run, PRESETS, __doc__)
