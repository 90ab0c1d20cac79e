"""The Python package, as a user gets it: in a new environment outside the checkout, which is never activated."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BESIDE = Path(__file__).with_name("beside.py")
HOSTED = ROOT / ".venv/hosted"
HOSTED_TESTS = ["fit", "corpus", "run_folder", "enable", "jax_client", "notebooks"]
VERSION = re.search(r"project\(fulltilt VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
PROJECT = f"""
cmake_minimum_required(VERSION 3.22)
project(user CXX)
find_package(fulltilt {VERSION} REQUIRED)
add_executable(user {ROOT}/examples/custom_step.cpp)
target_link_libraries(user fulltilt::fulltilt)
"""
# The C++ runtime is one to a process by design, and TensorFlow exports parts of it: std, __gnu_cxx, new and delete.
CPP_RUNTIME = re.compile(r"_Z(T[VIST]|Z|GVZ)?N?K?(S[ta]|9__gnu_cxx)|_Z(nw|na|dl|da)|__cxa_")


def run(*command, **variables):
    """With nothing in the environment that could lead to another fulltilt, or to a plugin."""
    environment = {"PATH": os.defpath, "FULLTILT_CACHE": "", "JAX_PLATFORMS": "cpu"} | variables
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False, timeout=1800)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def site_packages(environment):
    (folder,) = environment.glob("lib/python3*/site-packages")
    return folder


def pjrt_device(*command):
    devices = json.loads(run(*command, "devices", "--json"))["devices"]
    return next(device for device in devices if device["name"] == "pjrt")


def take_bindings():
    """From the loader's logs, which are too large to leave behind."""
    for log in Path().glob("ld.*"):
        text = log.read_text()
        log.unlink()
        yield from re.findall(r"binding file (\S+) \[\d+\] to (\S+) \[\d+\]: \w+ symbol `([^']+)'", text)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def wheel():
    (path,) = (ROOT / "dist").iterdir()
    return path


def install(wheel, hosted, folder):
    """A new environment with the wheel. The frameworks are gigabytes, so they are borrowed from `hosted`."""
    run(hosted / "bin/python", "-m", "venv", "--without-pip", folder)
    run(ROOT / ".venv/bin/uv", "pip", "install", "--python", folder, "--offline", "--no-cache", "--no-deps", wheel)
    (site_packages(folder) / "borrowed.pth").write_text(str(site_packages(hosted)))
    return folder


@pytest.fixture(scope="module")
def environment(wheel, tmp_path_factory):
    return install(wheel, HOSTED / "kaggle", tmp_path_factory.mktemp("environment"))


@pytest.mark.wheel
def test_the_wheel_suits_ubuntu_22_04(wheel):
    report = run(sys.executable, "-m", "auditwheel", "show", wheel)
    verified = re.search(r'platform\s+tag:\s+"(manylinux_2_(\d+)_\w+)"', report)
    assert "-cp312-abi3-" in wheel.name
    assert verified[1] in wheel.name
    assert int(verified[2]) <= 35


@pytest.mark.wheel
def test_the_wheel_bundles_few_libraries_and_has_their_licences(wheel):
    names = [Path(name) for name in zipfile.ZipFile(wheel).namelist()]
    bundled = {re.split(r"[-.]", path.name)[0] for path in names if path.parent.name == "fulltilt.libs"}
    packages = {
        "libOpenCL": "ocl-icd-libopencl",
        "libcrypto": "libssl",
        "libz": "zlib",
        "libLerc": "liblerc",
        **{name: name for name in ("libgif", "libdeflate", "liblzma")},
        **{name: name for name in ("libisal", "libjpeg", "libspng", "libutf8proc", "libwebp", "libwebpdemux")},
        **{name: name for name in ("libaec", "libbz2", "libdnnl", "libfmt", "libgomp", "libsz", "libzip", "libzstd")},
    }
    assert bundled <= packages.keys()
    licences = [path.name for path in names if "licenses" in path.parts]
    for package in [packages[name] for name in bundled] + ["llvm", "libhdf5", "nanobind", "Apache-2.0", "LICENSE"]:
        assert any(licence.startswith(package) for licence in licences), package


@pytest.mark.wheel
def test_the_command_runs_by_its_name_and_as_a_module(environment):
    assert run(environment / "bin/fulltilt", "--version") == f"fulltilt {VERSION}\n"
    assert run(environment / "bin/python", "-m", "fulltilt", "--version") == f"fulltilt {VERSION}\n"


