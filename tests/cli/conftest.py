import os

os.environ.setdefault("KERAS_BACKEND", "jax")
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"

import pytest
from command import DEVICES


@pytest.fixture(autouse=True, scope="session")
def kernel_cache(tmp_path_factory):
    os.environ["FULLTILT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=DEVICES, ids=lambda name: name.split(":")[0])
def device(request):
    return request.param
