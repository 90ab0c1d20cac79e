"""What each column is taken for: as its author meant, or else it is an error that names it."""

import datetime
import json
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import error_of, result_of, rows_of, run, steps_of

COUNT = 120
RNG = np.random.default_rng(0)
X = RNG.normal(40, 5, COUNT).round(1)
LABELS = np.arange(COUNT) % 2
DAYS = [datetime.datetime(2021, 1, 1, 9, 30) + datetime.timedelta(3 * day, 3600 * day) for day in range(COUNT)]
PLAN = "plan mlp --data t.csv"


def save(name="t.csv", **columns):
    pd.DataFrame(columns).to_csv(name, index=False)


def features(flags="", **columns):
    """As the run has stored them, by name."""
    save(**columns, label=LABELS)
    run(f"train mlp --data t.csv --steps 1 --device reference --out run --overwrite {flags}")
    stored = json.loads(Path("run/run.json").read_text())["preprocessing"]["input"]["features"]
    return {feature["column"]: feature for feature in stored}


def assert_values(feature, expected):
    """A run keeps a column's 33 quantiles, or all its distinct values if they are no more."""
    ordered = np.sort(np.asarray(expected, float))
    if len(np.unique(ordered)) > 33:
        ordered = ordered[np.floor(np.linspace(0, len(ordered) - 1, 33) + 0.5).astype(int)]
    np.testing.assert_allclose(feature["embedded"]["knots"], np.unique(ordered), rtol=1e-10, err_msg=feature["column"])


def test_numbers_as_they_are_typed():
    gaps = np.arange(COUNT) % 5 == 0
    spellings = {"mm": "{} mm", "kg": "{}kg", "area": "{} m2", "heat": "{} °C", "rupees": "Rs. {}", "euros": "{} €"}
    columns = {name: [form.format(x) for x in X] for name, form in spellings.items()}
    holes = {f"hole{i}": np.where(gaps, word, X.astype(str)) for i, word in enumerate(["-", "None", "—", "n.a.", "."])}
    years = X.round().astype(int) % 7
    others = {
        "loss": [f"({x})" for x in X],
        "wage": [f"€{x}K" if x < 40 else f"€{x / 1000:.4f}M" for x in X],
        "lakhs": [f"₹{x:.1f}".replace(".", ",") + "0,000" for x in X],
        "lines_of_code": (10 * X).round().astype(int),
        "term": [f"{n} year{'s' * int(n != 1)}" for n in years],
        "time": [f"{day:%I:%M %p}" for day in DAYS],
    }
    found = features(**columns, **holes, **others)
    expected = dict.fromkeys(columns, X) | dict.fromkeys(holes, X[~gaps])
    expected |= {"loss": -X, "term": years, "time": [day.hour + 0.5 for day in DAYS]}
    expected |= {"wage": 1000 * X, "lakhs": 1e5 * X, "lines_of_code": 10 * X}
    for name, values in expected.items():
        assert_values(found[name], values)
    assert {name for name in found if found[name]["flags_missing"]} == set(holes)


