"""Times `fulltilt.fit` on one workload as time_peer.py times a rival, and prints one JSON line.

Whole calls are timed, so moving the data and the weights to the device and back counts.
"""

import argparse
from typing import Any

from time_peer import Repeat, add_timing_arguments, import_keras, time_steps
from turns import report
from workloads import WORKLOADS, keras_model, random_data


def fulltilt_fit(args: argparse.Namespace, runs: list[Any]) -> Repeat:
    # Keras only describes the model, so JAX stays on the CPU and takes none of the device's memory.
    keras = import_keras("jax", args.precision)
    import fulltilt

    model = keras_model(args.workload)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    x, y = random_data(args.workload)
    hardware = {"device": args.device, "threads": args.threads, "replicas": 1, "precision": args.precision}

    def repeat(epochs: int) -> None:
        runs.append(fulltilt.fit(model, x, y, WORKLOADS[args.workload].batch, epochs, verbose=0, **hardware).run)

    return repeat


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_timing_arguments(parser)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()
    runs: list[Any] = []
    timing = time_steps(lambda: fulltilt_fit(args, runs), args)
    last = runs[-1]
    metrics = {
        "loop_us_per_step": round(1e6 * last.seconds_per_step, 1),
        "idle_fraction": last.idle_fraction,
        "executions": last.executions,
        "compile_seconds": runs[0].compile_seconds,
        "last_loss": float(last.step_losses[-1]),
        "peak_bytes": last.peak_bytes,
        "flops_per_second": last.flops_per_second,
        "remedies": last.remedies,
        "advice": [advice.code for advice in last.advice],
    }
    report(timing | metrics, args)


if __name__ == "__main__":
    main()
