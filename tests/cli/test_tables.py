"""CSV files of numbers and categories, against pandas, scikit-learn and Keras."""

import json
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from command import error_of, result_of, rows_of, run, steps_of
from sklearn.metrics import mean_absolute_error
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def houses(count=120, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"HouseId": 1000 + np.arange(count), "area": rng.normal(90, 20, count).round(2)})
    table["town"] = rng.choice(["Zürich", "Bern", "Genève, GE"], count)
    table["rooms"] = rng.integers(1, 6, count)
    table["price"] = (5000 * table.area + 2e5 * (table.town == "Bern")).round()
    table["kind"] = np.where(table.area > 90, "large", "small")
    table.loc[::7, "area"] = np.nan
    table.loc[::11, "town"] = None
    return table


def encoded(table, fitted_to):
    """Each column's values, and then a flag if the training rows lack some."""
    parts = []
    for name in ["area", "town", "rooms"]:
        if name == "town":
            encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(fitted_to[[name]].dropna())
            parts.append(encoder.transform(table[[name]].fillna("?")))
        else:
            parts.append(np.nan_to_num(StandardScaler().fit(fitted_to[[name]]).transform(table[[name]])))
        if fitted_to[name].isna().any():
            parts.append(table[[name]].isna())
    return np.hstack(parts).astype("float32")


PRICE = "--label price --ignore kind"


def save_regressor(width):
    """A Keras model gets the one-hot encoding. The built-in mlp has its own; see test_table_model.py."""
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((width,)), keras.layers.Dense(32, "relu"), keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.01), "mse", metrics=["mae"])
    model.save("model.keras")


def test_a_new_table_is_matched_by_name_and_answered_in_the_original_units(device):
    old, new = houses(), houses(40, 1)
    new.loc[[3, 5], "town"] = "Basel"
    new.loc[2, "rooms"] = None
    old.to_csv("old.csv", index=False)
    new[["rooms", "town", "price", "HouseId", "area"]].assign(extra="x").to_csv("new.csv", index=False)
    save_regressor(7)
    started = run(f"train model.keras --data old.csv {PRICE} --epochs 30 --out run --device {device}").stderr
    assert "numbers 'area', 'rooms'; categories 'town'" in started
    assert "id       'HouseId'" in started

    assert "2 in 'town' (such as 'Basel')" in run(f"predict run --data new.csv --out p.csv --device {device}").stderr
    answers = pd.read_csv("p.csv")
    assert list(answers.id) == list(new.HouseId)
    outputs = np.asarray(keras.saving.load_model("run/model.keras")(encoded(new, old)))[:, 0]
    np.testing.assert_allclose(answers.prediction, outputs * old.price.std(ddof=0) + old.price.mean(), rtol=1e-5)
    error = result_of(f"evaluate run --data new.csv --device {device}")["metrics"]["mae"]
    assert error == pytest.approx(mean_absolute_error(new.price, answers.prediction), rel=1e-4)
    assert error < 0.5 * new.price.std()

    new.drop(columns=["area", "town"]).to_csv("narrow.csv", index=False)
    assert "lacks columns that the model was trained on: 'area', 'town'" in error_of(
        "predict run --data narrow.csv --out p.csv"
    )


def test_each_fold_is_fitted_to_its_training_rows_alone():
    table = houses()
    table.loc[1, "town"] = "Only once"
    table.to_csv("houses.csv", index=False)
    save_regressor(8)
    run(f"train model.keras --data houses.csv {PRICE} --folds 3 --out run")
    run("predict run --data houses.csv --out mean.npy")
    out_of_fold = pd.read_csv("run/oof.csv")
    assert list(out_of_fold.target) == list(table.price)
    each = []
    for fold in range(3):
        trained = table[out_of_fold.fold != fold]
        model = keras.saving.load_model(f"run/fold-{fold}/model.keras")
        x = encoded(table, trained)
        outputs = np.asarray(model(np.pad(x, [(0, 0), (0, model.input_shape[1] - x.shape[1])])))[:, 0]
        each.append(outputs * trained.price.std(ddof=0) + trained.price.mean())
        held = out_of_fold.fold == fold
        np.testing.assert_allclose(out_of_fold.prediction[held], each[-1][held], rtol=1e-5)
    np.testing.assert_allclose(np.load("mean.npy")[:, 0], np.mean(each, 0), rtol=1e-5)


