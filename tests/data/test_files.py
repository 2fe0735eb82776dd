import io
import struct
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image
from synthetic import blobs, stripes, write_images

from bnnood import BnnoodError, BnnoodWarning
from bnnood.data import conversion, survey
from bnnood.data.groups import groups_of
from bnnood.data.labels import labels_of
from bnnood.data.opening import open_inputs

IMAGES, _ = stripes(6, seed=5)
PICTURE = Image.fromarray(IMAGES[0])


def test_files_score_as_their_arrays_do(image_detector, tmp_path):
    expected = image_detector.score(IMAGES).score
    write_images(tmp_path / "folder", IMAGES, [f"{i}.png" for i in range(6)])
    np.save(tmp_path / "images.npy", np.asfortranarray(IMAGES))
    np.savez_compressed(tmp_path / "images.npz", Images=IMAGES, label=np.arange(6))
    for name in ("folder", "images.npy", "images.npz"):
        np.testing.assert_array_equal(image_detector.score(tmp_path / name).score, expected)
    single = image_detector.score(str(tmp_path / "folder" / "3.png"))
    assert (list(single.id), single.score) == (["3.png"], pytest.approx(expected[3], rel=1e-4))


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_sixteen_bit_grey_scores_as_its_eight_bit_twin(image_detector, tmp_path, suffix):
    grey = IMAGES[0, ..., 0]
    write_images(tmp_path, [grey, grey.astype(np.uint16) * 257], ["a.png", f"b.{suffix}"])
    eight, sixteen = image_detector.score(tmp_path).score
    assert sixteen == pytest.approx(eight, rel=1e-4)


def test_exif_orientation_is_applied(image_detector, tmp_path):
    exif, picture = Image.Exif(), PICTURE.resize((48, 48))
    exif[0x0112] = 6
    picture.save(tmp_path / "a.jpg", quality=100, subsampling=0)
    picture.rotate(90).save(tmp_path / "b.jpg", quality=100, subsampling=0, exif=exif)
    result = image_detector.score(tmp_path)
    assert result.score[1] == pytest.approx(result.score[0], rel=0.05)
    assert result.prediction[0] == result.prediction[1]


def test_a_mixed_folder_is_read_whole(image_detector, tmp_path):
    for mode in ("1", "L", "LA", "P", "RGB", "RGBA"):
        PICTURE.convert(mode).save(tmp_path / f"{mode}.png")
    PICTURE.resize((50, 30)).convert("CMYK").save(tmp_path / "wide.JPG")
    for junk in (".DS_Store", "._RGB.png", "notes.txt", "Thumbs.db"):
        (tmp_path / junk).write_bytes(b"\0junk")
    result = image_detector.score(tmp_path)
    scores = dict(zip(result.id, result.score, strict=True))
    assert len(scores) == 7
    assert scores["RGBA.png"] == scores["RGB.png"]
    assert scores["LA.png"] == scores["L.png"]


@pytest.mark.parametrize("kept_bytes", [0, 200])
def test_a_corrupt_image_is_named(image_detector, tmp_path, kept_bytes):
    write_images(tmp_path, IMAGES[:2], ["bad.png", "good.png"])
    (tmp_path / "bad.png").write_bytes((tmp_path / "bad.png").read_bytes()[:kept_bytes])
    with pytest.raises(BnnoodError, match=r"bad\.png is not a readable image"):
        image_detector.score(tmp_path)
    with pytest.warns(BnnoodWarning, match=r"Skipped: .*bad\.png"):
        assert image_detector.score(tmp_path, skip_unreadable=True).id == ["good.png"]


