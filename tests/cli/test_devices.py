"""Listing and checking devices, and agreement between them."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command import BUILD, DEVICES, PLUGIN, ROOT, blobs, error_of, read_csv, result_of, run
from numpy.testing import assert_allclose
from safetensors.numpy import load_file


def test_devices_lists_what_is_usable_and_for_the_rest_why_not(monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    np.savez("data.npz", x=blobs()[0], y=blobs()[1])
    devices = {device["name"]: device for device in result_of("devices")["devices"]}
    assert list(devices) == ["tpu", "gpu", "cpu", "pjrt", "reference"]
    assert devices["cpu"]["usable"]
    assert "PJRT 0.81" in devices["pjrt"]["description"]
    for name, device in devices.items():
        if not device["usable"]:
            assert device["description"] in error_of(f"train mlp --data data.npz --device {name}")
    best = next(name for name, device in devices.items() if device["usable"])
    assert f"device   {best}, " in run("train mlp --data data.npz").stderr


@pytest.mark.usefixtures("default_plugin")
@pytest.mark.parametrize("device", ["cpu", pytest.param(DEVICES[1], marks=pytest.mark.slow, id="pjrt")])
def test_a_device_passes_its_check(device):
    (result,) = result_of(f"devices --check --device {device}")["devices"]
    check = result["check"]
    assert (check["passed"], check["failures"]) == (True, [])
    assert check["cases"] >= 150
    assert 0 < check["training_difference"] < 1e-5
    assert check["auto_steps_per_execution"] > 1


def faulty_plugin(fault):
    shutil.copy(BUILD / "lib/libfaulty_plugin.so", "plugin.so")
    Path("plugin.so.fault").write_text(fault)
    return "pjrt:plugin.so"


def test_a_check_that_finds_a_fault_fails():
    assert "FAILED floor" in run(f"devices --check --device {faulty_plugin('rounding-up')}", status=1).stdout


@pytest.mark.parametrize("pose", ["none", "cuda-of-old"])
def test_a_second_run_compiles_nothing_unless_the_flags_or_the_entries_have_changed(pose, monkeypatch):
    monkeypatch.setenv("FULLTILT_CACHE", "cache")
    np.savez("data.npz", x=blobs()[0], y=blobs()[1])
    command = f"train mlp --data data.npz --validation 0.2 --epochs 2 --device {faulty_plugin(pose)}"

    def compilations():
        Path("plugin.so.compiled").write_text("")
        return result_of(command)["metrics"], Path("plugin.so.compiled").read_text().count("\n")

    metrics, count = compilations()
    assert count >= 2
    assert compilations() == (metrics, 0)
    for entry in Path("cache/programs").iterdir():
        entry.write_bytes(entry.read_bytes()[:-100])
    assert compilations()[0] == metrics
    assert compilations() == (metrics, 0)
    monkeypatch.setenv("XLA_FLAGS", "--xla_backend_optimization_level=1")
    assert compilations()[1] == count


def test_a_loop_in_one_cuda_graph_is_never_loaded_from_the_cache():
    np.savez("data.npz", x=blobs()[0], y=blobs()[1])
    command = f"train mlp --data data.npz --replicas 1 --device {faulty_plugin('cuda')}"
    run(command)
    Path("plugin.so.compiled").unlink()
    run(command)
    assert Path("plugin.so.compiled").exists()


def test_an_older_cuda_plugin_is_never_asked_for_such_a_loop():
    np.savez("data.npz", x=blobs()[0], y=blobs()[1])
    device = faulty_plugin("cuda-with-fatal-graphs-of-old")
    assert "warning" not in run(f"train mlp --data data.npz --replicas 1 --device {device}").stderr


def test_a_resumed_run_never_loses_digits_unnoticed():
    np.savez("data.npz", x=blobs()[0], y=blobs()[1])
    command, tpu = "train mlp --data data.npz --schedule constant --out run --resume", faulty_plugin("tpu")
    run(f"{command} --steps 1 --device cpu")
    run(f"{command} --steps 2 --device {tpu}")
    run(f"{command} --steps 3 --device {tpu} --matmul-precision highest")
    assert "matmul_precision was highest, and is now default" in error_of(f"{command} --steps 4 --device {tpu}")
    run(f"{command} --steps 4 --device cpu")


def test_a_fast_path_that_kills_the_process_is_given_up(monkeypatch):
    monkeypatch.setenv("FULLTILT_CACHE", "cache")
    np.savez("data.npz", x=blobs()[0], y=blobs()[1])
    command = f"train mlp --data data.npz --replicas 1 --device {faulty_plugin('cuda-with-fatal-graphs')}"
    run(command, status=9)
    run(command, status=9)
    assert "a loop in one CUDA graph does not work on this device" in run(command).stderr


def test_a_file_that_is_no_plugin_is_named():
    np.savez("data.npz", x=blobs()[0], y=blobs()[1])
    library = BUILD / "lib/libfulltilt.so"
    assert "libfulltilt.so: it is not a PJRT plugin" in error_of(f"train mlp --data data.npz --device pjrt:{library}")
    assert "only the cpu device" in error_of(f"train mlp --data data.npz --device pjrt:{PLUGIN} --threads 2")


def test_convnet_takes_the_same_20_steps_on_every_device():
    # The images are small, because among millions of activations some lie within rounding of a ReLU's or a pool's tie.
    # This seed's run passes none: noise of 3e-7 on its inputs moves no weight by over 5e-6.
    rng = np.random.default_rng(4)
    np.savez("data.npz", x=rng.normal(size=(75, 8, 8)), y=np.arange(75) % 10)
    for number, device in enumerate(DEVICES):
        run(f"train convnet --data data.npz --epochs 2 --batch-size 8 --device {device} --out {number}")
    assert_allclose(read_csv("0/steps.csv")["loss"], read_csv("1/steps.csv")["loss"], rtol=0, atol=1e-5)
    first, second = (load_file(f"{number}/checkpoints/step-000000000020.safetensors") for number in range(2))
    for name, value in first.items():
        assert_allclose(second[name], value, rtol=0, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("order", [DEVICES, DEVICES[::-1]], ids=["from-cpu", "to-cpu"])
def test_a_run_resumes_on_another_device(order):
    np.savez("data.npz", x=blobs()[0], y=blobs()[1])
    command = "train mlp --data data.npz --schedule constant --resume"
    run(f"{command} --steps 20 --out whole --device {order[0]}")
    for steps, device in zip((10, 20), order, strict=True):
        run(f"{command} --steps {steps} --out moved --device {device}")
    assert_allclose(read_csv("moved/steps.csv")["loss"], read_csv("whole/steps.csv")["loss"], rtol=0, atol=1e-5)


def test_the_build_for_accelerators_has_no_cpu_back_end(monkeypatch):
    build = ROOT / "build/accelerator"
    assert (build / "lib/libfulltilt.so").stat().st_size < 8 << 20
    assert "dnnl" not in subprocess.check_output(["ldd", build / "lib/libfulltilt.so"], text=True)
    monkeypatch.setattr("command.FULLTILT", build / "bin/fulltilt")
    np.savez("data.npz", x=blobs()[0], y=blobs()[1])
    assert "built for accelerators alone" in error_of("train mlp --data data.npz --device cpu")
    assert result_of(f"train mlp --data data.npz --epochs 3 --device pjrt:{PLUGIN}")["metrics"]["accuracy"] > 0.95
