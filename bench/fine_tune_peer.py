"""The usual fine-tuning recipes in PyTorch, with a random head and one rate for all layers, made as fast as they go.

Batches are grouped by length and padded only to their longest text. Photographs are decoded once, and are
channels-last. AdamW is the fused one.
"""

import argparse
import csv
import json
import math
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

import torch

# From the positions of a batch's examples to their logits.
Forward = Callable[[list[int]], Any]


def rows_of(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def in_batches(positions: list[int], size: int) -> list[list[int]]:
    return [positions[first : first + size] for first in range(0, len(positions), size)]


def train(model: Any, forward: Forward, labels: Any, epochs: Sequence[list[list[int]]], rate: float) -> None:
    weights = list(model.parameters())
    groups = [
        {"params": [weight for weight in weights if (weight.ndim > 1) == decays], "weight_decay": 0.01 * decays}
        for decays in (True, False)
    ]
    optimizer = torch.optim.AdamW(groups, rate, eps=1e-7, fused=True)
    batches = [batch for epoch in epochs for batch in epoch]
    warmup = round(0.1 * len(batches))
    model.train()
    for step, batch in enumerate(batches):
        decayed = (1 + math.cos(math.pi * (step - warmup) / (len(batches) - warmup))) / 2
        for group in optimizer.param_groups:
            group["lr"] = rate * (step / warmup if step < warmup else decayed)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(forward(batch), labels[batch]).backward()
        optimizer.step()
    model.eval()


def accuracy_of(forward: Forward, labels: Any, batches: list[list[int]]) -> float:
    with torch.inference_mode():
        right = sum(int((forward(batch).argmax(1) == labels[batch]).sum()) for batch in batches)
    return right / sum(map(len, batches))


def on_text(args: argparse.Namespace) -> float:
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    training, held_out = rows_of(args.data), rows_of(args.validation)
    names = sorted({row["category"] for row in training})
    labels = torch.tensor([names.index(row["category"]) for row in training + held_out])
    ids = AutoTokenizer.from_pretrained(args.model)([row["text"] for row in training + held_out]).input_ids
    model = AutoModelForSequenceClassification.from_pretrained(args.model, num_labels=len(names))

    def forward(batch: list[int]) -> Any:
        padding = model.config.pad_token_id
        padded = torch.nn.utils.rnn.pad_sequence([torch.tensor(ids[i]) for i in batch], True, padding)
        return model(padded, attention_mask=padded != padding).logits

    def by_length(positions: Sequence[int]) -> list[list[int]]:
        return in_batches(sorted(positions, key=lambda i: len(ids[i])), args.batch_size)

    def epoch() -> list[list[int]]:
        # As the Trainer of transformers does, it sorts 50 batches at a time.
        order = random.sample(range(len(training)), len(training))
        batches = [batch for part in in_batches(order, 50 * args.batch_size) for batch in by_length(part)]
        return random.sample(batches, len(batches))

    train(model, forward, labels, [epoch() for _ in range(args.epochs)], args.lr)
    model.save_pretrained(args.run / "pytorch")
    return accuracy_of(forward, labels, by_length(range(len(training), len(ids))))


def on_photographs(args: argparse.Namespace) -> float:
    import timm
    from PIL import Image

    rows = rows_of(args.run / "oof.csv")
    paths = [next(args.data.glob(f"**/{Path(row['id']).stem}.*")) for row in rows]
    names = sorted({path.parent.name for path in paths})
    labels = torch.tensor([names.index(path.parent.name) for path in paths])

    def pretrained() -> Any:
        model = timm.create_model(f"local-dir:{args.model}", pretrained=True, num_classes=len(names))
        return model.to(memory_format=torch.channels_last)

    settings = timm.data.resolve_model_data_config(pretrained()) | {"input_size": (3, args.image_size, args.image_size)}
    transform = timm.data.create_transform(**settings)
    images = torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])

    def score(fold: int) -> float:
        model = pretrained()
        held_out = [i for i, row in enumerate(rows) if int(row["fold"]) == fold]
        training = [i for i in range(len(rows)) if i not in held_out]

        def forward(batch: list[int]) -> Any:
            return model(images[batch].contiguous(memory_format=torch.channels_last))

        epochs = [in_batches(random.sample(training, len(training)), args.batch_size) for _ in range(args.epochs)]
        train(model, forward, labels, epochs, args.lr)
        torch.save(model.state_dict(), args.run / f"pytorch-{fold}.pt")
        return accuracy_of(forward, labels, in_batches(held_out, args.batch_size))

    return mean(map(score, range(args.folds)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--run", type=Path, help="Fulltilt's run folder, which has the folds")
    parser.add_argument("--lr", type=float, required=True, help="the peak learning rate")
    for name in ("--data", "--validation"):
        parser.add_argument(name, type=Path)
    for name, usual in {"--seed": 0, "--epochs": 1, "--batch-size": 32, "--folds": 0, "--image-size": 224}.items():
        parser.add_argument(name, type=int, default=usual)
    args = parser.parse_args()
    random.seed(args.seed)
    torch.manual_seed(args.seed)
    print(json.dumps({"accuracy": on_photographs(args) if args.folds else on_text(args)}))


if __name__ == "__main__":
    main()
