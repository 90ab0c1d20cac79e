"""A time limit stops a run so that it resumes exactly. No test here depends on how fast the machine is."""

import json
import subprocess
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from command import FULLTILT, blobs, error_of, mpirun, result_of, run, steps_of
from resuming import expect_same_run, seeded
from test_run_folder import QUIET, arrays, exported, native, stateful_callbacks

import fulltilt
from fulltilt._time_limit import limit_in_seconds

# It has passed before training begins, so each start takes one execution.
SPENT = "0.000001s"
TRAIN = "train mlp --data data.npz --batch-size 20 --steps-per-execution 2 --device cpu"


@pytest.fixture(autouse=True)
def data(in_scratch_folder):
    x, y = blobs(60)
    np.savez("data.npz", x=x, y=y)


@pytest.mark.parametrize(
    ("limit", "seconds"),
    [
        ("8h30m", 30600),
        ("1.5H", 5400),
        ("2d 1h 45min 3s", 179103),
        ("90m", 5400),
        ("8:30:05", 30605),
        ("1-00:00:01", 86401),
        (timedelta(minutes=2), 120),
        (np.float32(1.5), 1.5),
    ],
)
def test_the_ways_to_write_a_time(limit, seconds):
    assert limit_in_seconds(limit) == seconds


@pytest.mark.parametrize(
    "limit", ["", "8", "8:30", "8h30", "30m8h", "0s", "-1h", "1e3s", "5ms", 0, -1, np.nan, np.inf, True]
)
def test_a_time_that_is_unclear_or_empty_is_an_error(limit):
    with pytest.raises((fulltilt.Error, TypeError), match="time_limit"):
        fulltilt.train("mlp", "data.npz", time_limit=limit)


def test_the_command_says_how_to_go_on_and_resumes_under_another_limit():
    assert "--time-limit: '8' is not a length of time" in error_of(f"{TRAIN} --time-limit 8", 2)
    assert not result_of(f"{TRAIN} --epochs 2 --out unbroken")["ran_out_of_time"]
    stopped = run(f"{TRAIN} --epochs 2 --out run --resume --time-limit {SPENT} --json")
    assert "for the time limit, after step 2; add --resume to go on" in stopped.stderr
    assert json.loads(stopped.stdout)["ran_out_of_time"]
    assert Path("run/model.keras").exists()
    assert not result_of(f"{TRAIN} --epochs 2 --out run --resume --time-limit 9d")["ran_out_of_time"]
    assert steps_of("run") == steps_of("unbroken")


def test_the_limit_covers_all_folds():
    options = {"folds": 2, "epochs": 2, "batch_size": 10, "steps_per_execution": 3, "verbose": False, "device": "cpu"}
    fulltilt.train("mlp", "data.npz", out="unbroken", **options)
    with pytest.warns(UserWarning, match="time limit.*resume=True"):
        result = fulltilt.train("mlp", "data.npz", out="run", time_limit=SPENT, **options)
    assert result["ran_out_of_time"] and result["folds"] == [] and not Path("run/fold-1").exists()
    fulltilt.train("mlp", "data.npz", out="run", resume=True, time_limit=timedelta(days=9), **options)
    assert Path("run/oof.csv").read_text() == Path("unbroken/oof.csv").read_text()


@pytest.mark.parametrize("build", [native, pytest.param(exported, marks=pytest.mark.slow)])
def test_fit_reaches_the_unbroken_result_in_many_starts(build, capsys):
    options = arrays() | {"epochs": 2, "device": "cpu", "verbose": 2}
    unbroken = seeded(build)
    expected = fulltilt.fit(unbroken, callbacks=stateful_callbacks(), **options)
    model, steps = seeded(build), []
    for _ in range(9):
        history = fulltilt.fit(
            model, callbacks=stateful_callbacks(), out="run", resume=True, time_limit=SPENT, **options
        )
        steps.append(history.run.steps)
        if not history.run.ran_out_of_time:
            break
    assert len(steps) > 2
    assert f"stopped  for the time limit, after step {steps[0]}; call again with resume=True" in capsys.readouterr().out
    expect_same_run(model, history, unbroken, expected)


def test_without_a_folder_the_model_keeps_its_steps():
    model = seeded(native)
    with pytest.warns(UserWarning, match="stopped for the time limit, after step 1"):
        history = fulltilt.fit(model, epochs=9, time_limit=SPENT, **arrays(), **QUIET)
    assert history.run.ran_out_of_time and model.optimizer.iterations.numpy() == 1


@pytest.mark.slow
def test_all_ranks_stop_when_one_is_out_of_time():
    def train(out, *limits):
        ranks = [
            [FULLTILT, *f"{TRAIN} --epochs 2 --out {out} --resume --json --time-limit {each}".split()]
            for each in limits
        ]
        command = [*mpirun(1), *ranks[0], ":", "-n", "1", *ranks[1]]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    train("unbroken", "9d", "9d")
    stopped = train("run", "9d", SPENT)
    assert stopped["ran_out_of_time"] and stopped["steps"] == 2
    assert not train("run", "9d", "9d")["ran_out_of_time"]
    assert steps_of("run") == steps_of("unbroken")