def test_held_out_rows_leave_no_trace_in_the_preprocessing():
    pd.DataFrame({"x": 2.0 ** np.arange(20), "label": [0, 1] * 10}).to_csv("t.csv", index=False)
    run("train mlp --data t.csv --validation 0.3 --epochs 1 --out run")
    feature = json.loads(Path("run/run.json").read_text())["preprocessing"]["input"]["features"][0]
    assert len(feature["embedded"]["knots"]) == 14
    assert feature["mean"] == feature["embedded"]["knots"][7]


def test_files_as_people_save_them_give_the_clean_files_result():
    table = houses(60)
    clean = table.to_csv(index=False)
    european = table.to_csv(index=False, sep=";", decimal=",")
    header, _, body = clean.partition("\n")
    variants = {
        "clean": clean.encode(),
        "semicolons": european.encode(),
        "tabs": table.to_csv(index=False, sep="\t", na_rep="NA").encode(),
        "mark": clean.encode("utf-8-sig"),
        "crlf": clean.replace("\n", "\r\n").encode(),
        "utf16": clean.encode("utf-16"),
        "cp1252": european.encode("cp1252"),
        "blanks": f"\n{header}\n\n{body},,,,,\n\n".encode(),
        "title": f"Houses sold\nMade on Monday\n\n{clean}".encode(),
        "padded": f"Houses sold;;;;;\n{european}".encode(),
        "indexed": table.to_csv().encode(),
        "amounts": table.assign(price=table.price.map("${:,.2f}".format)).to_csv(index=False).encode(),
    }
    for name, contents in variants.items():
        Path(f"{name}.csv").write_bytes(contents)
        encoding = "--encoding cp1252" * (name == "cp1252")
        run(f"train mlp --data {name}.csv --label kind {encoding} --epochs 1 --out {name}")
        assert steps_of(name) == steps_of("clean"), name
        assert "Zürich" in Path(name, "run.json").read_text(), name


def test_a_mark_that_could_be_read_two_ways_is_named():
    Path("t.csv").write_text("mass;label\n1,250;a\n2,500;b\n")
    assert "t.csv, line 2 has '1,250' under 'mass', which is ambiguous" in error_of("train mlp --data t.csv")
    for mark, mean in {",": 1.875, ".": 1875}.items():
        run(f"train mlp --data t.csv --decimal {mark} --out run --overwrite")
        assert json.loads(Path("run/run.json").read_text())["preprocessing"]["input"]["features"][0]["mean"] == mean


@pytest.mark.parametrize(
    ("labels", "flags", "loss", "headings"),
    [
        ({"y": ["b", "a", "=c"]}, "", "sparse_categorical_crossentropy", ["label"]),
        ({"y": [-1, 1, 1]}, "", "sparse_categorical_crossentropy", ["label"]),
        ({"y": [True, False, True]}, "--loss binary_crossentropy", "binary_crossentropy", ["label"]),
        ({"y": ["b", "a", "c"]}, "--loss categorical_crossentropy", "categorical_crossentropy", ["label"]),
        ({"y": [1, 5, 9]}, "--task numeric", "mean_squared_error", ["prediction"]),
        ({"y": ["a b", "b", "a"]}, "--task multi-label", "binary_crossentropy", ["label_a", "label_b"]),
        ({"a": [1, 0, 1], "b": [1, 1, 0]}, "--label a --label b", "binary_crossentropy", ["label_a", "label_b"]),
        ({"a": [0.9, 0.2, 0.7], "b": [0.1, 0.8, 0.3]}, "--label a,b", "categorical_crossentropy", ["label"]),
        ({"a": [3, 0, 8], "b": [50, 10, 20]}, "--label a,b", "mean_squared_error", ["prediction_a", "prediction_b"]),
    ],
)
def test_each_kind_of_target_is_learnt_and_written_back(labels, flags, loss, headings):
    pd.concat([pd.DataFrame({"x": ["p", "q", "r"], **labels})] * 10).to_csv("t.csv", index=False)
    assert f"training {loss};" in run(f"train mlp --data t.csv {flags} --epochs 150 --lr 0.01 --out run").stderr
    run("predict run --data t.csv --out p.csv")
    answers = pd.read_csv("p.csv")[:3]
    assert list(answers) == ["id", *headings]
    if "multi-label" in flags:
        labels = {"a": [1, 0, 1], "b": [1, 1, 0]}
    if headings == ["label"]:
        expected = labels.get("y", ["a", "b", "a"])
        assert list(answers.label) == ["'=c" if label == "=c" else label for label in expected]
    else:
        np.testing.assert_allclose(answers[headings], pd.DataFrame(labels), rtol=0.02, atol=0.1)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("a,b\n1,x\n2,z\n", "", "choose with --label from 'a', 'b'"),
        ("a,label,target\n1,x,0\n2,z,1\n", "", "could be any of 'label', 'target'"),
        ("a,b\n1,x\n2,z\n", "--label c", "no column 'c' for --label; it has 'a', 'b'"),
        ("a,b\n1,x\n2,z\n", "--label b --ignore c", "no column 'c' for --ignore"),
        ("a,b\n1,x\n2,x\n", "--label b", "only the class 'x'"),
        ("a,b\n1,x\n2,z\n", "--label b --task numeric", "line 2: 'b' should be a number, but is 'x'"),
        ("id,b\n1,x\n2,z\n", "--label b", "no column to learn from"),
        ("a,y\n" + "".join(f"{i}.5,{i % 2}\n" for i in range(40)) + "4 kg,1\n", "", "line 42 has '4 kg'"),
        ("a,y,fold\n1,0,0\n2,1,1\n", "--folds 3", "has 2 folds of its own"),
        ("a,y,fold,g\n1,0,0,p\n2,1,1,p\n", "--folds 2 --group g", "is in folds 0 and 1, which would leak"),
        ("a,b\n1,x\n2,z\n", "--label b --image-size 8", "has no images"),
    ],
)
def test_doubt_is_an_error_with_the_way_out(text, flags, message):
    Path("t.csv").write_text(text)
    assert message in error_of(f"train mlp --data t.csv {flags} --out run")
    assert not list(Path().glob("run/*"))


