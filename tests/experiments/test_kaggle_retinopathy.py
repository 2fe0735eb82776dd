import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import write_images

from bnnood import BnnoodError, BnnoodWarning
from experiments.lib.kaggle_retinopathy import read_grades
from experiments.lib.named_data import load_named

GRADES = "image,level\n10_left,0\n10_right,3\n9_left,1\n"


@pytest.fixture
def kaggle(tmp_path):
    images = [np.full((90, 120, 3), grey, np.uint8) for grey in (50, 100, 150, 200)]
    names = ["train/10_left.jpeg", "train/10_right.JPG", "train/9_left.png", "test/1_left.jpeg"]
    (write_images(tmp_path / "drd", images, names) / "trainLabels.csv").write_text(GRADES)
    return tmp_path / "drd"


def test_the_kaggle_folder_gives_each_graded_eye(kaggle):
    images, grades, _, columns = load_named("drd", "train", kaggle.parent)
    assert images.shape == (3, 64, 64, 3)
    found = [columns["patient"], columns["eye"], grades, images[:, 0, 0, 0]]
    assert np.transpose(found).tolist() == [[9, 0, 1, 150], [10, 0, 0, 50], [10, 1, 3, 100]]


def test_a_partial_download_is_announced(kaggle):
    (kaggle / "train" / "9_left.png").unlink()
    with pytest.warns(BnnoodWarning, match="2 of the 3"):
        load_named("drd", "train", kaggle.parent)


def test_no_download_says_where_to_put_it(tmp_path):
    with pytest.raises(BnnoodError, match=r"no trainLabels\.csv in .*drd.*Kaggle"):
        load_named("drd", "train", tmp_path)


@given(
    separator=st.sampled_from(",;\t"),
    above=st.sampled_from(["", "\ufeff", "Grades of 2015\n\n"]),
    case=st.sampled_from([str.lower, str.upper]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_grades_as_spreadsheets_save_them(tmp_path_factory, separator, above, case, ending):
    path = tmp_path_factory.mktemp("grades") / "grades.csv"
    path.write_bytes((above + case(GRADES).replace(",", separator).replace("\n", ending)).encode())
    assert read_grades(path) == {(10, 0): 0, (10, 1): 3, (9, 0): 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,grade\n10_left,0\n", "header row"),
        (GRADES + "11_left,5\n", "Line 5"),
        (GRADES + "11,0\n", "Line 5"),
        (GRADES + "10_left,2\n", "second level"),
    ],
)
def test_doubtful_grades_are_refused(tmp_path, text, message):
    (tmp_path / "grades.csv").write_text(text)
    with pytest.raises(BnnoodError, match=message):
        read_grades(tmp_path / "grades.csv")
