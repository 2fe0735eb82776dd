import csv
import hashlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from synthetic import blobs, orders, stripes, write_images

import bnnood
from bnnood import BnnoodError, BnnoodWarning
from bnnood.auditing.label_columns import without_copies_of_label
from bnnood.data.opening import open_inputs

COLUMNS = "id label suggested label_doubt label_issue score p_value duplicate_group stranger note"
NAMES = np.array(["ant", "bee", "cat"])


@pytest.fixture(scope="module")
def spoiled():
    """Rows 0-29 have wrong labels, 290-295 are alike strangers, and 296-299 copy rows 30-33."""
    rows, truth = blobs(300, seed=0)
    labels = truth.copy()
    labels[:30] = (truth[:30] + 1) % 3
    rows[290:296] = rows[290:296] / 3 + 9 * np.eye(8)[5]
    rows[296:] = rows[30:34] + np.array([0, 0, 1e-3, 1e-3])[:, None]
    labels[296:] = labels[30:34]
    labels[296] = (labels[30] + 1) % 3
    return rows, labels, truth


@pytest.fixture(scope="module")
def found(spoiled):
    return bnnood.audit(spoiled[0], NAMES[spoiled[1]])


def test_wrong_labels_are_found_corrected_and_counted(spoiled, found):
    assert found.label_issue[:30].mean() >= 0.9
    assert found.label_issue[30:290].mean() <= 0.02
    assert np.mean(found.suggested[:30] == NAMES[spoiled[2][:30]]) >= 0.9
    assert found.wrong_share == pytest.approx(0.11, abs=0.03)
    confused = {pair[:2] for pair in found.confused[:3]}
    assert confused == {("bee", "ant"), ("cat", "bee"), ("ant", "cat")}
    assert found.confusion[0, 1] > 5 * found.confusion[1, 0]


def test_alike_strangers_do_not_hide_each_other(found):
    assert set(np.argsort(-found.score)[:6]) == set(range(290, 296))
    assert found.stranger[290:296].all()
    assert found.stranger.sum() <= 10
    assert all(np.mean(found.p_value <= level) <= level for level in (0.01, 0.05, 0.5))


def test_exact_and_near_copies_are_grouped_and_a_conflict_is_noted(found):
    assert found.duplicate_group[[30, 31, 32, 33, 296, 297, 298, 299]].tolist() == [1, 2, 3, 4] * 2
    assert np.sum(found.duplicate_group > 0) == 8
    assert "copies have different labels" in found.note[30]
    assert found.note[31] == "duplicate"


def test_the_frame_and_the_file_hold_the_same_table(found, tmp_path):
    found.write_csv(tmp_path / "audit.csv")
    written, frame = pd.read_csv(tmp_path / "audit.csv"), found.to_frame()
    assert list(written) == list(frame) == COLUMNS.split()
    assert written["duplicate_group"].isna().sum() == frame["duplicate_group"].isna().sum() == 292
    np.testing.assert_allclose(written["label_doubt"], frame["label_doubt"])
    assert written["label_issue"].tolist() == frame["label_issue"].tolist()


def test_a_key_hides_no_copy_and_a_copy_of_the_label_no_wrong_one(spoiled, found):
    rows, labels, _ = spoiled
    table = pd.DataFrame(rows).assign(ticket=range(300), label=NAMES[labels])
    table = table.assign(kind=NAMES[labels], code=10 * labels, is_ant=labels == 0)
    with pytest.warns(BnnoodWarning, match="kind, code, is_ant repeats the label"):
        other = bnnood.audit(table)
    np.testing.assert_array_equal(other.label_doubt, found.label_doubt)
    np.testing.assert_array_equal(other.duplicate_group, found.duplicate_group)


def test_a_column_that_tells_the_true_class_stays(spoiled):
    rows, labels, truth = spoiled
    inputs = open_inputs(pd.DataFrame(rows).assign(kind=NAMES[truth]))
    assert "kind" in without_copies_of_label(inputs, labels, ()).columns


