"""Times a small model on JAX's client against Fulltilt's own. Both load the same plugin, and so one compiler."""

import argparse
import json
import os
import sys
import sysconfig
import time
from pathlib import Path
from statistics import median

from time_peer import import_keras
from timing import BUILD, last_line_of
from workloads import WORKLOADS, keras_model, random_data

WORKLOAD = "tabular"
EPOCHS = 10
MOST_OVER_OWN_CLIENT = 1.2
PLUGIN = Path(sysconfig.get_path("purelib"), "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so")


def seconds_per_epoch(device: str, repeats: int) -> float:
    keras = import_keras("jax", "float32")
    import fulltilt

    model = keras_model(WORKLOAD)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    x, y = random_data(WORKLOAD)
    times = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        fulltilt.fit(model, x, y, WORKLOADS[WORKLOAD].batch, EPOCHS, verbose=0, device=device, replicas=1)
        times.append((time.perf_counter() - started) / EPOCHS)
    return median(times[1:])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=5, help="the timed calls of a round")
    parser.add_argument("--only", help="time this device, in this process")
    args = parser.parse_args()
    if args.only:
        if args.only == "jax":
            os.environ |= {"PJRT_NAMES_AND_LIBRARY_PATHS": f"plugin:{PLUGIN}"}
            import jax

            jax.config.update("jax_platforms", "plugin")
        print(json.dumps({"seconds": seconds_per_epoch(args.only, args.repeats)}))
        return 0

    devices = {"Fulltilt's own": f"pjrt:{PLUGIN}", "JAX's": "jax"}
    samples: dict[str, list[float]] = {name: [] for name in devices}
    for _ in range(args.rounds):
        for name, device in devices.items():
            command = [sys.executable, __file__, f"--repeats={args.repeats}", f"--only={device}"]
            samples[name].append(last_line_of(command, PYTHONPATH=str(BUILD / "python"))["seconds"])
    own, borrowed = map(median, samples.values())
    print(f"| client | ms for an epoch of {WORKLOAD} |\n|---|---:|")
    for name, seconds in samples.items():
        print(f"| {name} | {1000 * median(seconds):.1f} |")
    print(f"\nJAX's client takes {borrowed / own:.2f} times as long.")
    return 0 if borrowed / own <= MOST_OVER_OWN_CLIENT else 1


if __name__ == "__main__":
    sys.exit(main())
