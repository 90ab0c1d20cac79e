"""Packs the wheel in dist/, Keras, Fashion-MNIST and bench/race.py for a machine that has nothing of ours."""

import argparse
import gzip
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from make_wheel import ROOT, only_entry, run

NAME = "fulltilt-device-bundle"
MOST_MIB = 50
SCRIPTS = [
    "module_workloads.py",
    "race.py",
    "race_job.py",
    "time_fit.py",
    "time_module.py",
    "time_peer.py",
    "torch_models.py",
    "turns.py",
    "workloads.py",
]
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def install(python: str, folder: Path, *packages: str | Path) -> None:
    options = ["--quiet", "--no-deps", "--no-compile", "--only-binary=:all:", "--root-user-action=ignore"]
    run(python, "-m", "pip", "install", *options, "--target", folder, *packages)
    # These hold paths of this machine.
    shutil.rmtree(folder / "bin", ignore_errors=True)
    for origin in folder.glob("*.dist-info/direct_url.json"):
        origin.unlink()


def gather(python: str, bundle: Path) -> None:
    install(python, bundle / "wheel", only_entry(ROOT / "dist"))
    install(python, bundle / "packages", "-r", ROOT / "tools/requirements/bundle.txt")
    for script in SCRIPTS:
        shutil.copy(ROOT / "bench" / script, bundle)
    shutil.copy(ROOT / "docs/device-bundle.md", bundle / "README.md")
    commit = subprocess.check_output(["git", "describe", "--always", "--dirty"], cwd=ROOT, text=True)
    (bundle / "commit.txt").write_text(commit)
    # Like the wheel, the images are unpacked because xz makes them much smaller than gzip does.
    (bundle / "fashion-mnist").mkdir()
    for part in FASHION_MNIST.glob("*.gz"):
        (bundle / "fashion-mnist" / part.stem).write_bytes(gzip.decompress(part.read_bytes()))
    shutil.copy("/usr/share/doc/dataset-fashion-mnist/copyright", bundle / "fashion-mnist-licence.txt")


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="the Python that the wheel is for; it must have pip")
    python = parser.parse_args().python
    archive = ROOT / f"build/{NAME}.tar.xz"
    archive.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        bundle, packed = Path(scratch, NAME), Path(scratch, archive.name)
        gather(python, bundle)
        with tarfile.open(packed, "w:xz") as tar:
            tar.add(bundle, NAME, filter=without_owner)
        mib = packed.stat().st_size / 2**20
        if mib >= MOST_MIB:
            sys.exit(f"error: the bundle takes {mib:.1f} MiB, and must stay under {MOST_MIB}")
        shutil.move(packed, archive)
    print(f"{archive.relative_to(ROOT)}: {mib:.1f} MiB")


if __name__ == "__main__":
    main()
