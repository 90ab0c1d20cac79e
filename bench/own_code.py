"""Times `fulltilt.fit` against Keras on models with code of their own, each in a fresh process, and checks targets."""

import argparse
import json
import os
import sys
import time
from dataclasses import dataclass
from functools import partial
from statistics import median

from time_peer import import_keras
from timing import BUILD, OUT_OF_THE_RACE, last_line_of

# The batch size, and the steps in an epoch.
WORKLOADS = {"bilstm": (32, 32), "gan": (64, 256), "transformer": (32, 32), "stock-transformer": (32, 32)}
LEAST_LEADS = {"bilstm": 2, "gan": 2, "transformer": 1.3}
LEAST_SHARE_OF_STOCK_SPEED = 1 / 1.15
MOST_SECONDS_OVER_KERAS = 5


@dataclass(frozen=True)
class Trainer:
    backend: str
    is_fulltilt: bool = False
    steps_per_execution: int = 1


TRAINERS = {
    "fulltilt-jax": Trainer("jax", is_fulltilt=True),
    "fulltilt-tf": Trainer("tensorflow", is_fulltilt=True),
    "keras-jax-default": Trainer("jax"),
    "keras-jax-tuned": Trainer("jax", steps_per_execution=32),
    "keras-tf-default": Trainer("tensorflow"),
    "keras-tf-tuned": Trainer("tensorflow", steps_per_execution=32),
    "keras-torch": Trainer("torch"),
}
# For each trainer, its "examples_per_second" and "first_step_seconds".
Results = dict[str, dict[str, float]]


def time_here(trainer: Trainer, workload: str, repeats: int) -> dict[str, float]:
    import_keras(trainer.backend, "float32")
    from own_code_workloads import JOBS

    batch, steps = WORKLOADS[workload]
    model, data = JOBS[workload](batch * steps)
    model.steps_per_execution = trainer.steps_per_execution
    fit = model.fit
    if trainer.is_fulltilt:
        import fulltilt

        fit = partial(fulltilt.fit, model, device="cpu")

    def seconds_to_fit(count: int) -> float:
        started = time.perf_counter()
        fit(*(array[:count] for array in data), batch_size=batch, verbose=0)
        return time.perf_counter() - started

    first_step = seconds_to_fit(batch)
    # A whole epoch may need another program than a single step does, so the first is not timed.
    epochs = [seconds_to_fit(batch * steps) for _ in range(1 + repeats)][1:]
    return {"examples_per_second": batch * steps / median(epochs), "first_step_seconds": first_step}


def race(workload: str, names: list[str], rounds: int, repeats: int) -> Results:
    path = os.pathsep.join(filter(None, [str(BUILD / "python"), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, __file__, f"--workloads={workload}", f"--repeats={repeats}", "--only"]
    samples: dict[str, list[dict[str, float]]] = {name: [] for name in names}
    for number in range(rounds):
        for name in names:
            # The kernel cache is off, so that the first step is a cold one.
            samples[name].append(last_line_of([*command, name], PYTHONPATH=path, FULLTILT_CACHE=""))
            speed = samples[name][-1]["examples_per_second"]
            print(f"{workload}, round {number + 1}: {name} {speed:,.0f} examples/s", file=sys.stderr)
        rivals = {name: samples[name][0]["examples_per_second"] for name in names if not TRAINERS[name].is_fulltilt}
        names = [name for name in names if name not in rivals or OUT_OF_THE_RACE * rivals[name] > max(rivals.values())]
    return {name: {key: median(run[key] for run in runs) for key in runs[0]} for name, runs in samples.items()}


def print_table(title: str, rows: dict[str, dict[str, float]], form: str) -> None:
    if columns := [name for name in TRAINERS if any(name in row for row in rows.values())]:
        print(f"| {title} | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
        for label, row in rows.items():
            print(f"| {label} | {' | '.join(form.format(row[name]) if name in row else '' for name in columns)} |")
        print()


def report(races: dict[str, Results]) -> list[str]:
    """Prints the tables, and returns the targets that were missed."""
    speeds, first_steps = (
        {workload: {name: result[key] for name, result in results.items()} for workload, results in races.items()}
        for key in ("examples_per_second", "first_step_seconds")
    )
    leads: dict[str, dict[str, float]] = {workload: {} for workload in races}
    delays: dict[str, dict[str, float]] = {workload: {} for workload in races}
    shares: dict[str, float] = {}
    for workload, speed in speeds.items():
        rivals = [value for name, value in speed.items() if not TRAINERS[name].is_fulltilt]
        for name in (name for name in speed if TRAINERS[name].is_fulltilt):
            if rivals:
                leads[workload][name] = speed[name] / max(rivals)
            if (keras := f"keras-{name.removeprefix('fulltilt-')}-default") in speed:
                delays[workload][name] = first_steps[workload][name] - first_steps[workload][keras]
            if workload == "transformer" and "stock-transformer" in speeds:
                shares[name] = speed[name] / speeds["stock-transformer"][name]

    print_table("examples per second", speeds, "{:,.0f}")
    print_table("over the fastest Keras", leads, "{:.2f}x")
    print_table("over the stock transformer", {"transformer": shares}, "{:.2f}x")
    print_table("seconds to the first step", first_steps, "{:.1f}")
    print_table("seconds more than Keras on that back end", delays, "{:+.1f}")
    # The stock transformer is only a yardstick.
    judged = [workload for workload in races if workload != "stock-transformer"]
    return [
        *(f"{w}'s speed ({name})" for w in judged for name, lead in leads[w].items() if lead < LEAST_LEADS[w]),
        *(f"{w}'s first step ({name})" for w in judged for name, s in delays[w].items() if s > MOST_SECONDS_OVER_KERAS),
        *(f"the stock speed ({name})" for name, share in shares.items() if share < LEAST_SHARE_OF_STOCK_SPEED),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--trainers", nargs="+", choices=TRAINERS, default=list(TRAINERS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=3, help="the timed epochs of a round")
    parser.add_argument("--only", choices=TRAINERS, help="time this trainer on the first workload, in this process")
    args = parser.parse_args()
    if args.only:
        print(json.dumps(time_here(TRAINERS[args.only], args.workloads[0], args.repeats)))
        return 0

    misses = report({name: race(name, args.trainers, args.rounds, args.repeats) for name in args.workloads})
    if misses:
        print(f"missed a target: {', '.join(misses)}", file=sys.stderr)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
