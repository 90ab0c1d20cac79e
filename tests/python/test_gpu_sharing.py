"""Importing the package asks the frameworks to take a GPU's memory as they need it."""

import json
import os
import subprocess
import sys

import pytest

PREALLOCATE, GROWTH = "XLA_PYTHON_CLIENT_PREALLOCATE", "TF_FORCE_GPU_ALLOW_GROWTH"
# TensorFlow and the engine read the C library's environment.
SCRIPT = f"""
import ctypes, json, fulltilt
from fulltilt._command import program_environment
from jaxlib.xla_client import generate_pjrt_gpu_plugin_options
getenv = ctypes.CDLL(None).getenv
getenv.restype = ctypes.c_char_p
engine, tensorflow = ((getenv(name) or b"").decode() for name in (b"{PREALLOCATE}", b"{GROWTH}"))
jax = generate_pjrt_gpu_plugin_options().get("preallocate")
command = program_environment().get("{PREALLOCATE}", "")
print(json.dumps(dict(jax=jax, tensorflow=tensorflow, engine=engine, command=command)))
"""


def settings_after_import(before="", **chosen):
    environment = {"PYTHONPATH": os.pathsep.join(sys.path)} | chosen
    return json.loads(subprocess.check_output([sys.executable, "-c", before + SCRIPT], env=environment))


def test_the_frameworks_are_asked_to_share_and_the_engine_is_not():
    assert settings_after_import() == {"jax": False, "tensorflow": "true", "engine": "", "command": ""}


def test_the_choices_of_the_user_stand():
    settings = settings_after_import(**{PREALLOCATE: "true", GROWTH: "false"})
    assert settings == {"jax": True, "tensorflow": "false", "engine": "true", "command": "true"}


def test_a_share_of_the_memory_that_the_user_gives_jax_is_still_reserved():
    assert settings_after_import(XLA_CLIENT_MEM_FRACTION="0.3")["jax"] is None


CONFIGURED_GPU = """
import tensorflow as tf
from tensorflow.python.eager.context import context
tf.config.list_physical_devices()
gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
context()._physical_devices.append(gpu)
tf.config.experimental.set_memory_growth(gpu, False)
"""


@pytest.mark.peers
def test_a_choice_that_was_made_through_tf_config_stands():
    assert settings_after_import(CONFIGURED_GPU)["tensorflow"] == ""
