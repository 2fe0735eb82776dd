import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from sklearn.datasets import load_digits, load_sample_image
from synthetic import TINY_BERT, blobs, sentences

import bnnood
from bnnood import BnnoodError, BnnoodWarning
from bnnood.auditing.alignment import SIDE, misfits
from bnnood.auditing.duplicates import find_copies
from bnnood.auditing.reading import Traits


def thumbnail(image):
    return np.asarray(image.convert("L").resize((SIDE, SIDE)))


@pytest.fixture(scope="module")
def photographs():
    """Parts of one, which do not overlap."""
    whole = Image.fromarray(load_sample_image("china.jpg"))
    return [
        whole.crop((x, y, x + 100, y + 80)) for x in range(0, 600, 100) for y in (180, 260, 340)
    ]


def test_a_crop_fits_its_photograph_mirrored_or_not_and_fits_no_other(photographs):
    crops = [image.crop((17, 3, 97, 67)) for image in photographs]
    crops[::2] = map(ImageOps.mirror, crops[::2])
    thumbnails = np.array([thumbnail(image) for image in photographs + crops])
    rows = np.arange(len(crops))
    assert misfits(thumbnails, np.c_[rows, rows + len(rows)]).max() < 0.02
    assert misfits(thumbnails, np.c_[np.roll(rows, 1), rows + len(rows)]).min() > 0.3


def test_parts_that_all_look_alike_are_no_copies_but_a_mirror_image_is(photographs):
    rng = np.random.default_rng(0)
    parts = (thumbnail(photographs[4]) + rng.normal(0, 4, (20, SIDE, SIDE))).clip(0, 255)
    parts = np.uint8([*parts, parts[0, :, ::-1]])
    points = np.float32(rng.normal(size=(20, 8))[[*range(20), 0]])
    copy_of = find_copies(Traits(np.arange(21), thumbnails=parts), points)
    assert copy_of[0] == copy_of[20]
    assert len(set(copy_of)) == 20


@pytest.mark.filterwarnings("ignore:There are no labels")
class TestWithoutLabels:
    def test_exact_and_rounded_rows_leak_and_others_do_not(self):
        first, second = blobs(200, seed=0)[0], blobs(50, seed=1)[0]
        first[8] = first[7]
        second[3], second[4] = first[7], first[90].round(2)
        found = bnnood.audit(first, against=second)
        assert found.leaks == [(7, 3), (8, 3), (90, 4)]
        assert found.to_frame()["leak"].dropna().to_dict() == {7: 3, 8: 3, 90: 4}
        assert np.flatnonzero(found.duplicate_group > 0).tolist() == [7, 8]
        assert found.headline.endswith(
            "1 duplicate group among 200 inputs; 2 of the second set's 50 leaked"
        )

    def test_a_table_is_matched_by_its_columns_names_and_not_by_its_keys(self):
        rng = np.random.default_rng(0)
        first = pd.DataFrame(rng.normal(size=(60, 4)), columns=list("abcd"))
        first["id"] = [f"row{row}" for row in range(60)]
        second = first[5:7].assign(id=["x", "y"])[["id", *"dcba"]]
        assert bnnood.audit(first, against=second).leaks == [("row5", "x"), ("row6", "y")]

    def test_rows_that_repeat_by_nature_are_not_called_leaks(self):
        first, second = np.random.default_rng(0).integers(0, 3, (2, 100, 2))
        with pytest.warns(BnnoodWarning, match="no leak can be told"):
            assert bnnood.audit(first, against=second).leaks == []

    def test_a_mirrored_digit_is_a_copy(self):
        images = np.uint8(load_digits().images[:200] * 15)
        assert bnnood.audit(images, against=images[[2, 14], :, ::-1]).leaks == [(2, 0), (14, 1)]

    def test_the_command_shows_each_leaked_text_beside_its_copy(self, command, tmp_path):
        first, second = sentences(60, seed=0)[0], sentences(9, seed=1)[0]
        second[2] = f"<{first[11].upper()}>"
        for name, texts in (("first.txt", first), ("second.txt", second)):
            (tmp_path / name).write_text("\n".join(texts))
        line = ["audit", "first.txt", "--against", "second.txt", "--encoder", TINY_BERT]
        command(*line)
        assert "Leaks: 1 pair" in command(*line, "--report", "a.html").stdout
        leaks = (tmp_path / "a.html").read_text().split("<h2")[1]
        assert first[11] in leaks
        assert f"&lt;{first[11].upper()}&gt;" in leaks


def test_labels_are_judged_in_the_embeddings_of_the_users_model():
    rng = np.random.default_rng(0)
    truth = np.arange(200) % 2
    # The classes show only in the size of a wave, which the model knows.
    rows = np.c_[rng.choice([-1, 1], 200) * (1 + 4 * truth), rng.normal(size=(200, 40)) * 30]
    rows[:, 0] += rng.normal(0, 0.3, 200)
    labels = np.where(np.arange(200) < 10, 1 - truth, truth)

    def model(key, x):
        return bnnood.Output(abs(x[:4]) / np.array([1, 30, 30, 30]))

    order = rng.permutation(200)
    found = bnnood.audit(rows[order], labels[order], model=model)
    assert sorted(order[found.label_issue]) == list(range(10))
    with pytest.raises(BnnoodError, match="not both"):
        bnnood.audit(rows, labels, model=model, encoder="pixels")
