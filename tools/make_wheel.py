"""Makes dist/ hold one wheel, with the libraries that it needs and their licences inside."""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Ubuntu 22.04's, for Colab and Kaggle. auditwheel fails if anything in the wheel needs a later system.
PLATFORM = f"manylinux_2_35_{platform.machine()}"
SETTINGS = [
    "--config-settings=cmake.define.FULLTILT_PORTABLE=ON",
    # Apart from a plain pip build's folder, because CMake remembers which HDF5 it found.
    "--config-settings=build-dir=build/portable-{wheel_tag}",
]
# Debian's packages whose code is linked statically, or compiled in from headers.
BUILT_IN = [
    "libcli11-dev",
    "libfast-float-dev",
    "libfmt-dev",
    "libhdf5-dev",
    "libopenmpi-dev",
    "libprotozero-dev",
    "libtiff-dev",
    "llvm-19-dev",
    "nlohmann-json3-dev",
]
# Headers from PyPI whose only notice is their opening comment.
NOTICES = {
    "robin-map": "nanobind/ext/robin_map/include/tsl/robin_map.h",
    "pjrt": "xla_plugins/xla_cpu_pjrt/include/pjrt_c_api.h",
}


def run(*command: str | Path) -> None:
    # auditwheel looks for patchelf on PATH.
    path = os.environ["PATH"] + os.pathsep + sysconfig.get_path("scripts")
    if status := subprocess.run(command, env=os.environ | {"PATH": path}, check=False).returncode:
        sys.exit(status)


def only_entry(folder: Path, pattern: str = "*") -> Path:
    (entry,) = folder.glob(pattern)
    return entry


def debian_package_of(bundled: Path) -> str:
    """auditwheel has put a hash into the library's name."""
    name = re.sub(r"-[0-9a-f]{8}(?=\.)", "", bundled.name)
    pattern = f"*/{sysconfig.get_config_var('MULTIARCH')}/{name}"
    return subprocess.check_output(["dpkg-query", "--search", pattern], text=True).split(":")[0]


def licences(bundled: list[Path]) -> dict[str, str]:
    packages = BUILT_IN + [debian_package_of(library) for library in bundled]
    texts = {package: Path("/usr/share/doc", package, "copyright").read_text() for package in packages}
    # Debian's notices refer to the well-known licences instead of quoting them.
    cited = re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", "".join(texts.values()))
    texts |= {f"common-licenses/{name}": Path("/usr/share/common-licenses", name).read_text() for name in cited}
    (nanobind,) = (file for file in metadata.files("nanobind") or [] if file.name == "LICENSE")
    texts["nanobind"] = nanobind.read_text()
    for name, header in NOTICES.items():
        texts[name] = Path(sysconfig.get_path("purelib"), header).read_text().partition("*/")[0] + "*/\n"
    return texts


def add_licences(contents: Path) -> None:
    folder = only_entry(contents, "*.dist-info") / "licenses/third-party"
    for name, text in licences(sorted(contents.glob("fulltilt.libs/*"))).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def hide_libcrypto(contents: Path, renames: Path) -> None:
    """TensorFlow exports BoringSSL under OpenSSL's names, and libzip and libcrypto would call into that."""
    libraries = contents / "fulltilt.libs"
    crypto = only_entry(libraries, "libcrypto-*")
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", "--format=posix", crypto], text=True)
    # Type A is the name of a version, and no symbol.
    names = {line.split()[0].partition("@")[0] for line in symbols.splitlines() if line.split()[1] != "A"}
    renames.write_text("".join(f"{name} fulltilt_{name}\n" for name in sorted(names)))
    run("patchelf", "--rename-dynamic-symbols", renames, crypto, only_entry(libraries, "libzip-*"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="the Python that the wheel is for; it must have pip")
    python = parser.parse_args().python
    # This environment has what the build needs, at paths that ccache has seen. For another, pip fetches it.
    isolation = ["--no-build-isolation"] if Path(python).absolute() == Path(sys.executable) else []
    dist = ROOT / "dist"
    shutil.rmtree(dist, ignore_errors=True)
    dist.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        built, repaired, unpacked = (Path(scratch, stage) for stage in ("built", "repaired", "unpacked"))
        run(python, "-m", "pip", "wheel", "--no-deps", *isolation, *SETTINGS, "--wheel-dir", built, ROOT)
        run(sys.executable, "-m", "auditwheel", "repair", "--plat", PLATFORM, "-w", repaired, only_entry(built))
        run(sys.executable, "-m", "wheel", "unpack", "--dest", unpacked, only_entry(repaired))
        hide_libcrypto(only_entry(unpacked), Path(scratch, "renames.txt"))
        add_licences(only_entry(unpacked))
        run(sys.executable, "-m", "wheel", "pack", "--dest-dir", dist, only_entry(unpacked))


if __name__ == "__main__":
    main()
