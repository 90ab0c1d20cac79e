"""Prints the work and the critical path of each workload's step, when it is cut into tasks for many threads.

One core runs all the tasks and times them, so this needs no large machine. It cannot see what the threads would lose
to barriers, or to sharing the memory's bandwidth.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from module_workloads import MODULES, random_examples
from time_peer import import_keras
from timing import BUILD
from workloads import WORKLOADS, keras_model, random_data

STEPS = 8
OWN_CODE = {"bilstm": 32, "gan": 64}
DEFAULTS = ["tabular", "mlp", "cnn", "resnet50", "bert", *OWN_CODE, "convnext", "efficientnet", "vit", "lora"]


def train(workload: str, threads: int) -> None:
    keras = import_keras("jax", "float32")
    import fulltilt

    options: dict[str, Any] = {"verbose": 0, "device": "cpu", "threads": threads, "steps_per_execution": 1}
    if workload in WORKLOADS:
        model, batch = keras_model(workload), WORKLOADS[workload].batch
        model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        x, y = (array[:batch] for array in random_data(workload))
        fulltilt.fit(model, x, y, batch, STEPS, **options)
    elif workload in OWN_CODE:
        from own_code_workloads import JOBS

        model, (x, *targets) = JOBS[workload](OWN_CODE[workload] * STEPS)
        fulltilt.fit(model, x, targets[0] if targets else None, OWN_CODE[workload], **options)
    else:
        import torch

        module, size = MODULES[workload].make(), MODULES[workload].on_cpu
        optimizer = torch.optim.AdamW([each for each in module.parameters() if each.requires_grad], 1e-5)
        examples = random_examples(MODULES[workload], size)
        fulltilt.fit(module, examples, None, size.batch, 1, optimizer=optimizer, **options)


def measure(workload: str, threads: int) -> dict[str, float]:
    """An interruption lengthens the critical path, so each time is the least among the steps."""
    with tempfile.NamedTemporaryFile() as spans:
        os.environ["FULLTILT_SPANS"] = spans.name
        train(workload, threads)
        steps = [json.loads(line) for line in Path(spans.name).read_text().splitlines()]
    return {key: min(step[key] for step in steps) for key in steps[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=[*WORKLOADS, *OWN_CODE, *MODULES], default=DEFAULTS)
    parser.add_argument("--threads", type=int, default=64)
    args = parser.parse_args()
    sys.path.insert(0, str(BUILD / "python"))
    print(f"| workload | work, ms | critical path, ms | barriers | most speed-up on {args.threads} cores |")
    print("|---|---:|---:|---:|---:|")
    for workload in args.workloads:
        step = measure(workload, args.threads)
        times = " | ".join(f"{1e3 * step[key]:.3g}" for key in ("work", "critical_path"))
        print(
            f"| `{workload}` | {times} | {step['barriers']:,} | {step['work'] / step['scheduled']:.0f}× |", flush=True
        )


if __name__ == "__main__":
    main()
