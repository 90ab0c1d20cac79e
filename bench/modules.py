"""Times PyTorch modules in Fulltilt and in PyTorch, an epoch each by turns, and compares their peak memory."""

import argparse
import os
import sys
from typing import Any

from module_workloads import MODULES
from race_job import run_jobs
from timing import BENCH, BUILD

RIVALS = ("torch-eager", "torch-compile")
# How many times as fast as the faster rival Fulltilt must be.
LEADS = {
    "float32": {"convnext": 2.2, "efficientnet": 2.2, "vit": 1.35, "deberta": 1.15, "lora": 1.35},
    "bfloat16": {"convnext": 2, "efficientnet": 2, "vit": 1.7, "lora": 1.7},
}
MOST_OF_PYTORCHS_MEMORY = {"vit": 0.7, "deberta": 0.7, "lora": 0.7}
MOST_OF_NATIVE_TIME = {"resnet50": 1.1}
LONGEST_SECONDS = 3600


def measure(workload: str, trainers: list[str], flags: list[str]) -> dict[str, Any]:
    commands = [[str(BENCH / "time_module.py"), trainer, workload, "--by-turns", *flags] for trainer in trainers]
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    results = dict(zip(trainers, run_jobs(commands, environment, LONGEST_SECONDS), strict=True))
    for trainer, result in results.items():
        if result["status"] != "ok":
            sys.exit("\n".join([f"{trainer} on {workload} {result['status']}:", *result["messages"]]))
    return {trainer: result["measurements"] for trainer, result in results.items()}


def compare(workload: str, args: argparse.Namespace) -> list[str]:
    """Prints the workload's lines, and returns what it has missed."""
    trainers = ["fulltilt", *args.rivals, *["native"] * (workload in MOST_OF_NATIVE_TIME)]
    found = measure(
        workload,
        trainers,
        [
            f"--precision={args.precision}",
            f"--repeats={args.rounds}",
            f"--scale={args.scale}",
            *["--steps=1"] * (args.scale > 1),
        ],
    )
    for trainer, own in found.items():
        memory = f"{own['peak_mib']:,.0f} MiB, of which {own['mib_before']:,.0f} before training"
        print(f"{workload:<13}{trainer:<14}{own['us_per_step'] / 1e3:8.1f} ms a step  {memory * (trainer != 'native')}")
    ours, rival = found["fulltilt"], min((found[name] for name in args.rivals), key=lambda own: own["us_per_step"])
    lead, share = rival["us_per_step"] / ours["us_per_step"], ours["peak_mib"] / rival["peak_mib"]
    added = (ours["peak_mib"] - ours["mib_before"]) / (rival["peak_mib"] - rival["mib_before"])
    print(
        f"{workload:<13}a lead of {lead:.2f}×, in {share:.0%} of the memory, or {added:.0%} of what training adds",
        flush=True,
    )
    missed = {
        "speed": lead < LEADS[args.precision].get(workload, 1),
        "memory": share > MOST_OF_PYTORCHS_MEMORY.get(workload, share),
    }
    if "native" in found:
        slowness = ours["us_per_step"] / found["native"]["us_per_step"]
        print(f"{workload:<13}{slowness:.0%} of the native model's time")
        missed["time beside the native model"] = slowness > MOST_OF_NATIVE_TIME[workload]
    return [f"{workload}'s {what}" for what, is_missed in missed.items() if is_missed]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=MODULES, default=list(MODULES))
    parser.add_argument("--rivals", nargs="+", choices=RIVALS, default=RIVALS)
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--scale", type=int, default=1, help="multiplies each batch; an epoch is then one step")
    args = parser.parse_args()
    misses = [miss for workload in args.workloads for miss in compare(workload, args)]
    if misses:
        print(f"missed a target: {', '.join(misses)}", file=sys.stderr)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
