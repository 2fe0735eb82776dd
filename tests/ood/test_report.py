import csv
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image
from synthetic import blobs, static, stripes, write_images

import bnnood
from bnnood.ood.report.summary import Summary
from bnnood.stats.flags import Rule

FDR = Rule("fdr", 0.1, "bh")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.sources = [], "", []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_file_names_stay_text_and_the_page_is_self_contained(image_detector, tmp_path):
    names = ["<b>x.png", "=1+1.png", 'a,"b".png']
    result = image_detector.score(write_images(tmp_path / "new", static(3, seed=0), names))
    bnnood.write_report(result, tmp_path / "report.html", fdr=0.05)
    page = Page(tmp_path / "report.html")
    assert all(name in page.text for name in [*names, "3 of 3 inputs flagged", "at most 5%"])
    assert not {"b", "script", "link"} & set(page.tags)
    assert [source[:11] for source in page.sources] == ["data:image/"] * (1 + 3 * 4)

    Summary(result, Rule("fdr", 0.05, "bh")).write_csv(tmp_path / "scores.csv")
    rows = list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))
    assert [row["id"] for row in rows] == ["<b>x.png", "'=1+1.png", 'a,"b".png']
    assert [float(row["score"]) for row in rows] == result.score.tolist()
    assert ",".join(rows[0]) == "id,score,p_value,is_ood,prediction,suspect,reason"
    assert all(row["suspect"] == "true" and "view" in row["reason"] for row in rows)


def test_arrays_get_thumbnails_and_embeddings_a_table(image_detector, embedding_detector, tmp_path):
    images = image_detector.score(stripes(60, seed=3)[0] / 255)
    bnnood.write_report(images, tmp_path / "images.html", alpha=0.1)
    sources = Page(tmp_path / "images.html").sources
    assert sum(source.startswith("data:image/png") for source in sources) == 1 + 48
    row = embedding_detector.score(np.zeros(8))
    bnnood.write_report(row, tmp_path / "rows.html", fwer=0.01)
    assert Page(tmp_path / "rows.html").tags.count("tr") == 2
    with pytest.raises(bnnood.BnnoodError, match="needs 999 calibration inputs"):
        bnnood.write_report(row, tmp_path / "rows.html", fwer=0.001)


@pytest.mark.parametrize(
    ("noise", "verdict"), [(1, "No sign"), (1.25, "has shifted (p"), (0.7, "drifted")]
)
def test_a_shift_of_the_whole_batch_is_reported(embedding_detector, noise, verdict):
    rows, labels = blobs(300, seed=4)
    centres = 5 * np.eye(3, 8)[labels]
    result = embedding_detector.score(centres + noise * (rows - centres))
    assert verdict in Summary(result, FDR).shift


def test_every_flagged_row_is_on_a_page_with_its_date(tmp_path):
    days = pd.date_range("2020-01-01", periods=1300)
    rows = pd.DataFrame(blobs(1300, seed=0)[0]).add_prefix("sensor ").assign(day=days)
    later = rows[600:].assign(**{"sensor 7": 40})
    bnnood.write_report(bnnood.fit(rows[:600]).score(later), tmp_path / "report.html", alpha=0.05)
    page = Page(tmp_path / "report.html")
    assert all(f"{day:%Y-%m-%d}" in page.text for day in later["day"])
    assert page.tags.count("section") == 2
    assert {"#page-1", "#page-2"} < set(page.sources)


def test_a_photograph_is_dated_by_its_own_tag(image_detector, tmp_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2019:05:04 03:02:01"
    Image.fromarray(static(1, seed=0)[0]).save(tmp_path / "a.jpg", exif=exif)
    bnnood.write_report(image_detector.score(tmp_path / "a.jpg"), tmp_path / "report.html")
    assert "taken 2019-05-04 03:02:01" in Page(tmp_path / "report.html").text
