"""Makes dist/ hold one wheel, with the libraries that it needs and their licences inside."""

import argparse
import hashlib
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


def c_symbols_of(library: Path) -> set[str]:
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", "--format=posix", library], text=True)
    symbols = (line.split() for line in listing.splitlines())
    # Type A is the name of a version.
    names = {name.partition("@")[0] for name, kind, *_ in symbols if kind != "A"}
    return {name for name in names if not re.fullmatch(r"_Z.*|_init|_fini|_edata|_end|__bss_start", name)}


def is_elf(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(b"\x7fELF")


def bundle_zlib(contents: Path) -> None:
    """auditwheel leaves zlib to the system, where its symbols could not be renamed."""
    system = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "libz.so.1")
    copy = contents / f"fulltilt.libs/libz-{hashlib.sha256(system.read_bytes()).hexdigest()[:8]}.so.1"
    shutil.copyfile(system, copy)
    run("patchelf", "--set-soname", copy.name, copy)
    run("patchelf", "--replace-needed", system.name, copy.name, *filter(is_elf, contents.rglob("*")))
    run("patchelf", "--set-rpath", "$ORIGIN", *contents.glob("fulltilt.libs/*"))


def rename_bundled_symbols(contents: Path, renames: Path) -> None:
    """TensorFlow exports its own zlib, giflib, zstd, BoringSSL and more, which would get the calls to ours."""
    # A process should have one OpenMP runtime, so that one is shared.
    libraries = [path for path in contents.glob("fulltilt.libs/*") if not path.name.startswith("libgomp")]
    names = sorted(set().union(*map(c_symbols_of, libraries)))
    renames.write_text("".join(f"{name} fulltilt_{name}\n" for name in names))
    run("patchelf", "--rename-dynamic-symbols", renames, *filter(is_elf, contents.rglob("*")))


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
        bundle_zlib(only_entry(unpacked))
        rename_bundled_symbols(only_entry(unpacked), Path(scratch, "renames.txt"))
        add_licences(only_entry(unpacked))
        run(sys.executable, "-m", "wheel", "pack", "--dest-dir", dist, only_entry(unpacked))


if __name__ == "__main__":
    main()
