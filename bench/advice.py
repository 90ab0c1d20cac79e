"""Provokes each piece of advice that a CPU can get, follows it, and compares the gain with the one predicted."""

import argparse
import json
import re
import statistics
import subprocess
from typing import Any

import numpy as np
from PIL import Image
from timing import BUILD, FILES

FOLDER = FILES / "advice"

# The flags that differ once the advice is followed come from its message.
CASES = [
    ("dispatch-bound", "mlp --data narrow.npz --epochs 3", {"--steps-per-execution": "1", "--batch-size": "4"}),
    ("callback-bound", "mlp --data wide.npz --out run --overwrite", {"--checkpoint-every": "2"}),
    ("input-bound", "mlp --data photographs --image-size 16", {"--input-threads": "1", "--threads": "1"}),
    ("small-batch", "mlp --data wide.npz --epochs 2", {"--batch-size": "8"}),
    ("small-batch", "resnet18 --data pictures.npz --steps 20", {"--batch-size": "8"}),
    ("precision", "resnet50 --data pictures.npz --steps 8", {"--batch-size": "128"}),
]


def make_data() -> None:
    rng = np.random.default_rng(0)
    for name, shape in {"narrow": (20_000, 8), "wide": (20_000, 784), "pictures": (4000, 32, 32, 3)}.items():
        np.savez(FOLDER / f"{name}.npz", x=rng.random(shape, dtype=np.float32), y=rng.integers(0, 10, shape[0]))
    for number in range(600):
        path = FOLDER / f"photographs/{number % 3}/{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            Image.fromarray(rng.integers(0, 256, (512, 512, 3), dtype=np.uint8)).save(path)


def train(command: str, flags: dict[str, str]) -> dict[str, Any]:
    words = [*command.split(), *(word for pair in flags.items() for word in pair), "--device", "cpu", "--json"]
    process = subprocess.run([BUILD / "bin/fulltilt", "train", *words], cwd=FOLDER, capture_output=True, check=True)
    result: dict[str, Any] = json.loads(process.stdout)
    return result


def speed(result: dict[str, Any]) -> float:
    return float(result["examples"] / (result["steps"] * result["seconds_per_step"]))


def row(code: str, command: str, flags: dict[str, str], rounds: int) -> str:
    predicted, measured, change = [], [], ""
    for _ in range(rounds):
        before = train(command, flags)
        advice = next((item for item in before["advice"] if item["code"] == code), None)
        if advice is None:
            continue
        flag, value = re.findall(r"(--[a-z-]+) (\w+)", advice["message"])[0]
        change = f"`{flag} {value}`"
        predicted.append(advice["gain"])
        measured.append(speed(train(command, flags | {flag: value})) / speed(before))
    start = f"| `{code}` | {command.split()[0]} |"
    if not predicted:
        return f"{start} not given here | | | |"
    promise, gain = statistics.median(predicted), statistics.median(measured)
    return f"{start} {change} | {promise:.2f}x | {gain:.2f}x | {(gain - 1) / (promise - 1):.0%} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    FOLDER.mkdir(parents=True, exist_ok=True)
    make_data()
    print("| advice | model | change | predicted | measured | of the predicted gain |\n" + "|---" * 6 + "|")
    for case in CASES:
        print(row(*case, rounds), flush=True)


if __name__ == "__main__":
    main()
