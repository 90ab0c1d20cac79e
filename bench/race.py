"""Checks this machine's GPU or TPU, and races Fulltilt on it against Keras on JAX, lax.scan and PyTorch.

This is the device bundle's command. It works in parts: run it again until it says that it has finished.
"""

import argparse
import json
import os
import platform
import re
import shutil
import signal
import sys
import time
from collections.abc import Iterable, Iterator
from importlib import metadata, util
from pathlib import Path
from statistics import median
from typing import Any

from module_workloads import MODULES
from race_job import run_job, run_jobs
from time_peer import PRECISIONS

BUNDLE = Path(__file__).resolve().parent
CACHE = BUNDLE / "cache"
# The bundle's Fulltilt comes before the machine's packages, and the others that it carries come after them.
PACKAGE_FOLDERS = [str(BUNDLE / "wheel"), *sys.path[1:], str(BUNDLE / "packages")]
ENVIRONMENT = os.environ | {
    "PYTHONPATH": os.pathsep.join(PACKAGE_FOLDERS),
    "FULLTILT_CACHE": str(CACHE / "fulltilt"),
    "KERAS_HOME": str(CACHE / "keras"),
    "TORCHINDUCTOR_CACHE_DIR": str(CACHE / "torch"),
}
PACKAGES = re.compile(
    r"fulltilt|keras|numpy|optax|torch|timm|transformers|peft|jax(lib|.cuda\d+.pjrt)?|libtpu|nvidia.(cublas|cudnn|nccl).*"
)
DESCRIBE_DEVICE = """
import json, sys, time_peer
time_peer.import_keras("jax", "float32", sys.argv[1])
import jax
device = jax.devices()[0]
metrics = {"kind": device.device_kind, "count": jax.device_count(), "runtime": device.client.platform_version}
print(json.dumps(metrics | {"compute_capability": getattr(device, "compute_capability", None)}))
"""

FULLTILT = "fulltilt"
RIVALS = ["keras-jax-default", "keras-jax-tuned", "jax-scan", "torch-eager", "torch-compile"]
# An accelerator would finish the workloads' own epochs in a few milliseconds.
ACCELERATOR_STEPS = {"tabular": 2048, "mlp": 1024, "cnn": 512, "resnet50": 128, "bert": 256}
SECTIONS = ["check", "demo", "race", "modules", "scaling"]
LONGEST_JOB_SECONDS, LONGEST_PROBE_SECONDS = 300, 100
# What each other job of a group adds to that limit.
SECONDS_OF_TURNS = 10
# With less of a part left than this, a job would probably be cut short.
LEAST_SECONDS_TO_START = 45
UNFINISHED = 3

Job = tuple[str, list[str]]
Results = dict[str, dict[str, Any]]


def rivals_device(device: str) -> str:
    return device if device in ("gpu", "tpu") else "cpu"


def describe_machine(device: str) -> dict[str, Any]:
    versions: dict[str, str] = {}
    for package in metadata.distributions(path=PACKAGE_FOLDERS):
        if PACKAGES.fullmatch(package.name or ""):
            versions.setdefault(package.name, package.version)
    processor = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    seen_by_jax = run_job(
        ["-c", DESCRIBE_DEVICE, rivals_device(device)],
        ENVIRONMENT | {"PYTHONPATH": os.pathsep.join([str(BUNDLE), *PACKAGE_FOLDERS])},
        LONGEST_PROBE_SECONDS,
    )
    if seen_by_jax["status"] != "ok":
        print("warning: Keras on JAX cannot use the device:", *seen_by_jax["messages"][-3:], sep="\n", file=sys.stderr)
    return {
        "commit": (BUNDLE / "commit.txt").read_text().strip(),
        "versions": {"python": platform.python_version(), **dict(sorted(versions.items()))},
        "processor": processor[1] if processor else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "device": {"name": device, **seen_by_jax["measurements"]},
    }


def mixed_precision_of(device: dict[str, Any]) -> str:
    """NVIDIA's cards have bfloat16 from compute capability 8."""
    return "float16" if float(device.get("compute_capability") or 8) < 8 else "bfloat16"


def step_times(results: Results, heat: str) -> dict[str, float]:
    """The median over the rounds, for each trainer that has finished one. A heat is such as "race/cnn/float32"."""
    times: dict[str, list[float]] = {}
    for name, result in results.items():
        if name.startswith(f"{heat}/") and result["status"] == "ok":
            times.setdefault(name.split("/")[3], []).append(result["measurements"]["us_per_step"])
    return {trainer: median(metrics) for trainer, metrics in times.items()}


def fastest_rival(times: dict[str, float]) -> str | None:
    return min(times.keys() - {FULLTILT}, key=times.__getitem__, default=None)


