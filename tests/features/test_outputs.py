import numpy as np
import pytest
from synthetic import blobs

import bnnood
from bnnood import BnnoodError, BnnoodWarning, Output

(FITTED, LABELS), (HELD_OUT, _), (NEW, _) = blobs(200, 0), blobs(100, 1), blobs(30, 2)


def outputs(rows):
    return Output(rows[..., :6], rows[..., :3], rows[..., 5:])


@pytest.fixture(scope="module")
def expected():
    with pytest.warns(BnnoodWarning, match="Every draw"):
        detector = bnnood.fit(FITTED, LABELS, model=lambda _, x: outputs(x), calibration=HELD_OUT)
    return detector.score(NEW)


def test_precomputed_outputs_give_what_their_model_gives(expected):
    detector = bnnood.fit(outputs(FITTED), LABELS, calibration=outputs(HELD_OUT))
    batches = (outputs(rows) for rows in np.split(NEW, [7]))
    for result in (detector.score(outputs(NEW)), detector.score(batches)):
        np.testing.assert_allclose(result.score, expected.score, rtol=1e-4)
        np.testing.assert_array_equal(result.prediction, expected.prediction)
    assert detector.score(outputs(NEW[3])).p_value == expected.p_value[3]
    with pytest.raises(BnnoodError, match=r"logits of width 3.*has embeddings of width 6\."):
        detector.score(NEW[:, :6])
    with pytest.raises(BnnoodError, match="one row for each embedding"):
        detector.score(Output(NEW[:, :6], NEW[:5, :3]))


def test_logits_in_an_npz_are_used(expected, command, tmp_path):
    for name, rows in {"fitted": FITTED, "held": HELD_OUT, "new": NEW}.items():
        labels = {"labels": LABELS} if name == "fitted" else {}
        np.savez(tmp_path / name, **outputs(rows)._asdict(), **labels)
    command("fit", "fitted.npz", "--calibration", "held.npz", "--out", "guard")
    result = bnnood.load(tmp_path / "guard").score(tmp_path / "new.npz")
    np.testing.assert_allclose(result.reasons["margin"], expected.reasons["margin"], rtol=1e-4)


def test_a_changed_mix_is_told_in_the_users_labels():
    def among_ten(rows):
        return Output(rows, np.pad(rows[:, :3], [(0, 0), (7, 0)]))

    detector = bnnood.fit(among_ten(FITTED), LABELS + 7, calibration=among_ten(HELD_OUT))
    rows, labels = blobs(150, seed=3)
    assert detector.score(among_ten(rows[labels == 1])).shift.detail.startswith("class 8 went")


def test_a_detector_of_embeddings_passes_over_logits(embedding_detector):
    with_logits = embedding_detector.score(Output(NEW, NEW[:, :3]))
    np.testing.assert_array_equal(with_logits.score, embedding_detector.score(NEW).score)
