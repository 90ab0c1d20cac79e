"""Times one trainer on one PyTorch module, and prints one JSON line.

The time of a step is that of an epoch on the wall clock, over its steps: the median of the epochs after the first.
"""

import argparse
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from module_workloads import MODULES, random_examples
from time_peer import PRECISIONS, torch_place
from turns import add_turn_argument, report, wait_for_turn

RATE = 1e-5


def resident_mib(kind: str) -> float:
    """`kind` is VmRSS for now, or VmHWM for the peak."""
    return int(re.findall(rf"{kind}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


class EpochClock:
    def __init__(self, args: argparse.Namespace) -> None:
        self.epochs, self._args = 1 + args.repeats, args
        self.seconds: list[float] = []
        self._started = time.perf_counter()

    def end_epoch(self) -> None:
        self.seconds.append(time.perf_counter() - self._started)
        if len(self.seconds) < self.epochs:
            wait_for_turn(self._args)
        self._started = time.perf_counter()


def fulltilt_fit(args: argparse.Namespace, module: Any, examples: Any, batch: int, clock: EpochClock) -> dict[str, Any]:
    import torch

    import fulltilt

    def constant_factor(epoch: int) -> float:
        """A scheduler hears of each epoch's end without fetching the weights, as a callback would."""
        if epoch > 0:
            clock.end_epoch()
        return 1

    optimizer = torch.optim.AdamW([each for each in module.parameters() if each.requires_grad], RATE)
    settings = {
        "optimizer": optimizer,
        "epoch_scheduler": torch.optim.lr_scheduler.LambdaLR(optimizer, constant_factor),
    }
    hardware = {"device": args.device, "replicas": 1, "precision": args.precision}
    run = fulltilt.fit(module, examples, None, batch, clock.epochs, verbose=0, **settings, **hardware).run
    return {"last_loss": float(run.step_losses[-1]), "peak_bytes": run.peak_bytes, "remedies": run.remedies}


def native_fit(args: argparse.Namespace, _: Any, examples: Any, batch: int, clock: EpochClock) -> dict[str, Any]:
    """The built-in model of the workload's name, in place of the module, as side_by_side.py would time it."""
    from timing import BUILD, last_line_of

    with tempfile.TemporaryDirectory() as folder:
        data, flags = (
            Path(folder, "data.npz"),
            [f"--batch-size={batch}", f"--precision={args.precision}", "--device=cpu"],
        )
        # Each call of fit copies the state once, which a longer epoch makes up for.
        np.savez(data, x=np.concatenate([examples["pixels"]] * 4), y=np.tile(examples["labels"], 4))
        recipe = ["--steps=1", "--optimizer=adamw", "--schedule=constant", f"--out={folder}/run", "--json"]
        last_line_of([BUILD / "bin/fulltilt", "train", args.workload, "--data", data, *recipe, *flags])
        for _ in range(clock.epochs):
            timed = last_line_of(
                [BUILD / "bin/time_fulltilt", f"{folder}/run/model.keras", data, "--repeats=1", *flags]
            )
            clock.end_epoch()
            clock.seconds[-1] = timed["us_per_step"] / 1e6 * len(examples["labels"]) / batch
    return {}


def pytorch_loop(
    args: argparse.Namespace, module: Any, examples: Any, batch: int, clock: EpochClock, compiled: bool
) -> dict[str, Any]:
    """With the data already on the device, channels-last and the fused AdamW."""
    import torch

    place = torch_place(args.device)
    module = module.to(place, memory_format=torch.channels_last).train()
    parts = zip(*(tensor.to(place).split(batch) for tensor in examples.values()), strict=True)
    batches = [dict(zip(examples, own, strict=True)) for own in parts]
    optimizer = torch.optim.AdamW([each for each in module.parameters() if each.requires_grad], RATE, fused=True)
    scaler = torch.amp.GradScaler(place, enabled=args.precision == "float16")
    forward = torch.compile(module) if compiled else module
    for _ in range(clock.epochs):
        for own in batches:
            optimizer.zero_grad()
            with torch.autocast(place, getattr(torch, args.precision), enabled=args.precision != "float32"):
                loss = forward(**own)["loss"]
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        getattr(torch, place).synchronize()
        clock.end_epoch()
    return {"last_loss": loss.item()} | ({"peak_bytes": torch.cuda.max_memory_allocated()} if place == "cuda" else {})


TRAINERS: dict[str, Callable[..., dict[str, Any]]] = {
    "fulltilt": fulltilt_fit,
    "native": native_fit,
    "torch-eager": partial(pytorch_loop, compiled=False),
    "torch-compile": partial(pytorch_loop, compiled=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trainer", choices=TRAINERS)
    parser.add_argument("workload", choices=MODULES)
    parser.add_argument("--precision", choices=PRECISIONS, default="float32")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--steps", type=int, help="in an epoch, in place of the workload's")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the workload's batch")
    add_turn_argument(parser)
    args = parser.parse_args()
    import torch

    workload = MODULES[args.workload]
    size = workload.on_accelerator if args.device in ("gpu", "tpu") else workload.on_cpu
    size = replace(size, batch=size.batch * args.scale, steps=args.steps or size.steps)
    torch.manual_seed(0)
    module, examples, clock = workload.make(), random_examples(workload, size), EpochClock(args)
    before = resident_mib("VmRSS")
    measurements = TRAINERS[args.trainer](args, module, examples, size.batch, clock)
    measurements |= {"peak_mib": resident_mib("VmHWM"), "mib_before": before}
    step = statistics.median(clock.seconds[1:]) / size.steps
    report({"us_per_step": round(step * 1e6, 1), "warm_up_s": round(clock.seconds[0], 1)} | measurements, args)


if __name__ == "__main__":
    main()