@pytest.mark.wheel
def test_the_command_finds_the_plugins_of_its_environment(environment):
    assert pjrt_device(environment / "bin/fulltilt")["usable"]
    assert not pjrt_device(site_packages(environment) / "fulltilt/bin/fulltilt")["usable"]


@pytest.mark.wheel
def test_the_command_loads_no_plugin_from_the_working_folder(environment):
    plugin = Path("xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so")
    plugin.parent.mkdir(parents=True)
    plugin.write_text("not a plugin")
    device = pjrt_device(environment / "bin/python", "-m", "fulltilt")
    assert device["usable"]
    assert str(Path.cwd()) not in device["description"]


@pytest.mark.wheel
def test_cmake_finds_the_library_in_the_wheel(environment):
    Path("CMakeLists.txt").write_text(PROJECT)
    run("cmake", "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={site_packages(environment)}/fulltilt")
    run("cmake", "--build", "build")
    run("build/user")


@pytest.mark.wheel
@pytest.mark.parametrize("is_first", [True, False], ids=["fulltilt-first", "fulltilt-last"])
@pytest.mark.parametrize("framework", ["jax", "tensorflow", "torch"])
def test_it_trains_in_one_process_with(framework, is_first, environment):
    modules = ["fulltilt", framework] if is_first else [framework, "fulltilt"]
    run(
        environment / "bin/python", BESIDE, *modules, KERAS_BACKEND=framework, LD_DEBUG="bindings", LD_DEBUG_OUTPUT="ld"
    )

    # A clash need not crash, so the loader's record of who got which symbol from where is checked too.
    ours, theirs = str(site_packages(environment)), str(site_packages(HOSTED / "kaggle"))
    crossings, openmp_runtimes = set(), set()
    for user, provider, symbol in take_bindings():
        # PyTorch's OpenMP is global, and stands in for ours if it came first. That is sound if all our calls go to it.
        if "/libgomp" in user or CPP_RUNTIME.match(symbol):
            continue
        if user.startswith(ours) and symbol.startswith(("GOMP_", "omp_")):
            openmp_runtimes.add(provider)
        elif any(user.startswith(a) and provider.startswith(b) for a, b in ((ours, theirs), (theirs, ours))):
            crossings.add(symbol)
    assert len(openmp_runtimes) == 1
    assert crossings == set()


@pytest.mark.wheel
@pytest.mark.parametrize(
    ("name", "backend"), [("kaggle", "jax"), ("colab", "tensorflow"), ("newest", "jax"), ("newest", "tensorflow")]
)
def test_the_packages_tests_pass_in_a_hosted_environment(name, backend, wheel, tmp_path):
    python = install(wheel, HOSTED / name, tmp_path / "environment") / "bin/python"
    folders = " ".join(str(ROOT / "tests" / folder) for folder in ("cli", "python"))
    files = [ROOT / f"tests/python/test_{file}.py" for file in HOSTED_TESTS]
    options = ["-o", f"pythonpath={folders}", "-p", "no:cacheprovider", "-k", "not pjrt"]
    variables = {"KERAS_BACKEND": backend, "PYTHONPYCACHEPREFIX": str(tmp_path / "bytecode"), "HOME": str(tmp_path)}
    assert "site-packages" in run(python, "-c", "import fulltilt; print(fulltilt.__file__)")
    run(python, "-m", "pytest", *options, *files, **variables)
    if backend == "jax":
        hosts = ["-m", "slow", "-k", "first_ones and wide", ROOT / "tests/python/test_jax_hosts.py"]
        run(python, "-m", "pytest", *options[:4], *hosts, **variables)


@pytest.mark.pip_install
def test_pip_builds_it_from_the_repository(tmp_path):
    run(sys.executable, "-m", "venv", "environment")
    # pip clones into TMPDIR.
    variables = os.environ | {"TMPDIR": str(tmp_path), "CCACHE_BASEDIR": str(tmp_path)}
    subprocess.run(["environment/bin/pip", "install", f"git+{ROOT.as_uri()}"], env=variables, check=True)
    assert run("environment/bin/python", "-c", "import fulltilt; print(fulltilt.__version__)") == f"{VERSION}\n"
    assert "cpu" in run("environment/bin/fulltilt", "devices")


def test_the_build_names_all_the_packages_that_are_missing():
    absent = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "HDF5")]
    process = subprocess.run(["cmake", "-S", ROOT, "-B", ".", *absent], capture_output=True, text=True, check=False)
    assert process.returncode != 0
    assert "apt-get install libfmt-dev libhdf5-dev\n" in process.stderr