def test_dates_in_the_common_spellings():
    days = ["%Y/%m/%d", "%d.%m.%Y", "%-m/%-d/%y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y", "%Y%m%d", "%Y年%-m月%-d日"]
    times = ["%Y%m%dT%H%M%S", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p", "%d/%m/%Y %H:%M", "%a %b %d %H:%M:%S +0000 %Y"]
    found = features(**{form: [day.strftime(form) for day in DAYS] for form in days + times})
    since = (pd.Series(DAYS) - pd.Timestamp(0)) / pd.Timedelta(days=1)
    for name, values in (dict.fromkeys(days, np.floor(since)) | dict.fromkeys(times, since)).items():
        assert_values(found[name], values)


def test_the_order_of_day_and_month_is_shown_or_given_or_remembered():
    early = [f"{1 + i % 12:02}/{1 + i % 5:02}/2021" for i in range(COUNT)]
    save(day=early, label=LABELS)
    assert "line 7 has '06/01/2021' under 'day', which is ambiguous" in error_of(PLAN)
    for order, is_day_first in {"dmy": True, "mdy": False}.items():
        since = (pd.to_datetime(pd.Series(early), dayfirst=is_day_first) - pd.Timestamp(0)) / pd.Timedelta(days=1)
        assert_values(features(f"--dates {order}", day=early)["day"], since)
    assert_values(features(day=early, other=["01/31/2021"] * COUNT)["day"], since)
    save("new.csv", day=["03/04/2021", "2021-03-04"], other="2021-01-31")
    run("predict run --data new.csv --probabilities --out p.npy")
    np.testing.assert_array_equal(*np.load("p.npy"))


def test_codes_are_categories_and_true_ids_are_named_with_the_way_back():
    few = np.arange(COUNT) % 6
    columns = {"store_id": 100 + few, "zip": 90210 + few, "region": [f"{n:03}" for n in few], "fold": few}
    columns |= {"order_id": np.arange(COUNT), "note": [f"note {chr(0x4E00 + i)}" for i in range(COUNT)]}
    assert {name: len(own["categories"]) for name, own in features(**columns).items()} == dict.fromkeys(
        ["store_id", "zip", "region"], 6
    )
    said = run(PLAN).stderr
    assert "'region': categories, as leading zeros show a code; --numeric takes it" in said
    assert "'order_id' (by its name; --categorical makes it an input)" in said
    assert "'note' (text that seldom repeats; --categorical uses it" in said
    found = features("--categorical order_id,note,fold --numeric region", **columns)
    assert set(found) == set(columns)
    assert_values(found["region"], few)


def test_a_code_is_found_after_a_spreadsheet_has_dropped_its_zeros():
    features(zip=["02134", "10001"] * (COUNT // 2))
    save("new.csv", zip=["02134", "2134"])
    assert "unseen" not in run("predict run --data new.csv --out p.npy").stderr
    np.testing.assert_array_equal(*np.load("p.npy"))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"{x} {'cm' if i == 9 else 'mm'}" for i, x in enumerate(X)], "line 11 has"),
        ([f"{x}{'%' * (i % 2)}" for i, x in enumerate(X)], "mixes units"),
        ([f"{'$€'[i % 2]}{x}" for i, x in enumerate(X)], "mixes units"),
        ([x if i % 3 else "refused" for i, x in enumerate(X)], "name it with --missing"),
        ([f"{i} janvier 2021" for i in range(COUNT)], "in no form that is read"),
        (["31/02/2021", *(f"{day:%d/%m/%Y}" for day in DAYS[1:])], "nearly all dates, but t.csv, line 2"),
        ([f"{7 * i:05}" for i in range(COUNT)], "may be an id or a quantity"),
        (["Co", "CO", "NaCl"] * (COUNT // 3), "--case sensitive"),
        ([f"{i % 3}h {i % 20}m" for i in range(COUNT)], "in no form that is read"),
        ([f"{day:%y-%m-%d}" for day in DAYS], "--dates ymd"),
        ([f"3/14/{(20 + i) % 100:02}" for i in range(COUNT)], "either century"),
        (["1.5", "2.5", "3.5", "4.0", "4.5", "NEW"] * (COUNT // 6), "nearly all numbers"),
    ],
)
def test_a_column_in_doubt_is_named(values, message):
    save(doubtful=values, x=X, label=LABELS)
    error = error_of(PLAN)
    assert message in error
    assert "'doubtful'" in error
    run(f"{PLAN} --ignore doubtful")


def test_a_run_remembers_its_units_and_its_word_for_no_value():
    assert features("--missing=-999", size=["-999", *(f"{x} mm" for x in X[1:])])["size"]["flags_missing"]
    Path("new.csv").write_text('size\n-999\n""\n')
    run("predict run --data new.csv --out p.npy")
    np.testing.assert_array_equal(*np.load("p.npy"))
    save("new.csv", size=["4 cm"])
    assert "line 2: 'size' should be a number in mm" in error_of("predict run --data new.csv --out p.npy")
    save(x=X, target=[f"{x} kg" for x in X])
    save("new.csv", x=X, target=[f"{x} g" for x in X])
    run("train mlp --data t.csv --out mass")
    assert "'target' is in g, and the model was trained on kg" in error_of("evaluate mass --data new.csv")


def test_a_column_of_weights_weighs_the_loss():
    weights = RNG.random(COUNT).astype("float32")
    save(x=X, sample_weight=weights, label=LABELS)
    save("other.csv", x=X, w=weights, label=LABELS)
    run("train mlp --data t.csv --out table")
    run("train mlp --data other.csv --weight w --out named")
    assert steps_of("table") == steps_of("named")
    run("predict table --data t.csv --out p.npy")
    losses = -np.log(np.load("p.npy")[np.arange(COUNT), LABELS])
    # As in Keras, the weighted losses are divided by their number.
    assert result_of("evaluate table --data t.csv")["loss"] == pytest.approx(np.mean(weights * losses), rel=1e-5)


@pytest.mark.parametrize(
    ("name", "values", "reading"),
    [
        ("target", np.repeat(range(5), [30, 60, 70, 370, 70]), "5 classes"),
        ("target", np.arange(600) % 20, "20 classes"),
        ("label", np.arange(600) % 100, "100 classes"),
        ("price_range", np.arange(600) % 4, "4 classes"),
        ("visit_count", np.arange(600) % 14, "numeric"),
        ("target", 18 + np.arange(600) % 60, "numeric"),
        ("target", [x if i % 4 else "-" for i, x in enumerate(np.arange(600) % 256 + 0.5)], "numeric"),
        ("target", RNG.poisson(5, 600), None),
        ("target", np.arange(600) % 256, None),
        ("rooms", np.arange(600) % 14, None),
        ("target", [1, 2, "None"] * 200, None),
    ],
)
def test_whole_numbers_are_classes_or_a_quantity_or_a_question(name, values, reading):
    save(x=RNG.random(600), **{name: values})
    if reading:
        assert f"'{name}': {reading}" in run(f"{PLAN} --label {name}").stderr
    else:
        assert "--task classes" in error_of(f"{PLAN} --label {name}")
        assert "classes (" in run(f"{PLAN} --label {name} --task classes").stderr


def test_an_array_of_counts_is_not_taken_for_classes():
    np.savez("a.npz", x=RNG.random((600, 2)), y=RNG.poisson(5, 600))
    assert "--loss mse" in error_of("plan mlp --data a.npz")


def test_one_name_in_several_spellings_is_one_class_and_one_category():
    names = np.array(["Да", "Crème brûlée", "No"])[np.arange(COUNT) % 3]
    slips = [str.lower, lambda name: unicodedata.normalize("NFD", name), lambda name: name.replace(" ", "  ") + "."]
    typed = [slips[i // 3 % 3](name) if i % 4 == 0 else name for i, name in enumerate(names)]
    for folder, column in {"clean": names, "typed": typed}.items():
        save(f"{folder}.csv", kind=column, label=column[::-1])
        run(f"train mlp --data {folder}.csv --out {folder}")
    assert steps_of("clean") == steps_of("typed")
    assert result_of("evaluate clean --data typed.csv") == result_of("evaluate clean --data clean.csv")
    save(x=X, label=["a", "A"] * (COUNT // 2))
    assert "2 classes (A, a)" in run(f"{PLAN} --case sensitive").stderr


def test_a_class_that_is_spelt_like_no_value():
    Path("t.csv").write_text("x,label\n" + "0,NA\n1,EU\n2,AS\n" * 10)
    assert "line 2 has 'NA' under 'label', which may be a class" in error_of(PLAN)
    assert result_of("train mlp --data t.csv --missing NA")["examples"] == 20
    assert result_of("train mlp --data t.csv --missing ''")["examples"] == 30
    Path("t.csv").write_text("x,label\n" + '0,"null"\n1,"text"\n2,"number"\n3,NA\n' * 10)
    assert result_of("train mlp --data t.csv --epochs 60 --out run")["examples"] == 60 * 30
    assert result_of("evaluate run --data t.csv")["examples"] == 30
    run("predict run --data t.csv --out p.csv")
    assert rows_of("p.csv")[0]["label"] == "null"


def test_an_empty_column_of_text_is_an_error():
    save(text=[""] * COUNT, title=[f"title {i}" for i in range(COUNT)], label=LABELS)
    assert "'text' is empty" in error_of("plan bert --data t.csv")


@pytest.mark.parametrize(("encoding", "name"), [("cp1250", "żółw"), ("gbk", "小狗"), ("utf-16-le", "cat")])
def test_an_encoding_is_never_guessed(encoding, name):
    Path("t.csv").write_bytes(f"x,label\n1,dog\n2,{name}\n".encode(encoding))
    assert "--encoding" in error_of(PLAN)
    assert name in run(f"{PLAN} --encoding {encoding.replace('-le', 'le')}").stderr
    Path("t.csv").write_bytes(f"x,label\n1,dog\n2,{name}\n".encode("utf-8-sig"))
    assert name in run(f"{PLAN} --encoding cp1251").stderr


@pytest.mark.parametrize(
    ("name", "contents", "form"),
    [
        ("t.csv", b"ARROW1\0\0", "Feather"),
        ("folder/train.parquet", b"PAR1\x15\x04", "Parquet"),
        ("folder/cat/1.heic", b"\0\0\0\x18ftypheic", "HEIC"),
        ("t.xlsx", b"PK\x05\x06" + bytes(18), "spreadsheet"),
    ],
)
def test_a_format_that_is_not_read_is_named(name, contents, form):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(contents)
    assert form in error_of(f"plan mlp --data {Path(name).parts[0]}")