def test_no_input_is_vouched_for_by_its_copies_or_its_group():
    """Each label is random, but is repeated by four relatives. Seeing those would confirm it."""
    rng = np.random.default_rng(0)
    centres, labels = rng.normal(size=(60, 8)).repeat(5, 0), rng.integers(0, 3, 60).repeat(5)
    relatives = centres + rng.normal(0, 0.3, centres.shape)
    order = rng.permutation(300)
    relatives, centres, labels = relatives[order], centres[order], labels[order]
    assert bnnood.audit(relatives, labels).workings.skill > 0.5
    for rows, groups in ((relatives, order // 5), (centres, None)):
        with pytest.warns(BnnoodWarning, match="better than chance"):
            assert bnnood.audit(rows, labels, groups=groups).label_issue.mean() < 0.05


@pytest.mark.parametrize("seed", [0, 1])
def test_a_rare_class_inside_a_common_one_keeps_its_labels_but_not_wrong_ones(seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, 600, p=[0.48, 0.48, 0.04])
    centres = np.array([[5, 0, 0], [0, 5, 0], [5, 0, 2]]) @ np.eye(3, 8)
    rows = centres[labels] + rng.normal(size=(600, 8))
    wrong = np.flatnonzero(labels == 1)[:3]
    is_rare = labels == 2
    labels[wrong] = 2
    found = bnnood.audit(rows, labels)
    assert not found.label_issue[is_rare].any()
    assert found.label_issue[wrong].all()


def test_overlapping_classes_are_ambiguous_and_not_wrong():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 3, 300)
    rows = 2 * np.eye(3, 8)[labels] + rng.normal(size=(300, 8))
    rows[0], labels[0] = 7 * np.eye(8)[1], 0
    found = bnnood.audit(rows, labels)
    assert np.mean(found.workings.likeliest != labels) > 0.1
    assert found.label_issue.mean() < 0.04
    lead = np.diff(np.sort(rows[:, :3]))[:, -1]
    assert found.ambiguous[lead < 0.3].mean() > 0.9
    assert found.uncertainty[0] < 0.1


def test_missing_labels_get_suggestions_and_a_tiny_class_is_left_alone():
    rows, truth = blobs(300, seed=1)
    labels = NAMES[truth].tolist()
    labels[:5] = [None, np.nan, " ", "dog", "dog"]
    labels[5] = f" {labels[5]}\N{NO-BREAK SPACE}"
    with pytest.warns(BnnoodWarning, match="The labels dog were not judged"):
        found = bnnood.audit(rows, labels)
    assert found.classes.tolist() == ["ant", "bee", "cat", "dog"]
    assert found.suggested[:5].tolist() == [*NAMES[truth[:3]], "dog", "dog"]
    assert found.label[:3].tolist() == [None] * 3
    assert not found.label_issue[:6].any()
    assert found.note[[0, 3]].tolist() == ["no label", "class too small to judge"]


@pytest.mark.parametrize(
    ("labels", "message"), [(["a"] * 60, "only one class"), (None, "no labels")]
)
def test_without_two_classes_strangers_are_still_found(labels, message, tmp_path):
    rows = np.random.default_rng(0).normal(size=(60, 8))
    rows[7] += 6
    with pytest.warns(BnnoodWarning, match=message):
        found = bnnood.audit(rows, labels)
    assert found.score.argmax() == 7
    assert not found.label_issue.any()
    found.write_report(tmp_path / "audit.html")


@pytest.mark.slow
def test_hundreds_of_classes():
    rng = np.random.default_rng(0)
    truth = np.arange(3000) % 300
    rows = rng.normal(size=(300, 48))[truth] + rng.normal(0, 0.5, (3000, 48))
    labels = np.where(np.arange(3000) < 150, (truth + rng.integers(1, 300, 3000)) % 300, truth)
    found = bnnood.audit(rows, labels)
    assert np.mean(found.suggested == truth) > 0.995
    assert found.wrong_share == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (30, {"labels": ["Cat", "cat", "dog"] * 10}, "differ only in letter case"),
        (30, {"labels": np.linspace(0, 1, 30)}, "not measurements"),
        (30, {"labels": [0, 1]}, "30 inputs, but the shape"),
        (30, {"encoder": "dinov2"}, "need no encoder"),
        (30, {"groups": [0, 1] * 15}, "finer groups"),
        (9, {}, "at least 10"),
        (2001, {"labels": np.arange(2001)}, "limit is 2,000"),
    ],
)
def test_what_cannot_be_audited_is_named(count, options, message):
    with pytest.raises(BnnoodError, match=message):
        bnnood.audit(blobs(count, seed=0)[0], **options)


