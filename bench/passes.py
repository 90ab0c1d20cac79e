"""Times `predict` and `evaluate` in Fulltilt and in its rivals, in alternation, and checks the leads."""

import argparse
import sys
from statistics import median

from peer_passes import RIVALS
from timing import BENCH, BUILD, FILES, OUT_OF_THE_RACE, export, last_line_of
from workloads import WORKLOADS

TASKS = ("predict", "evaluate")
# How many times as fast as the fastest rival `predict` must be.
LEADS = {"resnet50": 1.5, "bert": 1.2}


def seconds_by_task(name: str, workload: str, precision: str) -> dict[str, float]:
    if name in RIVALS:
        return last_line_of([sys.executable, BENCH / "peer_passes.py", name, workload, precision])
    files = FILES / f"{workload}.keras", FILES / f"{workload}.npz"
    flags = str(WORKLOADS[workload].batch), precision
    return {task: last_line_of([BUILD / "bin/time_pass", task, *files, *flags])["seconds"] for task in TASKS}


def race(workload: str, args: argparse.Namespace) -> dict[str, float]:
    """Prints the workload's lines, and returns the lead in each task."""
    export(workload)
    rivals = args.rivals
    samples: dict[str, list[dict[str, float]]] = {name: [] for name in ["fulltilt", *rivals]}
    for _ in range(args.rounds):
        for name in ["fulltilt", *rivals]:
            samples[name].append(seconds_by_task(name, workload, args.precision))
        fastest = min(samples[name][0]["predict"] for name in rivals)
        rivals = [name for name in rivals if samples[name][0]["predict"] < OUT_OF_THE_RACE * fastest]
    leads = {}
    for task in TASKS:
        times = {name: median(own[task] for own in rounds) for name, rounds in samples.items()}
        leads[task] = min(times[name] for name in args.rivals) / times["fulltilt"]
        each = ", ".join(f"{name} {1e3 * seconds / WORKLOADS[workload].steps:.1f}" for name, seconds in times.items())
        print(f"{workload}, {task}: a lead of {leads[task]:.2f}×; ms for a batch: {each}", flush=True)
    return leads


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(LEADS))
    parser.add_argument("--rivals", nargs="+", choices=RIVALS, default=list(RIVALS))
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    misses = [workload for workload in args.workloads if race(workload, args)["predict"] < LEADS.get(workload, 1)]
    if misses:
        print(f"missed a target: {', '.join(misses)}", file=sys.stderr)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