def test_rows_without_a_label_are_skipped_in_training_and_answered_in_prediction():
    Path("t.csv").write_text("x,label\n1,a\n2,\n3,b\n,NA\n")
    assert (
        "skipped 2 examples without a label; the first: t.csv, line 3" in run("train mlp --data t.csv --out run").stderr
    )
    run("predict run --data t.csv --out p.csv")
    assert [row["id"] for row in rows_of("p.csv")] == ["0", "1", "2", "3"]


def test_one_of_a_thing_is_counted_in_the_singular():
    Path("t.csv").write_text("x,label\n1,a\n3,b\n")
    assert "1 step in 1 execution," in run("train mlp --data t.csv --steps 1 --out run").stderr
    Path("one.csv").write_text("x,label\n1,a\n")
    assert "1 example from" in run("predict run --data one.csv --out p.csv").stderr
    assert "2 examples from" in run("evaluate run --data t.csv").stderr


def test_a_competitions_folder_goes_to_a_submission():
    Path("data").mkdir()
    houses().drop(columns="price").to_csv("data/train.csv", index=False)
    test = houses(9, 2).drop(columns=["price", "kind"])
    test.to_csv("data/test.csv", index=False)
    ids = [str(number) for number in test.HouseId[::-1]]
    pd.DataFrame({"HouseId": ids, "Kind": "small"}).to_csv("data/sample_submission.csv", index=False)
    pd.DataFrame({"small": 0, "HouseId": ids, "large": 0}).to_csv("both.csv", index=False)
    assert result_of("train mlp --data data --label kind --epochs 5 --out run")["validation"] is None
    run("predict run --data data --out p.npy")
    large, small = np.load("p.npy")[::-1].T

    run("predict run --data data --like data/sample_submission.csv --out s.csv")
    assert rows_of("s.csv") == [
        {"HouseId": i, "Kind": "small" if p > 0.5 else "large"} for i, p in zip(ids, small, strict=True)
    ]
    run("predict run --data data --like data/sample_submission.csv --out s.csv --probabilities")
    np.testing.assert_allclose(pd.read_csv("s.csv").Kind, small, rtol=1e-6)
    run("predict run --data data --like both.csv --out s.csv")
    np.testing.assert_allclose(pd.read_csv("s.csv")[["large", "small"]].T, [large, small], rtol=1e-6)

    Path("other.csv").write_text("HouseId,Kind\n1000,a\n7,a\n")
    assert "1 of its 2 ids are not in the data, such as '7'" in error_of(
        "predict run --data data --like other.csv --out s.csv"
    )
    Path("bare.keras").write_bytes(Path("run/model.keras").read_bytes())
    assert "no preprocessing for its columns" in error_of("predict bare.keras --data data --out s.csv")