@pytest.mark.slow
def test_a_table_with_categories_and_its_report(command, tmp_path):
    table = orders(300, seed=0)
    table["weight"] += 6 * (table["region"] == "north")
    table["label"] = np.where(table["region"] == "north", "=heavy<b>", "light")
    table.loc[table.index[table["label"] == "light"][0], "label"] = "=heavy<b>"
    table.to_csv(tmp_path / "orders.csv", index=False, sep=";")
    assert "1 label issue," in command("audit", "orders.csv", "--report", "audit.html").stdout
    page = (tmp_path / "audit.html").read_text()
    assert "<th>weight</th>" in page
    assert "=heavy&lt;b&gt;" in page
    assert ",'=heavy<b>,light," in (tmp_path / "audit.csv").read_text()


def test_the_command_on_a_folder_changes_nothing_in_it(command, tmp_path):
    images, labels = stripes(120, seed=0, side=24)
    names = [f"{('across', 'down')[label]}/{row}.png" for row, label in enumerate(labels)]
    names[0] = f"{('down', 'across')[labels[0]]}/<i>.png"
    names[1] = "loose.png"
    folder = write_images(tmp_path / "photos", images, names)
    copy = names[2].replace(".png", "-copy.png")
    Image.fromarray(images[2]).save(folder / copy)

    def contents():
        return {path: hashlib.md5(path.read_bytes()).digest() for path in folder.rglob("*.*")}

    before = contents()
    assert "overwrite" in command("audit", "photos", "--out", folder / copy, status=1).stderr
    command("audit", "photos", "--out", "audit.csv", "--report", "audit.html")
    assert contents() == before
    rows = {
        row["id"]: row for row in csv.DictReader((tmp_path / "audit.csv").read_text().split("\n"))
    }
    assert [name for name, row in rows.items() if row["label_issue"] == "true"] == [names[0]]
    assert rows["loose.png"]["suggested"] == ("across", "down")[labels[1]]
    assert rows[copy]["duplicate_group"] == rows[names[2]]["duplicate_group"] != ""
    page = (tmp_path / "audit.html").read_text()
    assert "&lt;i&gt;.png" in page
    assert "<i>" not in page
    assert page.count("background-image") == 6


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bnnood.BnnoodWarning")
def test_resized_and_recompressed_photographs_are_joined_and_look_alikes_are_not(
    tiny_hub, tmp_path
):
    rng = np.random.default_rng(0)
    scene = rng.uniform(60, 200, (6, 6, 3))  # All share it, as parts under one camera do.
    for row in range(40):
        coarse = Image.fromarray(np.uint8(scene + rng.uniform(-25, 25, scene.shape)))
        picture = coarse.resize((200, 150), Image.Resampling.BICUBIC)
        picture.save(tmp_path / f"{row:02}.png")
        if row < 5:
            picture.resize((120, 90)).save(tmp_path / f"copy-{row}.jpg", quality=70)
    groups = bnnood.audit(tmp_path).duplicate_group.tolist()
    assert groups == [1, 2, 3, 4, 5] + [-1] * 35 + [1, 2, 3, 4, 5]