def test_photos_in_an_unsupported_format_are_not_dropped_silently(tmp_path):
    write_images(tmp_path, IMAGES[:1], ["a.png"])
    (tmp_path / "phone.HEIC").touch()
    with pytest.warns(BnnoodWarning, match=r"phone\.HEIC"):
        open_inputs(tmp_path)


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_a_decompression_bomb_is_refused_from_its_header(tmp_path, side):
    PICTURE.save(tmp_path / "bomb.png")
    data = (tmp_path / "bomb.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    forged = data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    (tmp_path / "bomb.png").write_bytes(forged)
    with pytest.raises(BnnoodError, match="120,000,000 pixels"):
        open_inputs(tmp_path)


def test_an_oversized_archive_is_refused_from_its_header(tmp_path):
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": (10**8, 512)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(tmp_path / "big.npz", "w") as archive:
        archive.writestr("embedding.npy", header.getvalue())
    with pytest.raises(BnnoodError, match="over the limit of 8 GiB"):
        open_inputs(tmp_path / "big.npz")


def test_pickles_and_unclear_files_are_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]))
    np.savez(tmp_path / "objects.npz", embedding=np.array([{}]))
    (tmp_path / "table.doc").touch()
    (tmp_path / "empty").mkdir()
    for name, message in [
        ("objects.npy", "never unpickled"),
        ("objects.npz", "never unpickled"),
        ("table.doc", "Cannot read"),
        ("empty", "no images"),
        ("absent", "no file or folder"),
    ]:
        with pytest.raises(BnnoodError, match=message):
            open_inputs(tmp_path / name)


def test_an_npy_file_is_read_in_bounded_pieces(embedding_detector, tmp_path):
    rows = blobs(10_000, seed=0)[0]
    np.save(tmp_path / "rows.npy", rows)
    inputs = open_inputs(tmp_path / "rows.npy")
    assert max(map(len, survey.for_embeddings(inputs).chunks(inputs))) == 4096
    streamed = embedding_detector.score(tmp_path / "rows.npy").score
    np.testing.assert_array_equal(streamed[-5:], embedding_detector.score(rows[-5:]).score)


def test_subfolders_give_classes_and_groups(tmp_path):
    names = ["cat/ann/1.png", "cat/ann/2.png", "cat/bo/1.png", "dog/cy/1.png"]
    inputs = open_inputs(write_images(tmp_path / "data", IMAGES[:4], names))
    classes, targets = labels_of(inputs, None)
    assert classes[targets].tolist() == ["cat", "cat", "cat", "dog"]
    assert labels_of(inputs, False) == (None, None)
    assert groups_of(inputs, "folder").tolist() == [0, 0, 1, 2]
    rows = [f"{group};{name}" for group, name in zip("abab", names, strict=True)]
    (tmp_path / "groups.csv").write_text("\n".join(["Visits", "", "Group;ID", *rows[::-1]]))
    assert groups_of(inputs, tmp_path / "groups.csv").tolist() == [0, 1, 0, 1]
    (tmp_path / "groups.csv").write_text("\n".join(["group;id", *rows[:3]]))
    with pytest.raises(BnnoodError, match=r"no group for the id dog/cy/1\.png"):
        groups_of(inputs, tmp_path / "groups.csv")
    with pytest.raises(BnnoodError, match=r"stray\.png is in none"):
        labels_of(open_inputs(write_images(tmp_path / "data", IMAGES[:1], ["stray.png"])), None)


def test_a_groups_table_matches_names_however_the_system_spells_them(tmp_path):
    inputs = open_inputs(write_images(tmp_path / "data", IMAGES[:2], ["a/e\u0301.png", "b.png"]))
    (tmp_path / "groups.csv").write_bytes("id,group\na\\\u00e9.png,y\nb.png,x".encode())
    assert groups_of(inputs, tmp_path / "groups.csv").tolist() == [1, 0]


def test_floats_in_their_own_units_are_kept_and_watched():
    standardised = (IMAGES - 128.0) / 50
    chosen = survey.for_network(open_inputs(standardised))
    kept = chosen.convert(open_inputs(standardised), range(6))
    np.testing.assert_allclose(kept, standardised, rtol=1e-6)
    with pytest.raises(BnnoodError, match="another scale"):
        chosen.convert(open_inputs(IMAGES), range(6))


@pytest.mark.parametrize("name", ["rows.npy", "rows.csv"])
def test_a_table_is_not_taken_for_one_grey_image(tmp_path, name):
    rows = np.random.default_rng(0).random((30, 12))
    np.save(tmp_path / "rows.npy", rows)
    np.savetxt(tmp_path / "rows.csv", rows, delimiter=",")
    fitted_on_a_folder = conversion.Conversion("image", (16, 16, 1))
    assert len(fitted_on_a_folder.batched(open_inputs(IMAGES[0, ..., 0]))) == 1
    with pytest.raises(BnnoodError, match="of a table"):
        fitted_on_a_folder.batched(open_inputs(tmp_path / name))