def test_no_output_replaces_the_data():
    text = "x,label\n1,a\n2,b\n3,a\n4,b\n"
    Path("folds.csv").write_text(text)
    Path("t.csv").write_text(text)
    assert "would replace ./folds.csv" in error_of("train mlp --data t.csv --folds 2 --out .")
    assert "is the data" in error_of("train mlp --data folds.csv --folds 2 --out . --overwrite")
    run("train mlp --data t.csv --out run")
    assert "is the data" in error_of("predict run --data t.csv --out ./t.csv")
    assert Path("folds.csv").read_text() == Path("t.csv").read_text() == text


def test_a_folders_tables_are_never_swapped_or_joined_unasked():
    Path("data").mkdir()
    houses(40).to_csv("data/houses.csv", index=False)
    houses(10).to_csv("data/test.csv", index=False)
    result = result_of("train mlp --data data --label kind --epochs 1")
    assert (result["examples"], result["validation"]["examples"]) == (40, 10)
    houses(40).to_csv("data/more.csv", index=False)
    assert "could each be the table to read" in error_of("train mlp --data data --label kind")


def test_copies_and_patients_are_found_however_they_are_written_and_however_many():
    ids = np.tile(np.arange(10_050), 2)
    table = pd.DataFrame({"x": np.arange(len(ids)), "label": ids % 2})
    table.assign(patient_id=ids).to_csv("visits.csv", index=False)
    assert "group    'patient_id'" in run("train mlp --data visits.csv --steps 1").stderr
    table.assign(SampleId=ids, augmented=table.x >= 10_050).to_csv("copies.csv", index=False)
    (fold,) = result_of("train mlp --data copies.csv --steps 1 --folds 2 --fold 0")["folds"]
    assert (fold["examples_per_epoch"], fold["validation"]["examples"]) == (10_050, 5025)


def test_a_run_refuses_what_contradicts_its_preprocessing():
    Path("t.csv").write_text('x,label\n"1,5",1\n"2,5",2\n')
    Path("new.csv").write_text('x,other\n"1,250",2\n')
    run("train mlp --data t.csv --out run")
    assert "which is ambiguous" in error_of("predict run --data new.csv --out p.csv")
    for flags, message in {
        "--group g": "no column 'g'",
        "--task numeric": "task classes",
        "--categorical x": "'x'",
    }.items():
        assert message in error_of(f"train run --data t.csv --schedule constant {flags}")


def test_classes_go_by_their_names_in_weights_and_in_a_sample():
    Path("t.csv").write_text("x,label\n1,1\n2,2\n")
    for name, weights in {"named": "2=9", "listed": "1,9"}.items():
        run(f"train mlp --data t.csv --class-weight {weights} --out {name}")
    assert steps_of("named") == steps_of("listed")
    assert "no such class" in error_of("train mlp --data t.csv --class-weight 0=9")
    run("predict named --data t.csv --out p.npy")
    Path("sample.csv").write_text("row,class_2,class_1\n1,0,0\n2,0,0\n")
    run("predict named --data t.csv --like sample.csv --out s.csv")
    np.testing.assert_allclose(pd.read_csv("s.csv")[["class_1", "class_2"]], np.load("p.npy"), rtol=1e-6)
    Path("sample.csv").write_text("row,label\n1,0\n")
    assert "no ids to match them by" in error_of("predict named --data t.csv --like sample.csv --out s.csv")


@pytest.mark.parametrize("loss", ["msle", "mape"])
def test_a_loss_of_ratios_learns_large_targets_and_is_in_their_own_units(loss):
    x = np.random.default_rng(0).uniform(1, 3, 200)
    prices = 1e5 * x
    pd.DataFrame({"area": x, "price": prices}).to_csv("t.csv", index=False)
    run(f"train mlp --data t.csv --label price --loss {loss} --epochs 20 --out run")
    run("predict run --data t.csv --out p.npy")
    predicted = np.load("p.npy")[:, 0]
    assert mean_absolute_error(prices, predicted) < 0.1 * prices.std()
    expected = float(keras.losses.get(loss)(prices, predicted))
    assert result_of("evaluate run --data t.csv")["loss"] == pytest.approx(expected, rel=0.02)
