import csv
import io

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from synthetic import blobs

import bnnood
from bnnood import BnnoodError
from bnnood.data.labels import labels_of
from bnnood.data.opening import open_inputs


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return open_inputs(path)

    return read


@given(
    shape=st.tuples(st.integers(1, 70), st.integers(1, 5)),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    habits=st.sets(st.sampled_from(["bom", "title", "gaps", "trailing", "spaces", "padded"])),
)
@example(shape=(2, 1), separator="|", mark=".", ending="\n", quoting=0, case=str, habits=set())
def test_any_way_of_saving_gives_the_same_table(
    read, shape, separator, mark, ending, quoting, case, habits
):
    values = np.random.default_rng(0).normal(size=shape)
    ids = [f"scan {row}, left; é" for row in range(shape[0])]
    rows = [[case("id"), *(f"e{column}" for column in range(shape[1])), case("label")]]
    for name, vector in zip(ids, values, strict=True):
        rows.append([name, *(repr(float(x)).replace(".", mark) for x in vector), "NA"])
        rows += [[], [""] * len(rows[0])] if "gaps" in habits else []
    if "title" in habits:
        rows = [["Embeddings, run 3"] + [""] * (shape[1] + 1) * ("padded" in habits), [], *rows]
    pad, tail = " " * ("spaces" in habits), [""] * 2 * ("trailing" in habits)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerows([pad + cell + pad for cell in row] + tail for row in rows)
    table = read("\ufeff" * ("bom" in habits) + text.getvalue())
    np.testing.assert_array_equal(table.array, values)
    assert (table.ids, table.labels) == (ids, ["NA"] * shape[0])


@pytest.mark.parametrize(
    "text",
    [
        "0.5,1.5\n2.5,3.5",
        "0,5;1,5\n2,5;3,5",
        "5.0e-01 1.5e+00\n2.5e+00 3.5e+00",
        "# a,b\n0.5,1.5\n2.5,3.5",
        "0,1\n0.5,1.5\n2.5,3.5",
        ",0,1\n0,0.5,1.5\n1,2.5,3.5",
        '"","V1","V2"\n"1",0.5,1.5\n"2",2.5,3.5',
        "Unnamed: 0,id,0,1\n0,a,0.5,1.5\n1,b,2.5,3.5",
        "sep=;\na;b\n0.5;1.5\n2.5;3.5",
        "a,b\n0.5,1.5\na,b\n2.5,3.5",
        ",,\n,a,b\n,0.5,1.5\n,2.5,3.5",
    ],
)
def test_what_numpy_pandas_r_and_spreadsheets_write(read, text):
    assert read(text).array.tolist() == [[0.5, 1.5], [2.5, 3.5]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("id,a,b\n", "no rows"),
        ("a,b\n0.5,1.5\n0.5,1.5\n1.5,inf", "Line 4 .* 'inf'"),
        ("a,b\n0.5,1.5\n0.5,1.5\n0.5,1.5\n1.5", "Line 5 .* fewer cells"),
        ("a,b\n0.5,2.O\n1.5,2.5\n1.5,2.5", "Line 2 .* column b holds '2.O', among numbers"),
        ("a,b\n0.5,$12\n1.5,€15.5\n1.5,$17", "Column b .* several units"),
        ("id,a,b\nx,1.5,2.5\ny,1.5,2.5\nTotal,3,5", "'Total' row"),
        ("a;b\n1,234;2\n5,678;3", "decimals or thousands"),
        ("a;b\n1.200;2\n5.678;3", "decimals or thousands"),
        ("a;b\n1,25;2\n5.5;3", "Line 2 .* other cells have decimal points"),
        ("site,a\n" + "x,1.5\ny,2.5\n" * 3 + "Average,2.0", "'Average' row"),
        ("site,a,b\nx,1.5,2\ny,2.5,3\nsee the appendix,,", "Line 4 .* a note"),
        ("a,b\n0,5,1,5\n2,5,3,5", "fewer names|no name"),
        ("x,0.5,1.5\ny,0.5,1.5", "text but no header"),
        ("id,a\né,0.5".encode("cp1252"), "UTF-8 .* --encoding"),
        ("id,a\nx,0.5".encode("utf-16"), "UTF-8"),
        ("id,a\nx,0.5".encode("utf-16-le"), "--encoding utf-16"),
    ],
)
def test_an_unclear_table_names_its_cause(read, text, message):
    with pytest.raises(BnnoodError, match=message):
        read(text)


@pytest.mark.parametrize("gap", ["", "NA", "#N/A", "NaN", "null", "None", "?"])
def test_gaps_and_categories_however_they_are_spelled(read, gap):
    table = read(f"site,a,ok\nSt Ann,{gap},TRUE\nst  ann,0.5,false\nYork,1.5,True")
    np.testing.assert_array_equal(table.array, [[0, np.nan, 1], [0, 0.5, 0], [1, 1.5, 1]])
    assert table.levels == {0: ["st ann", "york"]}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('a,b\n"1,449",2\n"2,500",3', [1449, 2500]),
        ("a,b\n1.449,2\n2.500,3", [1.449, 2.5]),
        ("a\tb\n1.449\t2\n2.500\t3", [1.449, 2.5]),
        ("a;b\n1.200;0,5\n2.500;3", [1200, 2500]),
        ("a;b\n1,200;0,5\n2,500;3", [1.2, 2.5]),
        ("a;b\n1.200;0.5\n2.500;3", [1.2, 2.5]),
        ("a;b\n1.200;2\n980;3\n750;3\n512;4", [1200, 980, 750, 512]),
        ("a;b\n1.200,50 €;2\n980 €;3", [1200.5, 980]),
        ("a,b\n[kg],m/s\n1.5,2\n2.5,3", [1.5, 2.5]),
        ("time,a,b\n2024-01-01 10:00,1.5,2\n2024-01-01 10:01,,\n", [1.5, np.nan]),
        ("c,a\ngood,1.5\npoor,2.5\naverage,2.0", [1.5, 2.5, 2]),
    ],
)
def test_a_files_numbers_are_read_by_all_that_it_shows(read, text, values):
    table = read(text)
    np.testing.assert_array_equal(table.array[:, table.columns.index("a")], values)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("EU NA APAC", ["EU", "NA", "APAC"]),
        ("cat NA dog", ["cat", None, "dog"]),
        ("1 NA 2.0", [1, None, 2]),
        ("+ - Na", ["+", "-", "Na"]),
    ],
)
def test_the_label_na_is_a_class_only_among_such_codes(read, labels, expected):
    assert read("label,a\n" + "".join(f"{x},0.5\n" for x in labels.split())).labels == expected


def test_ids_stay_text_and_numeric_labels_become_numbers(read):
    table = read("id,label,a\n007,2.0,0.5\n1e3,10,1.5")
    assert (table.ids, table.labels) == (["007", "1e3"], [2, 10])
    with pytest.raises(BnnoodError, match="letter case"):
        labels_of(read("label,a\nCat,0.5\ncat,1.5"), None)


def test_columns_are_matched_by_name(read):
    rows = blobs(60, seed=0, width=3)[0]

    def table(names, values):
        return read("\n".join([names, *(",".join(map(str, row)) for row in values)]))

    detector = bnnood.fit(table("a,b,c", rows))
    reordered = detector.score(table("C,A,B", rows[:, [2, 0, 1]]))
    np.testing.assert_array_equal(reordered.score, detector.score(rows).score)
    with pytest.raises(BnnoodError, match="differ from the fitted"):
        detector.score(table("a,b,age", rows))
