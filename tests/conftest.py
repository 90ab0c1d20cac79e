import os
import random
import re
import signal

os.environ.setdefault("KERAS_BACKEND", "jax")
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"

import pytest
from command import DEVICES, JAX_DEVICES

ON_JAX = {"test_fit", "test_compile_settings", "test_callbacks", "test_corpus", "test_run_folder"}
# These go through all of `DEVICES` by themselves.
ALSO_ON_JAX = {"test_every_option", "test_a_run_resumes_on_another_device"}


def pytest_addoption(parser):
    parser.addoption("--sample", type=int, help="run only so many of the selected tests, drawn at random")
    parser.addoption("--sample-seed", default="0")


def pytest_itemcollected(item):
    """Marks the tests that make test-jax runs: those that take the second of `DEVICES`, which is then "jax"."""
    is_ordinary = not any(map(item.get_closest_marker, ("applications", "cuda", "keras_hub", "libtpu", "peers")))
    names_jax = "jax" in re.findall(r"[a-z]+", item.name.partition("[")[2])
    if JAX_DEVICES and is_ordinary and ((names_jax and item.path.stem in ON_JAX) or item.originalname in ALSO_ON_JAX):
        item.add_marker("on_jax")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if count := config.getoption("sample"):
        drawn = random.Random(config.getoption("sample_seed")).sample(items, min(count, len(items)))
        config.hook.pytest_deselected(items=[item for item in items if item not in drawn])
        items[:] = [item for item in items if item in drawn]


def pytest_configure():
    """Keras on JAX would spend minutes optimising programs that run for a moment."""
    # A shell starts a background job with SIGINT ignored, and the tests that interrupt a run would then never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if os.environ["KERAS_BACKEND"] != "jax":
        return
    # JAX reads the flags once. The plugin under test must not get them from here.
    with pytest.MonkeyPatch.context() as patch:
        import jax

        # A later JAX aborts at the second flag.
        old_emitters = " --xla_cpu_use_fusion_emitters=false" if jax.__version_info__ < (0, 11) else ""
        patch.setenv("XLA_FLAGS", "--xla_backend_optimization_level=0" + old_emitters)
        jax.jit(jax.numpy.sin)(1.0)


@pytest.fixture(autouse=True, scope="session")
def oracle_cache(tmp_path_factory):
    if os.environ["KERAS_BACKEND"] == "jax":
        import jax

        jax.config.update("jax_compilation_cache_dir", str(tmp_path_factory.mktemp("jax")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(autouse=True, scope="session")
def kernel_cache(tmp_path_factory):
    os.environ["FULLTILT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def default_plugin(monkeypatch):
    """For the commands that a test starts; see QUICK_PLUGIN in the Makefile."""
    monkeypatch.delenv("XLA_FLAGS", raising=False)


@pytest.fixture
def default_length(monkeypatch):
    """Lets `train` choose how long to run, where a test gives it no length."""
    monkeypatch.setattr("command.BRIEF", [])


@pytest.fixture(params=DEVICES, ids=lambda name: name.split(":")[0])
def device(request):
    return request.param
