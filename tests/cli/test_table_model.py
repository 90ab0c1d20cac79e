"""What `mlp` makes of a table. The encoding is checked against NumPy and pandas, and the network against Keras."""

import json
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from command import error_of, result_of, run
from sklearn.metrics import r2_score


def sales(count=400, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"when": pd.Timestamp("2023-11-05") + pd.to_timedelta(rng.integers(0, 12_000, count), "h")})
    table["income"] = np.exp(rng.normal(10, 1, count)).round(1)
    table["shop"] = rng.choice(["north", "south", "west"], count)
    table["is_open"] = rng.integers(0, 2, count)
    table["amount"] = (np.exp(rng.normal(size=count)) + 3 * (table.when.dt.day_of_week > 4)).round(2)
    table.loc[::9, "income"] = np.nan
    table.loc[::13, "shop"] = None
    table.loc[1, "shop"] = f"only once {seed}"
    return table


def squashed(values):
    return values / np.sqrt(1 + (values / 3) ** 2)


def encoded_number(values, trained):
    """The place among the quantiles, and the scaled and bounded value."""
    trained = np.sort(trained.dropna())

    def quantile(share):
        return trained[np.floor(share * (len(trained) - 1) + 0.5).astype(int)]

    knots = np.unique(quantile(np.linspace(0, 1, 33)))
    filled = values.fillna(quantile(0.5))
    scaled = (filled - quantile(0.5)) / ((quantile(0.75) - quantile(0.25)) / 1.35)
    return np.interp(filled, knots, np.linspace(0, 1, len(knots))), squashed(scaled)


def encoded(table, trained):
    def days(rows):
        return (rows.when - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)

    when = table.when.dt
    phases = [
        when.hour / 24,
        when.day_of_week / 7,
        (when.day - 1) / 31,
        (when.day_of_year - 1) / (365 + when.is_leap_year),
    ]
    waves = [wave(2 * np.pi * phase) for phase in phases for wave in (np.sin, np.cos)]
    date, income = encoded_number(days(table), days(trained)), encoded_number(table.income, trained.income)
    shop = table.shop.map({"north": 2, "south": 3, "west": 4}).fillna(table.shop.isna().astype(int))
    values = [date[1], *waves, income[1], table.income.isna(), squashed(2 * (table.is_open - trained.is_open.mean()))]
    return np.column_stack([date[0], *phases, income[0], *values, shop]).astype("float32")


def expected_amounts(folder, table, trained):
    model = keras.saving.load_model(f"{folder}/model.keras")
    return np.asarray(model(encoded(table, trained)))[:, 0] * trained.amount.std(ddof=0)


def test_keras_gives_the_same_answers_for_the_documented_encoding(device):
    old, new = sales(), sales(50, 1)
    new.loc[2, ["income", "when"]] = 1e12, pd.Timestamp("2031-01-01 05:00")
    old.to_csv("old.csv", index=False)
    new.to_csv("new.csv", index=False)
    started = run(f"train mlp --data old.csv --label amount --epochs 10 --out run --device {device}").stderr
    assert "numbers 'income', 'is_open'; dates 'when'; categories 'shop'" in started
    assert "1 in 'shop' (such as 'only once 1')" in run("predict run --data new.csv --out p.npy").stderr
    predicted = np.load("p.npy")[:, 0]
    np.testing.assert_allclose(predicted, expected_amounts("run", new, old), rtol=1e-4)
    assert 0 < predicted.min() < predicted.max() < old.amount.max()


def test_each_fold_has_an_encoding_of_its_training_rows_alone():
    table = sales()
    table.to_csv("t.csv", index=False)
    run("train mlp --data t.csv --label amount --folds 2 --epochs 2 --out run")
    answers = pd.read_csv("run/oof.csv")
    for fold in range(2):
        held = answers.fold == fold
        expected = expected_amounts(f"run/fold-{fold}", table[held], table[~held])
        np.testing.assert_allclose(answers.prediction[held], expected, rtol=1e-4)


def test_a_stored_encoding_that_embeds_only_some_columns_is_refused():
    pd.DataFrame({"x": np.arange(90) / 7, "shop": list("abc") * 30, "label": [0, 1] * 45}).to_csv("t.csv", index=False)
    run("train mlp --data t.csv --steps 1 --out run")
    stored = json.loads(Path("run/run.json").read_text())
    del stored["preprocessing"]["input"]["features"][0]["embedded"]
    Path("run/run.json").write_text(json.dumps(stored))
    assert "only some of its columns are embedded" in error_of("predict run --data t.csv --out p.npy")


