"""JSON Lines and Parquet give what the same table gives as CSV. pandas and pyarrow write all three."""

import datetime
import decimal
import gzip
import io
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command import BUILD, pictures, rows_of, save_pictures, steps_of
from numpy.testing import assert_array_equal
from PIL import Image

import fulltilt

COUNT = 48
ROWS = np.arange(COUNT)
QUIET = {"device": "cpu", "threads": 1, "verbose": False}
WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True, date_format="iso"),
    "json": lambda table, path: table.to_json(path, orient="records", indent=2, date_format="iso"),
    "parquet": lambda table, path: table.to_parquet(path, index=False, row_group_size=20),
}


def save(table, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    WRITERS[Path(path.removesuffix(".gz")).suffix[1:]](table, path)
    return path


def simple(count=COUNT, start=0):
    rows = start + np.arange(count)
    return pd.DataFrame({"id": rows, "x": rows / 8, "label": np.where(rows % 2, "a", "b")})


def varied():
    rng = np.random.default_rng(0)
    moments = pd.Timestamp("2021-03-01 09:30") + pd.to_timedelta(ROWS * 100_003, "s")
    return pd.DataFrame(
        {
            "id": ROWS.astype("uint64") + np.uint64(2**63 + 1),
            "size": np.where(ROWS % 7 == 3, np.nan, rng.normal(size=COUNT).round(6)),
            "rooms": pd.array([None if row % 5 == 4 else row % 9 for row in ROWS], "Int16"),
            "is_new": pd.array([None if row % 11 == 1 else row % 3 == 0 for row in ROWS], "boolean"),
            "town": pd.Categorical(np.resize(["Aix", ' Bath, "Avon"', "Zürich", None, "NA"], COUNT)),
            "area": np.resize(["01234", "00501", "98101"], COUNT),
            "sold": moments,
            "built": moments.normalize(),
            "day": [datetime.date(1950 + row, 1 + row % 12, 3) for row in ROWS.tolist()],
            "opens": [datetime.time(row % 24, 15) for row in ROWS.tolist()],
            "fee": [decimal.Decimal(37 * row - 500).scaleb(-3) for row in ROWS.tolist()],
            "width": [f"{row / 4} mm" for row in ROWS],
            "note": [f"line {row}\r\nof text" for row in ROWS],
            "label": ROWS % 2 == 0,
        }
    )


def trained(data, *validation, **options):
    """The run's preprocessing and its losses."""
    fulltilt.train("mlp", data, *validation, steps=2, out="run", overwrite=True, **QUIET, **options)
    preprocessing = json.loads(Path("run/run.json").read_text())["preprocessing"]
    return preprocessing, steps_of("run")


def features_of(data, **options):
    return {feature["column"]: feature for feature in trained(data, **options)[0]["input"]["features"]}


def refusal(data, **options):
    with pytest.raises(fulltilt.Error) as error:
        trained(data, **options)
    return str(error.value)


def answers(data):
    Path("answers.csv").unlink(missing_ok=True)
    fulltilt.predict("run", data, out="answers.csv", probabilities=True, **QUIET)
    return rows_of("answers.csv")


def test_every_kind_of_column_is_read_as_in_csv_and_a_model_predicts_on_any_format():
    table = varied()
    paths = [save(table, f"t.{form}") for form in ("jsonl", "jsonl.gz", "json", "parquet")]
    expected = trained(save(table, "t.csv"))
    assert {each["column"] for each in expected[0]["input"]["features"]} == set(table) - {"id", "note", "label"}
    predicted = answers("t.csv")
    assert [row["id"] for row in predicted] == list(map(str, table.id))
    for path in paths:
        assert answers(path) == predicted, path
    for path in paths:
        assert trained(path) == expected, path
    assert answers("t.csv") == predicted


@pytest.mark.filterwarnings("ignore:The default")
def test_dates_as_milliseconds_are_dates_unless_the_model_took_them_as_numbers():
    table = varied()[["sold", "built", "day", "label"]].rename(columns={"sold": "sold_at"})
    table["revenue"] = 10**12 + 1000 * ROWS**2
    table.to_json("t.jsonl", orient="records", lines=True, date_format="epoch")
    assert trained("t.jsonl") == trained(save(table, "t.csv"))
    # Neither the name nor the values show that these are dates, but the model knows.
    table = table.rename(columns={"sold_at": "sold"})
    table.to_json("t.jsonl", orient="records", lines=True, date_format="epoch")
    trained(save(table, "t.csv"))
    assert answers("t.jsonl") == answers("t.csv")
    numbers = simple().assign(timestamp=16 * 10**11 + 977 * ROWS)
    trained(save(numbers, "t.csv"))
    assert answers(save(numbers, "t.jsonl")) == answers("t.csv")


def test_the_types_and_indexes_that_only_parquet_has():
    table = simple().assign(
        narrow=np.random.default_rng(0).normal(size=COUNT).astype("float32"),
        local=pd.date_range("2021-03-27 23:10", periods=COUNT, freq="h", tz="Europe/Paris"),
        month=pd.period_range("2019-11", periods=COUNT, freq="M"),
        nothing=None,
    )
    indexed = table.drop(columns="id").set_axis(pd.RangeIndex(7, 7 + 2 * COUNT, 2, name="id"))
    for each in (indexed, table.drop(columns="id").sample(frac=1, random_state=0)):
        each.to_csv("t.csv")
        each.to_parquet("t.parquet", row_group_size=20)
        assert trained("t.parquet") == trained("t.csv")
        assert answers("t.parquet") == answers("t.csv")
    ids = [decimal.Decimal(10**30 + row) for row in range(COUNT)]
    trained(save(simple().assign(id=ids), "t.parquet"))
    assert [row["id"] for row in answers("t.parquet")] == list(map(str, ids))
    waits = simple().assign(wait=pd.to_timedelta(90 * ROWS, "s"))
    assert trained(save(waits, "t.parquet")) == trained(save(waits.assign(wait=90 * ROWS), "t.csv"))


def test_json_as_python_writes_it():
    """With NaN, keys that are left out or come in any order, integers of any size, and blank lines."""
    table = simple().assign(id=[10**25 + row for row in range(COUNT)], y2=np.where(ROWS % 3 == 1, np.nan, -ROWS))
    records = table.to_dict("records")
    records[4].pop("y2")
    records[5] = dict(reversed(records[5].items()))
    Path("t.txt").write_text("\r\n\r\n".join(map(json.dumps, records)), "utf-8-sig")
    assert trained("t.txt") == trained(save(table, "t.csv"))
    assert answers("t.txt") == answers("t.csv")


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_digits_that_are_typed_as_text_stay_text(form):
    path = save(simple().assign(zone=np.resize(["10", "200", "3.10", "3.1"], COUNT)), f"t.{form}")
    assert features_of(path)["zone"]["categories"] == ["10", "200", "3.1", "3.10"]
    numbers = simple().assign(income=1000 + ROWS**2)
    path = save(numbers.astype({"income": str}), f"t.{form}")
    assert "'income' holds numbers that are typed as text" in refusal(path)
    assert trained(path, numeric="income") == trained(save(numbers, "t.csv"))


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_lists_of_numbers_and_pixel_columns(form):
    x, y = pictures(12, (4, 4))
    table = pd.DataFrame(x.reshape(12, 16), columns=[f"pixel{i}" for i in range(16)]).assign(label=y)
    expected = trained(save(table, "t.csv"))
    assert trained(save(table, f"t.{form}")) == expected
    assert trained(save(pd.DataFrame({"pixels": list(x.reshape(12, 16)), "label": y}), f"t.{form}")) == expected

    floats = (x.reshape(12, 16) / 64).astype("float32")
    np.save("x.npy", floats)
    trained(save(pd.DataFrame({"embedding": list(floats), "label": y}), f"t.{form}"))
    assert_array_equal(fulltilt.predict("run", f"t.{form}", **QUIET), fulltilt.predict("run", "x.npy", **QUIET))


def test_images_that_are_embedded_or_named():
    x, y = pictures(12, (6, 6, 3))
    names = save_pictures("pictures", x, [""] * 12)
    table = pd.DataFrame({"file": [f"pictures/{name}" for name in names], "label": y})
    _, losses = trained(save(table, "t.csv"))
    assert trained(save(table, "t.jsonl"))[1] == losses
    files = [Path(path).read_bytes() for path in table.file]
    embedded = [{"bytes": each, "path": None} for each in files]
    named = pa.array([{"path": path} for path in table.file], pa.struct({"bytes": pa.binary(), "path": pa.string()}))
    for column in (files, embedded, named):
        pq.write_table(pa.table({"image": column, "label": y}), "t.parquet")
        assert trained("t.parquet")[1] == losses

    whole = io.BytesIO()
    Image.fromarray(x[0]).save(whole, "png")
    pq.write_table(pa.table({"image": [whole.getvalue()[:20], *files], "label": [0, *y]}), "t.parquet")
    assert "t.parquet, row 1: " in refusal("t.parquet")
    assert trained("t.parquet", skip_corrupt=True)[1] == losses


@pytest.mark.parametrize(("form", "unit"), [("jsonl", "line"), ("json", "record"), ("parquet", "row")])
def test_a_value_that_cannot_be_used_is_named(form, unit):
    for value, cause in [({"a": 1}, "holds nested values"), (["a"], "holds a list of other things than numbers")]:
        path = save(simple().assign(extra=[None, None, *[value] * (COUNT - 2)]), f"t.{form}")
        assert f"{path}, {unit} 3: 'extra' {cause}; correct that, or pass --ignore 'extra'" in refusal(path)
    assert set(features_of(path, ignore="extra")) == {"x"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.jsonl", '{"x": 1}\n\n{"x": 2\n{"x": 3}\n', "t.jsonl, line 3: the record is not valid JSON"),
        ("t.jsonl", '{"x": 1}\r\n{"x": "a', "t.jsonl, line 2: the record is not valid JSON"),
        ("t.jsonl", '{"x": 1}\n[1, 2]\n', "t.jsonl, line 2: the record is not an object"),
        ("t.jsonl", '{"x": 1}\n{"x": 1, "x": 2}\n', "t.jsonl, line 2: 'x' is there twice"),
        ("t.jsonl", '{"x": 1}\n{"x": "caf\xe9"}\n', "t.jsonl, line 2: the byte 0xe9"),
        ("t.ndjson", "\n", "t.ndjson has no examples"),
        ("t.json", '[{"x": 1},\n{"x": 2}', "t.json, line 2: the array of records is never closed"),
        ("t.json", '[{"x": 1}, {"x": }]', "t.json, line 1, record 2: the record is not valid JSON"),
        ("t.json", simple().to_json(), "t.json is one JSON object, and not a record for each example"),
        ("t.json", simple().to_json(orient="split"), "t.json is one JSON object"),
        ("t.parquet", "PAR1\x15\x04", "t.parquet: pyarrow cannot read it"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_malformed_file_is_an_error_with_its_place(name, text, message):
    Path(name).write_bytes(text.encode("latin-1"))
    assert message in refusal(name)


def test_damage_inside_a_parquet_file_is_not_taken_for_its_end():
    simple().to_parquet("t.parquet", row_group_size=20, write_page_checksum=True)
    column = pq.ParquetFile("t.parquet").metadata.row_group(2).column(1)
    damaged = bytearray(Path("t.parquet").read_bytes())
    damaged[column.data_page_offset - 3] ^= 1
    Path("t.parquet").write_bytes(damaged)
    assert "t.parquet: pyarrow cannot read it" in refusal("t.parquet")


@pytest.mark.parametrize("notes", ["{", "[1]", '{"columns": [1]}', '{"index_columns": [{"name": "row"}]}'])
def test_malformed_notes_of_pandas_are_an_error(notes):
    pq.write_table(pa.Table.from_pandas(simple()).replace_schema_metadata({"pandas": notes}), "t.parquet")
    assert "t.parquet: what pandas has noted in it is malformed" in refusal("t.parquet")


def test_folders_shards_and_validation():
    train, held = simple(), simple(8, 100)
    expected = trained(save(train, "t.csv"), save(held, "v.csv")), rows_of("run/history.csv")[0]["val_loss"]

    def outcome(*data):
        return trained(*data), rows_of("run/history.csv")[0]["val_loss"]

    for shard in range(2):
        save(train[24 * shard :][:24], f"hub/data/train-0000{shard}-of-00002.parquet")
    save(held, "hub/data/validation-00000-of-00001.parquet")
    Path("hub/dataset_infos.json").write_text('{"default": {"splits": {}}}')
    assert outcome("hub") == expected
    assert outcome("hub/data/train-*.parquet", save(held, "v.jsonl")) == expected
    save(train, "mixed/train.jsonl.gz")
    save(held, "mixed/dev.parquet")
    save(held, "mixed/stores.csv")
    assert outcome("mixed") == outcome(["mixed/train.jsonl.gz", "mixed/dev.parquet"]) == expected

    save(train.rename(columns={"x": "z"}), "hub/data/train-00001-of-00002.parquet")
    assert "train-00001-of-00002.parquet has other columns than" in refusal("hub")
    Path("hub/data/train-00001-of-00002.parquet").unlink()
    assert "is one of 2 shards, and its folder has 1" in refusal("hub")
    Path("mixed/train2.jsonl").write_bytes(gzip.decompress(Path("mixed/train.jsonl.gz").read_bytes()))
    assert "could each be the table to read" in refusal("mixed")


def test_the_commands_read_parquet_or_say_how_to(monkeypatch):
    save(simple(), "data/train.parquet")
    words = shlex.split("train mlp --data data --steps 2 --device cpu --threads 1 --out by_command")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(BUILD / "python"), *sys.path[1:]])}
    subprocess.run([sys.executable, "-m", "fulltilt", *words], env=environment, check=True)
    assert steps_of("by_command") == trained(save(simple(), "t.csv"))[1]

    bare = subprocess.run([BUILD / "bin/fulltilt", *words[:-2]], capture_output=True, text=True, check=False)
    assert bare.returncode == 1
    assert "data/train.parquet is Parquet" in bare.stderr
    assert "pip install 'fulltilt[parquet]'" in bare.stderr
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "data/train.parquet: reading Parquet needs pyarrow: pip install 'fulltilt[parquet]'" in refusal("data")


def test_ctrl_c_while_parquet_is_read_stays_an_interrupt(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("fulltilt._arrow_batches._Table.batches", lambda _: map(interrupted, [0]))
    with pytest.raises(KeyboardInterrupt):
        trained(save(simple(), "t.parquet"))
