"""Times Fulltilt and its rivals by turns, and prints the median time of a step for each."""

import argparse
import sys
from statistics import median

from time_peer import PEERS
from timing import export, time_fulltilt, time_peer

# How many times faster than the fastest rival Fulltilt must be.
TARGETS = {"tabular": 1.0, "mlp": 1.0, "cnn": 1.5}
LONGEST_COMPILE_SECONDS = 3.0
# A rival that is this many times slower than the fastest in the first round sits out the others.
OUT_OF_THE_RACE = 2.5


def race(workload: str, peers: list[str], rounds: int) -> tuple[dict[str, float], float]:
    """Returns the microseconds per step of each trainer, and Fulltilt's longest compile time."""
    export(workload)
    times: dict[str, list[float]] = {name: [] for name in ["fulltilt", *peers]}
    compile_seconds = 0.0
    for number in range(rounds):
        for name in ["fulltilt", *peers]:
            figures = time_fulltilt(workload, "--device=cpu") if name == "fulltilt" else time_peer(name, workload)
            times[name].append(figures["us_per_step"])
            compile_seconds = max(compile_seconds, figures.get("compile_seconds", 0))
            print(f"{workload}, round {number + 1}: {name} {figures['us_per_step']:,.1f} µs", file=sys.stderr)
        fastest = min(times[peer][0] for peer in peers)
        peers = [peer for peer in peers if times[peer][0] < OUT_OF_THE_RACE * fastest]
    return {name: median(values) for name, values in times.items()}, compile_seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    columns: dict[str, dict[str, str]] = {}
    misses = []
    for workload in args.workloads:
        times, compile_seconds = race(workload, args.peers, args.rounds)
        lead = min(times[peer] for peer in args.peers) / times["fulltilt"]
        columns[workload] = {name: f"{time:,.{1 if time < 100 else 0}f}" for name, time in times.items()}
        columns[workload] |= {"lead over the fastest rival": f"{lead:.2f}x", "cold compile": f"{compile_seconds:.2f} s"}
        if lead < TARGETS[workload] or compile_seconds >= LONGEST_COMPILE_SECONDS:
            misses.append(workload)

    print("| µs per step | " + " | ".join(columns) + " |\n|---|" + "---:|" * len(columns))
    for row in columns[args.workloads[0]]:
        print(f"| {row} | " + " | ".join(column[row] for column in columns.values()) + " |")
    if misses:
        print(f"missed a target on: {', '.join(misses)}", file=sys.stderr)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
