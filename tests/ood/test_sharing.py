"""A saved detector and a report may be sent to others."""

import shutil

import pytest
from synthetic import static, stripes, write_images
from twins import onnx_twin

import bnnood
from bnnood import BnnoodError
from bnnood.runtime import places
from bnnood.runtime.cache import cache_folder

pytestmark = pytest.mark.filterwarnings("ignore:Every draw of this model is the same")

IMAGES = stripes(50, seed=0)[0]
NAMES = [f"{row:02}.png" for row in range(30)]
JPEG = b"\xff\xd8\xff\xe0"


@pytest.fixture
def fit(tmp_path):
    (tmp_path / "models").mkdir()
    model = onnx_twin(tmp_path / "models" / "net.onnx")
    return lambda data: bnnood.fit(data, model=model, calibration=IMAGES[30:], mean=0.5)


@pytest.fixture
def photos(tmp_path):
    return write_images(tmp_path / "private" / "photos", IMAGES[:30], NAMES)


def nearest_pictures(detector, folder):
    """How many the report on one odd image shows."""
    odd = write_images(folder / "new", static(1, seed=0), ["odd.png"])
    bnnood.write_report(detector.score([odd / "odd.png"]), folder / "report.html", alpha=0.1)
    page = (folder / "report.html").read_text()
    assert str(folder) not in page
    assert "odd.png" in page
    return page.count("data:image/jpeg")


@pytest.mark.parametrize("as_list", [False, True])
def test_a_file_holds_no_path_and_no_picture_but_its_owner_loses_nothing(
    fit, photos, tmp_path, as_list
):
    detector = fit([photos / name for name in NAMES] if as_list else photos)
    detector.save(tmp_path / "out" / "guard")
    content = (tmp_path / "out" / "guard").read_bytes()
    assert [x for x in (tmp_path.name.encode(), b"private", b"models", JPEG) if x in content] == []
    loaded = bnnood.load(tmp_path / "out" / "guard")
    assert nearest_pictures(loaded, tmp_path) == 3
    for nearest in loaded.score(IMAGES[:2]).nearest[0]:
        assert nearest in [str(photos / name) if as_list else name for name in NAMES]


def test_a_colleague_puts_the_model_and_any_images_beside_the_file(fit, photos, tmp_path):
    theirs = tmp_path / "theirs"
    fit(photos).save(theirs / "guard")
    shutil.rmtree(cache_folder("places"))
    with pytest.raises(BnnoodError, match="as --model"):
        bnnood.load(theirs / "guard")
    shutil.copy(tmp_path / "models" / "net.onnx", theirs)
    assert nearest_pictures(bnnood.load(theirs / "guard"), tmp_path) == 0
    shutil.copytree(photos, theirs / "photos")
    assert nearest_pictures(bnnood.load(theirs / "guard"), tmp_path) == 3
    write_images(theirs / "photos", static(30, seed=1), NAMES)
    assert nearest_pictures(bnnood.load(theirs / "guard"), tmp_path) == 0


@pytest.mark.parametrize("in_files", [False, True])
def test_thumbnails_are_saved_on_request(fit, photos, tmp_path, in_files):
    detector = fit(photos if in_files else IMAGES[:30])
    assert nearest_pictures(detector, tmp_path) == 3
    detector.save(tmp_path / "bare")
    detector.save(tmp_path / "full", thumbnails=True)
    shutil.rmtree(photos)
    assert nearest_pictures(bnnood.load(tmp_path / "bare"), tmp_path) == 0
    assert nearest_pictures(bnnood.load(tmp_path / "full"), tmp_path) == 3


@pytest.mark.filterwarnings("ignore::bnnood.BnnoodWarning")
def test_an_audits_report_names_no_path(photos, tmp_path):
    for data in (photos, [photos / name for name in NAMES]):
        bnnood.audit(data, stripes(50, seed=0)[1][:30]).write_report(tmp_path / "audit.html")
        assert tmp_path.name not in (tmp_path / "audit.html").read_text()


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (["/data/cats/1.png", "/data/dogs/1.png"], ["cats/1.png", "dogs/1.png"]),
        (["/data/ann/1.png", "/mnt/2.png"], ["1.png", "2.png"]),
        (["/home/ann/1.png", "/home/bob/2.png"], ["1.png", "2.png"]),
        (["/cart/pay", "a/1.png", 7], ["/cart/pay", "a/1.png", 7]),
    ],
)
def test_ids_keep_what_tells_them_apart(ids, expected, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    assert [places.shortened(name, places.common_folder(ids)) for name in ids] == expected
