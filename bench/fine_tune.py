"""Fine-tunes models on Banking77 and on photographs, alternating with PyTorch. Checks accuracy and time."""

import argparse
import csv
import json
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

from huggingface_hub import snapshot_download
from timing import BENCH, BUILD, last_line_of


@dataclass(frozen=True)
class Job:
    model: str
    is_text: bool
    # PyTorch's peak learning rate.
    rate: float
    epochs: int = 3
    seeds: int = 1
    # Whether it runs on its library's code, and so through the Python package. A text model then gets `rate` too.
    is_imported: bool = False
    # How many times as fast as PyTorch's the whole process must be.
    lead: float = 1


JOBS = {
    "text": Job("sentence-transformers/all-MiniLM-L6-v2", is_text=True, rate=1.2e-4, lead=1.8),
    "photographs": Job("timm/resnet18.a1_in1k", is_text=False, rate=1e-3, seeds=3),
    "roberta": Job("FacebookAI/roberta-base", is_text=True, rate=1e-4, epochs=1, is_imported=True),
    "vit": Job("timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k", is_text=False, rate=1e-4, is_imported=True),
}
MOST_POINTS_BEHIND = 1.5


def first_classes(path: Path, folder: Path, count: int) -> Path:
    with path.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    kept = sorted({label for _, label in rows})[:count]
    with (folder / path.name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *(row for row in rows if row[1] in kept)])
    return folder / path.name


def timed(command: list[str | Path]) -> tuple[dict[str, Any], float]:
    """Times a whole process, from its launch until it has saved its models. The kernel cache is off."""
    started = time.perf_counter()
    metrics = last_line_of(command, FULLTILT_CACHE="", PYTHONPATH=str(BUILD / "python"))
    return metrics, time.perf_counter() - started


def compare(job: Job, data: Path, seed: int, is_short: bool) -> dict[str, float]:
    model = snapshot_download(job.model, allow_patterns=["*.json", "model.safetensors", "vocab.txt", "merges.txt"])
    # With two folds an epoch of the photographs is 12 steps, and neither trainer learns much in 24.
    epochs = job.epochs if not is_short else 2 if job.is_text else 4
    with tempfile.TemporaryDirectory() as scratch:
        recipe: list[str | Path] = [model, "--seed", str(seed), "--epochs", str(epochs)]
        if job.is_text:
            train, test = (data / f"text/banking77_{part}.csv" for part in ("train", "test"))
            if is_short:
                train, test = (first_classes(path, Path(scratch), 8) for path in (train, test))
            recipe += ["--data", train, "--validation", test]
        else:
            recipe += ["--data", data / "clothing", "--batch-size", "16", "--folds", "2" if is_short else "3"]
            recipe += ["--image-size", "112"] * (is_short and not job.is_imported)
        command: list[str | Path] = [sys.executable, "-m", "fulltilt"] if job.is_imported else [BUILD / "bin/fulltilt"]
        rate, run = ["--lr", str(job.rate)], f"{scratch}/run"
        ours, seconds = timed(
            [*command, "train", *recipe, *rate * (job.is_imported and job.is_text), "--out", run, "--json"]
        )
        theirs, their_seconds = timed([sys.executable, BENCH / "fine_tune_peer.py", *recipe, *rate, "--run", run])
    return {
        "accuracy": ours["validation"]["metrics"]["accuracy"],
        "pytorch_accuracy": theirs["accuracy"],
        "seconds": seconds,
        "pytorch_seconds": their_seconds,
        "idle_fraction": ours["idle_fraction"],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds text/ and clothing/")
    parser.add_argument("--only", choices=JOBS)
    parser.add_argument("--short", action="store_true", help="a small part of each job, which is not judged")
    args = parser.parse_args()
    is_met = True
    for job in [args.only] if args.only else JOBS:
        rounds = []
        for seed in range(1 if args.short else JOBS[job].seeds):
            rounds.append(compare(JOBS[job], args.data, seed, args.short))
            print(job, "with seed", seed, rounds[-1], file=sys.stderr)
        means = {key: mean(metrics[key] for metrics in rounds) for key in rounds[0]}
        print(json.dumps({"job": job} | means), flush=True)
        is_met &= 100 * (means["pytorch_accuracy"] - means["accuracy"]) <= MOST_POINTS_BEHIND
        is_met &= JOBS[job].lead * means["seconds"] < means["pytorch_seconds"]
    return 0 if is_met or args.short else 1


if __name__ == "__main__":
    sys.exit(main())