def held_out_r2(**columns):
    table = pd.DataFrame(columns).sample(frac=1, random_state=0)
    train, test = table[len(table) // 5 :], table[: len(table) // 5]
    train.to_csv("t.csv", index=False)
    test.to_csv("new.csv", index=False)
    run("train mlp --data t.csv --task numeric --epochs 15 --out run")
    run("predict run --data new.csv --out p.npy")
    return r2_score(test.target, np.load("p.npy")[:, 0])


def test_hundreds_of_categories_are_all_learnt_and_an_unseen_one_is_ordinary():
    rng = np.random.default_rng(0)
    stores, effects = np.arange(6000) % 500, rng.normal(size=500)
    assert held_out_r2(store=[f"S{i}" for i in stores], x=rng.random(6000), target=effects[stores]) > 0.95
    Path("new.csv").write_text("store,x\nnew,0.5\n")
    run("predict run --data new.csv --out unseen.npy")
    assert abs(np.load("unseen.npy")[0, 0] - effects.mean()) < 0.5


def test_a_number_whose_exact_values_matter_is_learnt():
    rng = np.random.default_rng(0)
    levels = np.arange(4000) % 150
    assert held_out_r2(price=levels + 0.99, x=rng.random(4000), target=rng.normal(size=150)[levels]) > 0.9


def test_a_few_values_that_repeat_get_no_embeddings():
    def has_embeddings(rows_that_repeat):
        rng = np.random.default_rng(0)
        size = np.r_[np.arange(rows_that_repeat) % 50, rng.uniform(0, 50, 2000 - rows_that_repeat)]
        pd.DataFrame({"size": size, "target": rng.normal(size=2000)}).to_csv("a.csv", index=False)
        run("train mlp --data a.csv --steps 1 --out run --overwrite")
        return "categories" in [layer.name for layer in keras.saving.load_model("run/model.keras").layers]

    assert (has_embeddings(900), has_embeddings(1100)) == (False, True)


@pytest.mark.usefixtures("default_length")
def test_holidays_are_learnt():
    days = pd.date_range("2001-01-01", periods=5000)
    is_holiday = ((days.month == 7) & (days.day == 4)) | days.isin(
        pd.date_range(days[0], days[-1], freq="WOM-4THU")
    ) & (days.month == 11)
    table = pd.DataFrame({"date": days, "target": 5.0 * is_holiday + np.random.default_rng(0).normal(0, 0.1, 5000)})
    table[:4200].to_csv("a.csv", index=False)
    table[4200:].to_csv("later.csv", index=False)
    run("train mlp --data a.csv --out run")
    run("predict run --data later.csv --out later.npy")
    np.testing.assert_array_equal(np.load("later.npy")[:, 0] > 2.5, is_holiday[4200:])


def test_a_time_of_day_is_a_cycle():
    minutes = np.random.default_rng(0).integers(0, 1440, 1500)
    assert held_out_r2(at=[f"{m // 60}:{m % 60:02}" for m in minutes], target=np.cos(minutes * np.pi / 720)) > 0.95
    (feature,) = json.loads(Path("run/run.json").read_text())["preprocessing"]["input"]["features"]
    assert feature["embedded"]["cycles"] == ["day"]


@pytest.mark.parametrize(
    ("count", "step", "cycles"),
    [(40, "D", ["week"]), (100, "7D", ["month", "year"]), (36, "MS", ["year"]), (60, "h", ["day"])],
)
def test_a_date_has_the_cycles_that_the_data_goes_through(count, step, cycles):
    dates = pd.date_range("2021-01-01", periods=count, freq=step)
    pd.DataFrame({"date": dates, "target": np.arange(count) / 3}).to_csv("t.csv", index=False)
    run("train mlp --data t.csv --steps 1 --out run")
    (feature,) = json.loads(Path("run/run.json").read_text())["preprocessing"]["input"]["features"]
    assert feature["embedded"]["cycles"] == cycles


@pytest.mark.parametrize("flags", ["--replicas 2", "--accumulate 2", "--precision bfloat16"])
def test_other_ways_to_run_give_the_same_model(flags):
    sales().to_csv("t.csv", index=False)
    job = "train mlp --data t.csv --label amount --steps 5 --validation 0.2"
    losses = [result_of(f"{job} {own}")["validation"]["loss"] for own in ("", flags)]
    assert losses[1] == pytest.approx(losses[0], rel=0.02 if "bfloat16" in flags else 1e-3)


def test_cells_that_training_never_lacked_are_counted():
    Path("a.csv").write_text("x,z,target\n" + "".join(f"{i / 7},{'' if i % 9 else i},{i / 3}\n" for i in range(90)))
    Path("new.csv").write_text("x,z\n1,\n,2\n,3\n")
    run("train mlp --data a.csv --steps 1 --out run")
    assert "the model may do worse there: 2 in 'x'\n" in run("predict run --data new.csv --out new.npy").stderr


@pytest.mark.usefixtures("default_length")
def test_folds_of_unequal_sizes_give_no_warning():
    rng = np.random.default_rng(0)
    pd.DataFrame({"step": range(3000), "x": rng.random(3000), "target": rng.random(3000)}).to_csv("a.csv", index=False)
    assert "warning" not in run("train mlp --data a.csv --time step --folds 2 --out run").stderr
