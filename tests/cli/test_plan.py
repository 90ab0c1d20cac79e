"""The plan, the remedies and the automatic batch size, as a user meets them."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import DEVICES, FULLTILT, blobs, error_of, mpirun, peak_mib_of, pictures, read_csv, result_of, run

TRAIN = "train convnet --data data.npz --replicas 1"


@pytest.fixture(autouse=True)
def data(in_scratch_folder):
    x, y = pictures(400, (32, 32, 3))
    np.savez("data.npz", x=x, y=y)


def test_a_plan_needs_no_data_and_runs_nothing():
    plan = result_of("plan resnet50 --device cpu")
    assert (plan["batch_size"], plan["fits"], plan["remedies"], plan["is_estimate"]) == (32, True, [], False)
    assert sum(plan["parts"].values()) == plan["peak_bytes"] < plan["limit_bytes"]
    # ResNet-50 has 25,557,032 parameters, and 53,120 moving statistics.
    assert plan["parts"]["parameters"] == 4 * (25_557_032 + 53_120)
    assert peak_mib_of("plan resnet50 --device cpu") < plan["peak_bytes"] / 2**20 / 10


@pytest.mark.parametrize(
    "target",
    [
        "tpu-v2-8",
        "tpu-v3",
        "tpu-v4-8",
        "tpu-v5e-8",
        "tpu-v5p",
        "tpu-v6e",
        "tpu-7x",
        "p100",
        "t4-2",
        "l4",
        "a100",
        "h100",
    ],
)
def test_a_plan_for_another_device_is_marked_as_an_estimate(target):
    text = run(f"plan convnet --data data.npz --target {target}").stdout
    assert "by an estimate" in text
    assert "by the roofline" in text


@pytest.mark.parametrize(("target", "dtype"), [("t4", "f16"), ("h100", "bf16"), ("tpu-v5e", "bf16")])
def test_a_plan_dumps_the_program_for_its_target_with_no_plugin(target, dtype, monkeypatch):
    monkeypatch.setenv("FULLTILT_DUMP", "dump")
    plan = result_of(f"plan convnet --target {target} --precision mixed")
    assert (plan["is_estimate"], plan["precision"]) == (True, dtype.replace("f", "float"))
    assert re.search(rf"stablehlo.convolution.*x{dtype}>", max(Path("dump").glob("*stablehlo.mlir")).read_text())


def test_training_makes_the_same_plan():
    limit = result_of("plan convnet --data data.npz --batch-size 128 --device cpu --epochs 1")["peak_bytes"] * 9 // 10
    options = f"--batch-size 128 --device cpu --memory-limit {limit}"
    plan = result_of(f"plan convnet --data data.npz {options} --epochs 1")
    process = run(f"{TRAIN} {options} --out run --json")
    result = json.loads(process.stdout)
    assert (result["peak_bytes"], result["remedies"]) == (plan["peak_bytes"], plan["remedies"])
    assert re.search(r"^remedy +rematerialisation", process.stderr, re.MULTILINE)
    assert re.search(r"parameters, .* MiB planned of .* MiB", process.stderr)
    assert "rematerialization" in json.loads(Path("run/run.json").read_text())["plan"]["remedies"]
    assert result_of("plan run --device cpu --batch-size 128")["parts"]["parameters"] == plan["parts"]["parameters"]


def test_a_run_that_cannot_fit_is_refused_and_its_advice_works():
    command = f"{TRAIN} --batch-size 256 --device cpu --memory-limit 40MiB"
    error = error_of(f"{command} --out run")
    assert re.search(r"'\w+': .* of which .* is padding", error)
    assert not Path("run").exists()
    assert result_of("plan convnet --data data.npz --batch-size 256 --device cpu --memory-limit 40MiB")["fits"] is False
    assert result_of(f"{command} {re.search(r'--accumulate [0-9]+', error)[0]} --out run")["batch_size"] == 256
    run(command.replace("--batch-size 256", re.search(r"--batch-size \d+", error)[0]) + " --out other")


@pytest.mark.parametrize("device", DEVICES)
def test_an_automatic_batch_says_why(device):
    process = run(f"{TRAIN} --batch-size auto --device {device} --json")
    assert json.loads(process.stdout)["batch_size"] == 16
    assert "16: the largest multiple of 8 that leaves an epoch 20 steps" in process.stderr


def test_the_batch_that_was_found_survives_the_whole_run_with_its_validation():
    x, y = pictures(4000, (64, 64, 1))
    np.savez("large.npz", x_train=x, y_train=y, x_val=x[:500] // 2, y_val=y[:500])
    command = "train convnet --data large.npz --device cpu --steps 3 --out run --overwrite"
    baseline = peak_mib_of(f"{command} --batch-size 1") - result_of(f"{command} --batch-size 1")["peak_bytes"] / 2**20
    command += " --batch-size auto --memory-limit 250MiB"
    result = result_of(command)
    assert 8 < result["batch_size"] < 200
    assert result["validation"]["examples"] == 500
    assert peak_mib_of(command) - baseline < 1.05 * 250


def test_the_fifth_fold_takes_no_more_memory_than_the_first():
    x, y = pictures(640, (64, 64, 1))
    np.savez("large.npz", x=x, y=y)
    command = "train convnet --data large.npz --device cpu --batch-size 128 --steps 1 --folds 5"
    # Otherwise only the first of the two would compile kernels, which takes memory.
    run(f"{command} --fold 0")
    assert peak_mib_of(f"{command} --out all") < 1.03 * peak_mib_of(f"{command} --fold 0 --out first")


def test_folds_share_an_automatic_batch_also_when_they_are_run_apart():
    # By itself, a fold of 319 examples would take 8, and one of 320 would take 16.
    x, y = blobs(639)
    np.savez("blobs.npz", x=x, y=y)
    command = "train mlp --data blobs.npz --batch-size auto --folds 2 --device cpu --resume"
    for flags in ("--out together", "--out apart --fold 1", "--out apart --fold 0", "--out apart"):
        run(f"{command} {flags}")
    for folder in ("together", "apart"):
        first, second = (json.loads(Path(f"{folder}/fold-{fold}/run.json").read_text())["plan"] for fold in range(2))
        assert first == second


def test_a_run_is_resumed_only_in_as_many_parts():
    command = f"{TRAIN} --device cpu --steps 1 --out run --resume"
    run(f"{command} --accumulate 2")
    assert "accumulate was 2, and is now 4" in error_of(f"{command} --accumulate 4")


def test_ranks_take_the_same_remedies():
    command = "train mlp --data data.npz --device cpu --batch-size auto --steps 3 --accumulate 2"
    process = subprocess.run(
        [*mpirun(2), FULLTILT, *f"{command} --out ranks".split()],
        capture_output=True,
        text=True,
        check=False,
        timeout=120,
    )
    assert process.returncode == 0, process.stderr
    run(f"{command.replace('auto', '16')} --out alone")
    np.testing.assert_allclose(read_csv("ranks/steps.csv")["loss"], read_csv("alone/steps.csv")["loss"], rtol=1e-4)


def test_a_profile_names_the_layers_and_the_summary_the_peak():
    process = run(f"{TRAIN} --device cpu --profile --json")
    result = json.loads(process.stdout)
    assert re.search(r"^speed .*FLOP/s, [\d.]+% of the device's peak", process.stderr, re.MULTILINE)
    assert {"conv2d", "conv2d_1", "dense"} <= {layer["layer"] for layer in result["layers"]}
    seconds = sum(
        layer[f"{phase}_seconds"] for layer in result["layers"] for phase in ("forward", "backward", "update")
    )
    assert 0 < seconds * result["steps"] <= result["seconds"]["execution"]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("plan mlp --target tpu-v9", 1, "there is no target"),
        ("plan mlp --target h100 --device cpu", 2, "excludes"),
        ("plan mlp --target h100 --replicas 2", 1, "has 1 device"),
        ("plan mlp --validation 0.2", 2, "requires --data"),
        ("plan mlp --memory-limit lots", 2, "not a size"),
        ("plan mlp --accumulate 0", 2, "whole number from 1"),
        ("plan missing.keras", 1, "there is no model"),
        ("evaluate mlp --data data.npz --batch-size auto", 2, "whole number"),
    ],
)
def test_bad_requests_name_their_cause(arguments, status, cause):
    assert cause in error_of(arguments, status)
