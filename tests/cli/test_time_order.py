"""Hold-outs and folds in time order."""

import re

import numpy as np
import pandas as pd
import pytest
from command import error_of, pictures, result_of, run, save_pictures
from sklearn.model_selection import TimeSeriesSplit

pytestmark = pytest.mark.usefixtures("default_length")

TRAIN = "train mlp --data a.csv --time day"


def sales(count=53, per_day=1, first="2021-01-20"):
    """In no order, and with dates that sort differently as text."""
    rng = np.random.default_rng(0)
    rank = rng.permutation(count)
    days = pd.Timestamp(first) + pd.to_timedelta(rank // per_day, "D")
    table = pd.DataFrame({"id": rank, "day": days.strftime("%d/%m/%Y"), "x": rng.random(count)})
    return table.assign(target=rng.random(count))


def sizes_of(arguments):
    return tuple(map(int, re.search(r"(\d+) training and (\d+) validation", run(arguments).stderr).groups()))


def folds_of(folder):
    return {fold: sorted(own.id) for fold, own in pd.read_csv(f"{folder}/oof.csv").groupby("fold")}


def test_a_hold_out_is_a_run_on_the_earlier_rows_alone():
    table = sales(50)
    table.to_csv("a.csv", index=False)
    table[table.id < 40].to_csv("early.csv", index=False)
    table[table.id >= 40].to_csv("late.csv", index=False)
    held = result_of(f"{TRAIN} --validation 0.2 --epochs 1")
    given = result_of("train mlp --data early.csv --time day --validation late.csv --epochs 1")
    assert (held["loss"], held["validation"]["loss"]) == (given["loss"], given["validation"]["loss"])
    assert "does not come after" in error_of("train mlp --data late.csv --time day --dates dmy --validation early.csv")


def test_the_run_names_its_periods_and_chooses_its_epoch_by_the_latest():
    sales(50).to_csv("a.csv", index=False)
    output = run(f"{TRAIN} --epochs 1 --early-stop 1").stderr
    assert "trains on 20/01/2021 to 28/02/2021, and validates on 01/03/2021 to 10/03/2021" in output


def test_folds_are_scikit_learns():
    sales().to_csv("a.csv", index=False)
    result = result_of(f"{TRAIN} --folds 3 --epochs 1 --out run")
    expected = list(TimeSeriesSplit(3).split(np.arange(53)))
    assert folds_of("run") == {fold: list(held) for fold, (_, held) in enumerate(expected)}
    assert [fold["examples_per_epoch"] for fold in result["folds"]] == [len(kept) for kept, _ in expected]
    assert len(np.load("run/oof.npy")) == 39
    assert "folds" in error_of("train mlp --data a.csv --folds 3 --epochs 1 --out run --resume")


def test_a_fold_chooses_its_epoch_by_the_end_of_its_training_data():
    table = sales(60)
    table.assign(day=table.id).to_csv("a.csv", index=False)
    output = run(f"{TRAIN} --folds 2 --fold 1 --epochs 1 --early-stop 1").stderr
    assert "fold 1 trains on 0 to 31, chooses by 32 to 39, and validates on 40 to 59" in output


def test_equal_times_stay_together():
    sales(49, per_day=7).to_csv("a.csv", index=False)
    assert sizes_of(f"{TRAIN} --dates dmy --validation 0.2 --steps 1") == (42, 7)
    table = sales(40)
    table.assign(day=np.maximum(table.id, 37)).to_csv("a.csv", index=False)
    run(f"{TRAIN} --folds 2 --steps 1 --out run")
    assert folds_of("run") == {0: [38], 1: [39]}
    assert "need 4 distinct times" in error_of(f"{TRAIN} --folds 3")


def test_only_a_named_group_is_kept_out_of_the_past():
    table = sales(50)
    table.assign(patient_id=(table.id + 2) // 4, shop=table.id % 3).to_csv("a.csv", index=False)
    command = f"{TRAIN} --validation 0.2 --steps 1"
    assert sizes_of(command) == (40, 10)
    # Rows 38 to 41 are of one patient.
    assert sizes_of(f"{command} --group patient_id") == (38, 10)
    assert "pass only one of --group and --time" in error_of(f"{command} --group shop")


def test_nothing_that_is_trained_on_is_a_copy_of_a_held_out_image():
    x, y = pictures(20)
    x[0] = x[9]
    numbers = np.arange(20) % 10
    paths = save_pictures("images", x, [""] * 20)
    is_copy = np.arange(20) >= 10
    columns = {"id": numbers, "file": paths, "augmented": is_copy.astype(int), "hour": np.where(is_copy, None, numbers)}
    pd.DataFrame(columns | {"kind": np.array(["a", "b", "c"])[y[2 * numbers]]}).to_csv("a.csv", index=False)
    # Images 8 and 9 are held out. Image 0 is the same as 9, which leaves 1 to 7, each with a copy.
    assert sizes_of("train mlp --data a.csv --time hour --validation 0.2 --steps 1") == (14, 2)
    assert "pass --time to train" in error_of("prepare a.csv --time hour --out ready")


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (lambda table: table.assign(day=table.day.mask(table.index == 3)), "", "line 5: it has no 'day'"),
        (lambda table: table.assign(day=np.where(table.x < 0.5, "then", "now")), "", "holds no dates"),
        (lambda table: table.assign(day=7), "--validation 0.2", "no later ones to hold out"),
        (lambda table: table.drop(columns="day"), "", "no column 'day' for --time"),
        (lambda table: table.assign(fold=table.id % 2), "--folds 2", "has folds of its own"),
    ],
)
def test_what_has_no_order_is_refused(change, flags, message):
    change(sales()).to_csv("a.csv", index=False)
    assert message in error_of(f"{TRAIN} {flags}")
