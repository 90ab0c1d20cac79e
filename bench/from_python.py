"""Times `fulltilt.fit` on `tabular` by turns with the C++ trainer and with default Keras, and checks both targets."""

import argparse
import json
import os
import sys
import time
from statistics import median

from time_peer import import_keras
from timing import BUILD, export, last_line_of, time_fulltilt, time_peer
from workloads import WORKLOADS, keras_model, random_data

WORKLOAD = "tabular"
MOST_OVER_CPP = 1.10
LEAST_LEAD_OVER_KERAS = 25.0


def time_fit(backend: str, repeats: int) -> float:
    """Microseconds per step, in whole calls of one epoch: describing the model and moving its variables count."""
    keras = import_keras(backend, bf16=False)
    import fulltilt

    model = keras_model(WORKLOAD)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    x, y = random_data(WORKLOAD)
    seconds = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        fulltilt.fit(model, x, y, WORKLOADS[WORKLOAD].batch, verbose=0, device="cpu")
        seconds.append(time.perf_counter() - started)
    return 1e6 * median(seconds[1:]) / WORKLOADS[WORKLOAD].steps


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=31)
    parser.add_argument("--only", metavar="BACKEND", help="time fulltilt.fit in this process, with Keras on BACKEND")
    args = parser.parse_args()
    if args.only:
        print(json.dumps({"us_per_step": time_fit(args.only, args.repeats)}))
        return 0

    export(WORKLOAD)
    repeats = f"--repeats={args.repeats}"
    path = os.pathsep.join(filter(None, [str(BUILD / "python"), os.environ.get("PYTHONPATH")]))
    backends = {"fulltilt.fit, Keras on JAX": "jax", "fulltilt.fit, Keras on TensorFlow": "tensorflow"}
    times: dict[str, list[float]] = {name: [] for name in ("C++", *backends, "Keras on TensorFlow")}
    for _ in range(args.rounds):
        times["C++"].append(time_fulltilt(WORKLOAD, "--device=cpu", repeats)["us_per_step"])
        for name, backend in backends.items():
            times[name].append(
                last_line_of([sys.executable, __file__, "--only", backend, repeats], PYTHONPATH=path)["us_per_step"]
            )
        times["Keras on TensorFlow"].append(time_peer("keras-tf-default", WORKLOAD)["us_per_step"])
        print({name: round(values[-1], 1) for name, values in times.items()}, file=sys.stderr)

    medians = {name: median(values) for name, values in times.items()}
    over_cpp = {name: value / medians["C++"] for name, value in medians.items()}
    lead = {name: medians["Keras on TensorFlow"] / value for name, value in medians.items()}
    print("| | µs per step | over C++ | lead over Keras |\n|---|---:|---:|---:|")
    for name, value in medians.items():
        print(f"| {name} | {value:,.1f} | {over_cpp[name]:.2f}x | {lead[name]:.0f}x |")
    return 0 if all(over_cpp[name] <= MOST_OVER_CPP and lead[name] >= LEAST_LEAD_OVER_KERAS for name in backends) else 1


if __name__ == "__main__":
    sys.exit(main())
