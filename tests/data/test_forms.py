"""Each form in which the same inputs can come gives the same result."""

import weakref

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from synthetic import blobs, orders, static, stripes, write_images

import bnnood
from bnnood import BnnoodError, BnnoodWarning
from bnnood.data import streams
from bnnood.data.opening import open_inputs

IMAGES, LABELS = stripes(11, seed=5)
ROWS = blobs(50, seed=5)[0]


class Examples:
    """As PyTorch's and tensorflow-datasets' data sets are: numbered, and no more."""

    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, row):
        return self.items[row]


def batches(*arrays):
    return list(zip(*(np.split(array, [4, 8]) for array in arrays), strict=True))


IMAGE_FORMS = {
    "channels first": lambda: IMAGES.transpose(0, 3, 1, 2),
    "PIL": lambda: [Image.fromarray(image) for image in IMAGES],
    "batches": lambda: iter(np.split(IMAGES, [4, 8])),
    "a list of batches": lambda: np.split(IMAGES, [4, 8]),
    "labelled batches": lambda: batches(IMAGES, LABELS),
    "dictionaries": lambda: ({"image": x, "label": y} for x, y in batches(IMAGES, LABELS)),
    "examples": lambda: Examples([{"image": image, "id": b"x"} for image in IMAGES]),
    "labelled examples": lambda: zip(IMAGES / 255, LABELS, strict=True),
    "bare examples": lambda: iter(IMAGES.transpose(0, 3, 1, 2) / 255),
    "PIL examples": lambda: Examples([(Image.fromarray(image), "a") for image in IMAGES]),
}


@pytest.mark.parametrize("form", IMAGE_FORMS)
def test_images_in_any_form(image_detector, form):
    result = image_detector.score(IMAGE_FORMS[form]())
    np.testing.assert_array_equal(result.score, image_detector.score(IMAGES).score)
    assert len(result.id) == 11


@pytest.mark.parametrize("form", ["labelled batches", "dictionaries", "labelled examples"])
def test_labels_come_with_an_iterable(form):
    np.testing.assert_array_equal(open_inputs(IMAGE_FORMS[form]()).labels, LABELS)


@pytest.mark.parametrize("form", [list, iter, pd.Series, lambda paths: np.array(paths, str)])
def test_paths_are_their_own_ids(image_detector, tmp_path, form):
    names = [f"{row:02}.png" for row in range(11)]
    paths = [write_images(tmp_path, IMAGES, names) / name for name in names]
    result = image_detector.score(form(paths[::-1]))
    np.testing.assert_array_equal(result.score, image_detector.score(IMAGES).score[::-1])
    assert list(result.id) == [str(path) for path in paths[::-1]]


def test_a_missing_file_in_a_list_is_named_or_skipped_with_its_label(tmp_path):
    write_images(tmp_path, IMAGES[:2], ["a.png", "c.png"])
    data = {"image": [tmp_path / f"{name}.png" for name in "abc"], "label": [1, 2, 3]}
    with pytest.raises(BnnoodError, match=r"b\.png"):
        open_inputs(data)
    with pytest.warns(BnnoodWarning, match=r"b\.png"):
        assert open_inputs(data, skip_unreadable=True).labels == [1, 3]


def test_examples_of_several_sizes_are_resized(image_detector):
    larger = np.asarray(Image.fromarray(IMAGES[1]).resize((20, 16)))
    result = image_detector.score(Examples([IMAGES[0], larger]))
    assert result.score[0] == image_detector.score(IMAGES[:2]).score[0]
    assert result.prediction[1] == ["across", "down"][LABELS[1]]


def test_an_iterable_is_not_held_and_still_has_a_report(image_detector, monkeypatch, tmp_path):
    monkeypatch.setattr(streams, "_PIECE_INPUTS", 64)
    images = np.concatenate([stripes(300, seed=6)[0], static(3, seed=0)])
    pieces = []
    join = streams._join_inputs

    def watched_join(*arguments):
        assert sum(piece() is not None for piece in pieces) <= 1
        pieces.append(weakref.ref(joined := join(*arguments)))
        return joined

    monkeypatch.setattr(streams, "_join_inputs", watched_join)
    result = image_detector.score(iter(np.array_split(images, 20)))
    whole = image_detector.score(images)
    assert (len(pieces), list(result.id), result.shift) == (4, list(whole.id), whole.shift)
    for name, scored in {"streamed": result, "whole": whole}.items():
        bnnood.write_report(scored, tmp_path / name, alpha=0.05)
    assert (tmp_path / "streamed").read_text() == (tmp_path / "whole").read_text()