def timing_flags(args: argparse.Namespace, workload: str, device: str) -> list[str]:
    if args.quick:
        return ["--by-turns", "--steps=4", "--repeats=1"]
    steps = [f"--steps={ACCELERATOR_STEPS[workload]}"] * (rivals_device(device) != "cpu")
    return ["--by-turns", f"--seconds={args.seconds}", *steps]


def precisions_of(args: argparse.Namespace, device: dict[str, Any]) -> list[str]:
    return [mixed_precision_of(device) if given == "mixed" else given for given in args.precisions]


def race_jobs(args: argparse.Namespace, device: dict[str, Any], results: Results, number: int) -> Iterator[Job]:
    """One round. After the first, only Fulltilt and the fastest rival take part."""
    name = device["name"]
    has_torch = name != "tpu" and util.find_spec("torch") is not None
    rivals = [rival for rival in args.rivals if has_torch or not rival.startswith("torch")]
    for workload in args.workloads:
        for precision in precisions_of(args, device):
            heat = f"race/{workload}/{precision}"
            flags = [workload, f"--precision={precision}", *timing_flags(args, workload, name)]
            yield f"{heat}/{FULLTILT}/{number}", [str(BUNDLE / "time_fit.py"), *flags, f"--device={name}"]
            first_round = step_times({job: result for job, result in results.items() if job.endswith("/1")}, heat)
            for rival in rivals:
                if number == 1 or rival == fastest_rival(first_round):
                    command = [str(BUNDLE / "time_peer.py"), rival, *flags, f"--device={rivals_device(name)}"]
                    yield f"{heat}/{rival}/{number}", command


def module_jobs(args: argparse.Namespace, device: dict[str, Any]) -> Iterator[Job]:
    """Only in the last of the precisions, since each job compiles for minutes."""
    if not all(map(util.find_spec, ("torch", "timm", "transformers", "peft"))):
        return
    precision, name = precisions_of(args, device)[-1], device["name"]
    rivals = [rival for rival in args.rivals if rival.startswith("torch") and name != "tpu"]
    flags = [f"--precision={precision}", f"--device={name}", "--by-turns", *["--steps=2", "--repeats=1"] * args.quick]
    for module in args.modules:
        for trainer in (FULLTILT, *rivals):
            yield f"modules/{module}/{precision}/{trainer}/1", [str(BUNDLE / "time_module.py"), trainer, module, *flags]


def scaling_jobs(args: argparse.Namespace, cores: int) -> Iterator[Job]:
    for workload in ["cnn"] if args.quick else ["cnn", "resnet50", "bert"]:
        flags = [workload, "--device=cpu", *timing_flags(args, workload, "cpu")]
        for threads in sorted({1 << power for power in range(cores.bit_length())} | {cores}):
            yield f"scaling/{workload}/{threads}", [str(BUNDLE / "time_fit.py"), *flags, f"--threads={threads}"]


def stages(args: argparse.Namespace, machine: dict[str, Any], results: Results) -> Iterator[Iterable[Job]]:
    """The jobs of a stage may get ready together. The most informative come first, and later ones depend on them."""
    on_device = ["--device", machine["device"]["name"], "--json"]
    yield [("check", ["-m", "fulltilt", "devices", "--check", *on_device])]
    demo = ["train", "convnet", "--data", str(BUNDLE / "fashion-mnist"), "--batch-size=128"]
    yield [("demo", ["-m", "fulltilt", *demo, "--steps=20" if args.quick else "--epochs=3", *on_device])]
    yield race_jobs(args, machine["device"], results, 1)
    yield scaling_jobs(args, machine["cores"])
    yield module_jobs(args, machine["device"])
    for number in range(2, args.rounds + 1):
        yield race_jobs(args, machine["device"], results, number)


def summary(results: Results) -> str:
    lines = [f"{'µs a step':<30}" + "".join(f"{name:>19}" for name in [FULLTILT, *RIVALS]) + f"{'lead':>8}"]
    for heat in dict.fromkeys(name.rsplit("/", 2)[0] for name in results if name.startswith(("race/", "modules/"))):
        times = step_times(results, heat)
        cells = "".join(f"{times[name]:>19,.1f}" if name in times else f"{'-':>19}" for name in [FULLTILT, *RIVALS])
        rival = fastest_rival(times)
        lead = f"{times[rival] / times[FULLTILT]:>7.2f}x" if rival and FULLTILT in times else ""
        lines.append(f"{heat:<30}{cells}{lead}")
    return "\n".join(lines)


def save(report: dict[str, Any], path: Path) -> None:
    partial = path.with_name(path.name + ".partial")
    partial.write_text(json.dumps(report, indent=1) + "\n")
    partial.replace(path)


