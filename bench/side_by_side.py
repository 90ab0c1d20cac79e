"""Times Fulltilt and its rivals in alternation, and prints the median time of a step for each."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from scoreboard import FULLTILT, Race, draw, table
from time_peer import PEERS
from timing import BUILD, FILES, OUT_OF_THE_RACE, export, last_line_of, time_fulltilt, time_peer
from workloads import SIBLINGS, WORKLOADS

# How many times as fast as the fastest rival Fulltilt must be.
TARGETS = {
    "float32": {
        "tabular": 2.5,
        "mlp": 1.6,
        "cnn": 2.5,
        "resnet50": 2.2,
        "bert": 1.35,
        "mobilenetv2": 1,
        "efficientnetb0": 1,
    },
    "bfloat16": {"cnn": 2.5, "resnet50": 2, "bert": 1.7},
}
SIBLINGS_TARGET = 1.2
KERAS_ONLY = ("mobilenetv2", "efficientnetb0")
LARGE = ("resnet50", "bert")
MOST_OF_PYTORCHS_MEMORY = 0.7
LONGEST_COLD_SECONDS, LONGEST_CACHED_SECONDS, LONGEST_LAUNCH_SECONDS = 10, 2, 1


@contextmanager
def one_core_taken() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def seconds_to_first_step(workload: str, precision: str, cache: str) -> tuple[float, float]:
    """The seconds that a run of one step takes in all, and the seconds of its compilation."""
    flags = f"--batch-size={WORKLOADS[workload].batch} --precision={precision} --steps=1 --device=cpu --json".split()
    command = [BUILD / "bin/fulltilt", "train", FILES / f"{workload}.keras", "--data", FILES / f"{workload}.npz"]
    started = time.perf_counter()
    metrics = last_line_of([*map(str, command), *flags], FULLTILT_CACHE=cache)
    return time.perf_counter() - started, metrics["compile_seconds"]


def race(workload: str, precision: str, peers: list[str], rounds: int) -> Race:
    export(workload)
    flags = ["--device=cpu", f"--precision={precision}"]
    samples: dict[str, list[dict[str, float]]] = {name: [] for name in [FULLTILT, *peers]}
    for number in range(rounds):
        for name in [FULLTILT, *peers]:
            metrics = time_fulltilt(workload, *flags) if name == FULLTILT else time_peer(name, workload, *flags)
            samples[name].append(metrics)
            print(f"{workload}, round {number + 1}: {name} {metrics['us_per_step']:,.1f} µs", file=sys.stderr)
        fastest = min(samples[peer][0]["us_per_step"] for peer in peers)
        peers = [peer for peer in peers if samples[peer][0]["us_per_step"] < OUT_OF_THE_RACE * fastest]
    with one_core_taken():
        crowded = time_fulltilt(workload, *flags, "--repeats=1")
    with tempfile.TemporaryDirectory() as cache:
        (launch, cold), (_, cached) = (seconds_to_first_step(workload, precision, cache) for _ in range(2))
    return Race(
        target=TARGETS[precision].get(workload, SIBLINGS_TARGET),
        microseconds={name: median(f["us_per_step"] for f in metrics) for name, metrics in samples.items()},
        peak_mib={name: median(f["peak_mib"] for f in metrics) for name, metrics in samples.items()},
        floor_microseconds=1e6 * crowded["flops_per_step"] / max(f["peak_flops_per_second"] for f in samples[FULLTILT]),
        crowded_microseconds=crowded["us_per_step"],
        launch_seconds=launch,
        cold_seconds=cold,
        cached_seconds=cached,
    )


def misses_of(workload: str, result: Race) -> list[str]:
    missed = {"speed": result.lead < result.target}
    if workload in LARGE:
        missed["memory"] = (result.memory_share or 0) > MOST_OF_PYTORCHS_MEMORY
        missed["compilation"] = (
            result.cold_seconds >= LONGEST_COLD_SECONDS or result.cached_seconds >= LONGEST_CACHED_SECONDS
        )
    if workload == "mlp":
        missed["launch"] = result.launch_seconds >= LONGEST_LAUNCH_SECONDS
    return [f"{workload}'s {what}" for what, is_missed in missed.items() if is_missed]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", choices=TARGETS, default="float32", help="bfloat16 is against PyTorch's")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a .json file that gathers the workloads of several runs")
    parser.add_argument("--chart", type=Path, help="an .svg file to draw the result in")
    args = parser.parse_args()

    kept = json.loads(args.keep.read_text()) if args.keep and args.keep.exists() else {}
    races = {workload: Race(**metrics) for workload, metrics in kept.items()}
    for workload in args.workloads or TARGETS[args.precision]:
        family = "torch" if args.precision == "bfloat16" else "keras" if workload in KERAS_ONLY else ""
        peers = [peer for peer in args.peers if peer.startswith(family)]
        if workload not in [*TARGETS[args.precision], *SIBLINGS] or not peers:
            parser.error(f"{workload} has no rival in {args.precision} among those peers")
        races[workload] = race(workload, args.precision, peers, args.rounds)
        if args.keep:
            args.keep.write_text(json.dumps({name: vars(result) for name, result in races.items()}))

    races = {workload: races[workload] for workload in WORKLOADS if workload in races}
    print(table(races))
    if args.chart:
        draw(races, args.chart)
    misses = [miss for workload, result in races.items() for miss in misses_of(workload, result)]
    if misses:
        print(f"missed a target: {', '.join(misses)}", file=sys.stderr)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
