"""A table is the same in every format."""

import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from synthetic import orders

from bnnood import BnnoodError
from bnnood.data.opening import open_inputs
from bnnood.data.tables import delimited, files
from bnnood.data.tables.reading import TableOptions

FRAME = orders(40, seed=0).round(6)
FRAME = FRAME.assign(when=pd.date_range("2024-01-01", periods=40), label=np.arange(40) % 2)
FRAME = FRAME.assign(shop=np.repeat([1, 2], 20), town=["Orléans", "Nîmes"] * 20)


def write_workbook(path):
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"by": ["Ann"]}).to_excel(workbook, sheet_name="cover")
        FRAME.to_excel(workbook, index=False, startrow=2, startcol=1)
        workbook.sheets["Sheet1"]["A1"] = "Orders of January"


def write_parts(path):
    FRAME.to_parquet(path, partition_cols=["shop"])
    (path / "_SUCCESS").touch()


WRITERS = {
    "a.csv.gz": FRAME.to_csv,
    "a.TSV.xz": lambda path: FRAME.to_csv(path, sep="\t"),
    "a.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True, date_format="iso"),
    "a.xlsx": write_workbook,
    "parts": write_parts,
}


def assert_is_the_frame(inputs):
    expected = open_inputs(FRAME)
    assert sorted(inputs.columns) == sorted(expected.columns)
    order = [inputs.columns.index(name) for name in expected.columns]
    np.testing.assert_array_equal(inputs.array[:, order], expected.array)
    np.testing.assert_array_equal(inputs.times, expected.times)
    assert (list(inputs.levels.values()), inputs.labels) == (
        list(expected.levels.values()),
        expected.labels,
    )


@pytest.mark.parametrize("name", WRITERS)
def test_each_file_is_its_frame(name, tmp_path):
    WRITERS[name](tmp_path / name)
    assert_is_the_frame(open_inputs(tmp_path / name))


def test_arrow_and_structured_arrays_are_their_frame():
    assert_is_the_frame(open_inputs(pa.Table.from_pandas(FRAME)))
    assert_is_the_frame(open_inputs(FRAME.to_records(index=False)))
    assert_is_the_frame(open_inputs(FRAME.convert_dtypes(dtype_backend="pyarrow")))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_read_when_it_is_named(encoding, tmp_path):
    FRAME.to_csv(tmp_path / "a.csv", encoding=encoding)
    assert_is_the_frame(open_inputs(tmp_path / "a.csv", tables=TableOptions(encoding=encoding)))
    with pytest.raises(BnnoodError, match="Unknown encoding"):
        open_inputs(tmp_path / "a.csv", tables=TableOptions(encoding="excel"))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.xz", "a.jsonl", "a.xlsx", "a.parquet"])
@pytest.mark.parametrize("content", [b"", b"[1, 2", gzip.compress(b"a,b\n1,2", mtime=0)[:-9]])
def test_a_damaged_file_is_named(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(BnnoodError, match=name):
        open_inputs(tmp_path / name)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.xlsx", "parts"])
def test_the_limit_is_on_the_unpacked_size(name, tmp_path, monkeypatch):
    WRITERS[name](tmp_path / name)
    for module in (delimited, files):
        monkeypatch.setattr(module, "MAX_TABLE_BYTES", 2000)
    with pytest.raises(BnnoodError, match="over the limit"):
        open_inputs(tmp_path / name)