def test_a_loader_may_reuse_its_memory(embedding_detector):
    def loader():
        buffer = np.empty((10, 8))
        for buffer[:] in np.split(ROWS, 5):
            yield buffer

    expected = embedding_detector.score(ROWS).score
    np.testing.assert_array_equal(embedding_detector.score(loader()).score, expected)
    np.testing.assert_array_equal(
        embedding_detector.recalibrate(loader()).calibration_scores, expected
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (iter([]), "only once"),
        (iter([ROWS, ROWS[:, :3]]), r"\(3,\) and \(8,\)"),
        (iter("ab"), "There are texts"),
    ],
)
def test_bad_iterables_are_explained(embedding_detector, data, message):
    with pytest.raises(BnnoodError, match=message):
        embedding_detector.score(data)


def test_bfloat16_and_object_arrays_are_read():
    assert open_inputs(jnp.ones((2, 3), "bfloat16")).array.dtype == np.float32
    assert open_inputs(np.array([[1.5, True]], object)).array.tolist() == [[1.5, 1]]


NEW = orders(40, seed=1).set_axis([f"order {row}" for row in range(40)])


def test_a_frame_its_csv_and_its_parquet_file_agree(orders_detector, tmp_path):
    expected = orders_detector.score(NEW).to_frame()
    assert expected.index.tolist() == expected["id"].tolist() == NEW.index.tolist()
    reordered = NEW[NEW.columns[::-1]]
    reordered.to_csv(tmp_path / "new.csv")
    reordered.to_parquet(tmp_path / "new.parquet")
    chunks = pd.read_csv(tmp_path / "new.csv", index_col=0, chunksize=7)
    typed = reordered.convert_dtypes().astype({"region": "category"})
    for data in (reordered, typed, tmp_path / "new.csv", tmp_path / "new.parquet", chunks):
        pd.testing.assert_frame_equal(orders_detector.score(data).to_frame(), expected)
    lone = orders_detector.score(NEW.iloc[3]).score  # It is not padded, so it rounds differently.
    assert lone == pytest.approx([expected["score"].iloc[3]], rel=1e-5)


def test_dummies_and_a_numeric_id_are_read():
    fitted, new = (pd.get_dummies(orders(n, seed=n).drop(columns="age")) for n in (200, 300))
    detector = bnnood.fit(fitted.assign(id=range(200)), calibration=new[:100])
    result = detector.score(new[100:].assign(id=range(5000, 5200)))
    assert (result.id[0], result.flag(alpha=0.05).mean() < 0.12) == (5000, True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.drop(columns="price"), "it lacks price"),
        (lambda frame: frame.rename(columns={"age": "years"}), "lacks age, and it adds years"),
        (lambda frame: [frame, frame.drop(columns="gift")], "the column gift"),
        (lambda frame: frame.assign(age=[[1, 2]] * 40), "Column age holds several"),
    ],
)
def test_a_wrong_column_is_named(orders_detector, change, message):
    with pytest.raises(BnnoodError, match=message):
        orders_detector.score(change(NEW))


def test_columns_that_share_no_name_get_a_warning(orders_detector):
    with pytest.warns(BnnoodWarning, match="lacks weight.*by position"):
        orders_detector.score(NEW.add_prefix("new_"))


def test_an_own_model_gets_a_frames_columns_in_the_fitted_order():
    fitted, held_out = (pd.DataFrame(blobs(60, seed)[0], columns=[*"abcdefgh"]) for seed in (0, 1))
    with pytest.warns(BnnoodWarning, match="Every draw"):
        detector = bnnood.fit(fitted, model=lambda _, x: x[:4], calibration=held_out)
    reordered = detector.score(held_out[[*"hgfedcba"]])
    np.testing.assert_array_equal(reordered.score, detector.calibration_scores)


def test_a_damaged_parquet_file_is_named(tmp_path):
    (tmp_path / "rows.parquet").write_text("a,b\n1,2\n")
    with pytest.raises(BnnoodError, match=r"rows\.parquet is damaged"):
        open_inputs(tmp_path / "rows.parquet")