def earlier_report(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {"results": {}}
    try:
        report: dict[str, Any] = json.loads(path.read_text())
        if report["format"] == 1 and isinstance(report["results"], dict):
            return report
    except (OSError, ValueError, LookupError, TypeError):
        pass
    sys.exit(f"error: {path} is not a file that this command wrote; name another with --out")


def open_report(args: argparse.Namespace) -> dict[str, Any]:
    """Carries on with the file's results, if it has any."""
    earlier = earlier_report(args.out)
    if not earlier["results"]:
        # Emptying the cache makes the first round's compile times cold ones.
        shutil.rmtree(CACHE, ignore_errors=True)
    listing = run_job(["-m", "fulltilt", "devices", "--json"], ENVIRONMENT, LONGEST_PROBE_SECONDS)
    report = {"format": 1, "quick": args.quick, "machine": None, "devices": listing, "results": {}}
    wanted = ["tpu", "gpu"] if args.device == "auto" else [args.device]
    devices = [device for device in listing["measurements"].get("devices", []) if device["name"] in wanted]
    usable = [device["name"] for device in devices if device["usable"]]
    if not usable:
        if not earlier["results"]:
            save(report, args.out)
        reasons = [f"{device['name']}: {device['description']}" for device in devices] or listing["messages"]
        sys.exit("\n       ".join(["error: there is no device to race on; --device cpu takes the CPU.", *reasons]))
    report |= {"machine": describe_machine(usable[0]), "results": earlier["results"]}
    if earlier["results"] and any(earlier[key] != report[key] for key in ("quick", "machine")):
        sys.exit(
            f"error: {args.out} is from another machine, device, version or --quick; remove it, or give another --out"
        )
    return report


def run_part(args: argparse.Namespace, report: dict[str, Any], deadline: float) -> bool:
    """Returns whether no job is left. The first jobs always get their whole time, so every part makes progress."""
    results, is_first = report["results"], True
    environment = ENVIRONMENT | ({"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} if args.together > 1 else {})
    for stage in stages(args, report["machine"], results):
        left = [job for job in stage if job[0] not in results and job[0].partition("/")[0] in args.sections]
        for start in range(0, len(left), args.together):
            group = dict(left[start : start + args.together])
            longest = LONGEST_JOB_SECONDS + SECONDS_OF_TURNS * (len(group) - 1)
            seconds = longest if is_first else min(longest, deadline - time.monotonic())
            if seconds < LEAST_SECONDS_TO_START:
                return False
            found, is_first = dict(zip(group, run_jobs([*group.values()], environment, seconds), strict=True)), False
            if seconds < longest and any(result["status"] == "timed out" for result in found.values()):
                return False
            results |= found
            save(report, args.out)
            for name, result in found.items():
                reason = result["messages"][-1:] if result["status"] != "ok" else []
                print(f"{name}: {result['status']} after {result['seconds']:.0f} s", *reason, sep="\n  ", flush=True)
    return True


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("fulltilt-race.json"), help="default: %(default)s")
    parser.add_argument("--device", choices=["auto", "tpu", "gpu", "cpu", "pjrt"], default="auto")
    parser.add_argument("--minutes", type=float, default=9, help="the length of a part; default: %(default)s")
    parser.add_argument("--quick", action="store_true", help="a few steps of each job, to see that it runs")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--workloads", nargs="+", choices=ACCELERATOR_STEPS)
    parser.add_argument("--precisions", nargs="+", choices=[*PRECISIONS, "mixed"], default=["float32", "mixed"])
    parser.add_argument("--rivals", nargs="*", choices=RIVALS, default=RIVALS)
    parser.add_argument("--rounds", type=int, choices=range(1, 10), default=2, metavar="N")
    parser.add_argument("--modules", nargs="+", choices=MODULES)
    parser.add_argument("--seconds", type=float, default=2, help="the least length of a repeat; default: %(default)s")
    together = "so many jobs get ready at once, and are then timed by turns"
    parser.add_argument("--together", type=int, choices=range(1, 65), default=1, metavar="N", help=together)
    args = parser.parse_args()
    if not os.access(args.out.parent, os.W_OK):
        parser.error(f"--out: {args.out.parent} is not a folder that can be written to")
    if not (BUNDLE / "wheel").is_dir():
        parser.error("this runs from the archive that `make device-bundle` makes")
    args.workloads = args.workloads or (["tabular"] if args.quick else list(ACCELERATOR_STEPS))
    args.modules = args.modules or (["vit"] if args.quick else list(MODULES))
    return args


def main() -> int:
    args = parse_arguments()
    deadline = time.monotonic() + 60 * args.minutes
    # Leaving by an exception ends the job that is running, which would otherwise keep the device.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    report = open_report(args)
    is_finished = run_part(args, report, deadline)
    print(summary(report["results"]))
    if not is_finished:
        print(f"Not finished: run the same command again. The results so far are in {args.out}.")
        return UNFINISHED
    print(f"Finished. Please send us {args.out}, whatever it says.")
    ours = [result for name, result in report["results"].items() if not set(name.split("/")) & set(RIVALS)]
    return 0 if all(result["status"] == "ok" for result in ours) else 1


if __name__ == "__main__":
    sys.exit(main())
