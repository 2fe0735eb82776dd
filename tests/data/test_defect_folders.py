from pathlib import Path

import pytest

from bnnood import BnnoodWarning
from bnnood.data.defect_folders import check_no_defect_folders, without_defect_folders
from bnnood.data.inputs import Inputs


def images_in(*folders):
    return Inputs("parts", [f"{folder}/1.png" for folder in folders], folder=Path("parts"))


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("good", "defect"),
        ("OK", "NG"),
        ("no_defect", "Defects/cracks"),
        ("line 1/good parts", "line 2/not ok"),
        ("defect-free", "02_anomaly"),
        ("defects/good", "defects/scratch"),
    ],
)
def test_a_bad_folder_beside_a_good_one_holds_the_outliers(good, bad):
    with pytest.warns(BnnoodWarning, match="taken as known outliers"):
        ordinary, (outliers,) = without_defect_folders(images_in(good, bad), can_learn=True)
    assert (ordinary.ids, outliers.ids) == (images_in(good).ids, images_in(bad).ids)


@pytest.mark.parametrize(
    ("folders", "can_learn"),
    [(("good", "crack"), True), (("bolts", "broken"), True), (("good", "bad"), False)],
)
def test_a_doubtful_folder_stays_and_is_named(folders, can_learn):
    with pytest.warns(BnnoodWarning, match=f"in {folders[1]}/ are fitted as ordinary"):
        assert without_defect_folders(images_in(*folders), can_learn) == (images_in(*folders), [])


@pytest.mark.filterwarnings("error")
def test_other_names_say_nothing():
    for inputs in (images_in("badger", "okra", "king"), images_in("train/good", "test/good")):
        assert without_defect_folders(inputs, can_learn=True) == (inputs, [])


def test_later_ordinary_inputs_are_checked_unless_the_folder_is_a_fitted_class():
    check_no_defect_folders(images_in("good", "bad"), ["bad", "good"])
    with pytest.warns(BnnoodWarning, match="bad/ count as ordinary"):
        check_no_defect_folders(images_in("good", "bad"), None)
