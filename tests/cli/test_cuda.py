"""NVIDIA's real compiler, with no GPU. Nothing here runs what it compiles."""

import re
import subprocess
from pathlib import Path

import keras
import numpy as np
import pytest
from command import BUILD, ROOT, pictures, result_of, run

pytestmark = pytest.mark.cuda


@pytest.fixture(autouse=True)
def plugin(monkeypatch, default_plugin):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / ".venv/cuda"))
    monkeypatch.setenv("FULLTILT_DUMP", "dump")


def dumped(name):
    return max(Path("dump").glob(f"*-{name}")).read_text()


def compiled_step(arguments):
    plan = result_of(f"plan {arguments}")
    assert (plan["fits"], plan["is_estimate"]) == (True, False)
    assert plan["compiled_step"]["host_waits"] == 0
    return plan["compiled_step"]


def compile_ahead(target, *names):
    process = subprocess.run([BUILD / "bin/compile_ahead", target, *names], capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    return [line.split()[0] for line in process.stdout.splitlines()]


def test_every_primitive_and_gradient_compiles_for_an_h100():
    assert compile_ahead("h100", "primitives") == ["primitives"]


def test_augmenting_evaluating_and_predicting_compile_for_a_t4():
    assert compile_ahead("t4", "convnet") == ["convnet-train", "convnet-evaluate", "convnet-predict"]


def test_a_dense_model_is_one_cuda_graph_with_its_loop():
    assert compiled_step("mlp --target h100")["is_one_graph"]
    assert re.match(r"\s*\d+: kCommandBuffer", dumped("thunks.txt"))
    assert "kWhile" in dumped("thunks.txt")


def test_a_loop_that_the_users_flags_keep_out_of_the_graph_gets_a_known_length(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_enable_command_buffer=FUSION")
    assert not compiled_step("mlp --target h100")["is_one_graph"]
    assert "known_trip_count" in dumped("optimized.hlo")


def test_convolutions_and_their_gradients_are_those_of_cudnn():
    compiled_step("convnet --target h100")
    calls = set(re.findall(r'custom_call_target="__cudnn\$conv(\w+)"', dumped("optimized.hlo")))
    assert {"BackwardInput", "BackwardFilter"} <= calls
    assert "known_trip_count" in dumped("optimized.hlo")


@pytest.mark.parametrize("model", ["resnet18 --image-size 64", "resnet50 --image-size 64", "bert"])
def test_the_large_builtin_models_compile_for_an_h100(model):
    assert not compiled_step(f"{model} --target h100 --precision mixed")["is_one_graph"]
    assert "bf16[" in dumped("optimized.hlo")


@pytest.mark.parametrize(("flag", "is_highest"), [("", False), ("--matmul-precision highest", True)])
def test_float32_products_may_use_the_tensor_cores(flag, is_highest):
    compiled_step(f"mlp --target h100 {flag}")
    assert ("highest" in dumped("optimized.hlo").lower()) == is_highest


def test_a_t4_multiplies_in_float16():
    compiled_step("convnet --target t4 --precision mixed")
    assert re.search(r"= \(f16\[.*__cudnn\$conv", dumped("optimized.hlo"))


@pytest.mark.parametrize("arguments", ["mlp --target h100-2", "convnet --target t4-2 --precision float16"])
def test_two_devices_exchange_their_gradients(arguments):
    compiled_step(arguments)
    assert "all-reduce" in dumped("optimized.hlo")


def test_sharded_weights_compile_for_two_hosts_of_four_within_a_third_of_their_state():
    layers = [keras.layers.Dense(1024, "relu", kernel_initializer="zeros") for _ in range(24)]
    model = keras.Sequential([keras.Input((1024,)), *layers])
    model.compile("adam", "mse")
    model.save("wide.keras")
    limit = 4 * model.count_params()
    plan = result_of(f"plan wide.keras --batch-size 64 --target h100-2x4 --memory-limit {limit}")
    assert (plan["fits"], plan["is_estimate"], plan["replicas"]) == (True, False, 8)
    assert any(remedy.startswith("sharded weights") for remedy in plan["remedies"])
    assert plan["peak_bytes"] <= limit
    assert "reduce-scatter" in dumped("optimized.hlo")


def test_the_compiler_decides_whether_a_run_needs_remedies():
    x, y = pictures(400, (32, 32, 3))
    np.savez("data.npz", x=x, y=y)
    command = "plan convnet --data data.npz --batch-size 256 --target h100"
    limit = result_of(command)["peak_bytes"] * 3 // 4
    plan = result_of(f"{command} --memory-limit {limit} --accumulate 2")
    assert plan["fits"]
    assert plan["peak_bytes"] <= limit
    assert re.search(r"^step +[\d,]+ launches, .* written", run(command).stdout, re.MULTILINE)
