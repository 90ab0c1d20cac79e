"""Fine-tunes on a few hundred examples, and compares with logistic regression on the frozen features.

Both sides train on the same examples, and neither sees those that score it. The features come from transformers and
timm. The regression chooses their scaling and its own C by cross-validation.
"""

import argparse
import csv
import json
import random
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import torch
from fine_tune import JOBS
from fine_tune_peer import in_batches, rows_of
from huggingface_hub import snapshot_download
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from timing import BUILD, last_line_of

NATIVE = [name for name, job in JOBS.items() if not job.is_imported]
RECIPES = {"default": [], "three_epochs": ["--epochs", "3"]}
EXAMPLES_PER_CLASS = 10
FOLDS = 3


def fulltilt(*words: str | Path) -> dict[str, Any]:
    return last_line_of([BUILD / "bin/fulltilt", *words, "--json"])


def regression_accuracy(features: Any, labels: Any, is_scored: Any) -> float:
    search = GridSearchCV(
        Pipeline([("scale", "passthrough"), ("fit", LogisticRegression(max_iter=1000))]),
        [
            {"scale": ["passthrough"], "fit__C": [0.1, 1, 10]},
            {"scale": [StandardScaler()], "fit__C": [0.01, 0.1, 1]},
            {"scale": [Normalizer()], "fit__C": [10, 100, 1000]},
        ],
        cv=StratifiedKFold(5, shuffle=True, random_state=0),
    )
    search.fit(features[~is_scored], labels[~is_scored])
    return float(search.score(features[is_scored], labels[is_scored]))


def text_features(model: str, texts: Sequence[str]) -> Any:
    """The mean over the tokens, as sentence-transformers takes it."""
    from transformers import AutoModel, AutoTokenizer

    encoder, tokenizer = AutoModel.from_pretrained(model).eval(), AutoTokenizer.from_pretrained(model)
    features = np.zeros((len(texts), encoder.config.hidden_size), "float32")
    for positions in in_batches(sorted(range(len(texts)), key=lambda i: len(texts[i])), 64):
        batch = tokenizer([texts[i] for i in positions], padding=True, return_tensors="pt")
        is_token = batch.attention_mask[..., None]
        features[positions] = (encoder(**batch).last_hidden_state * is_token).sum(1) / is_token.sum(1)
    return features


def image_features(model: str, paths: Sequence[Path]) -> Any:
    import timm
    from PIL import Image

    backbone = timm.create_model(f"local-dir:{model}", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(backbone))
    images = torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])
    return torch.cat([backbone(batch) for batch in images.split(32)]).numpy()


def on_text(model: str, data: Path, seed: int, recipes: Sequence[str], scratch: Path) -> dict[str, float]:
    test = data / "text/banking77_test.csv"
    everything, scored = rows_of(data / "text/banking77_train.csv"), rows_of(test)
    draw = random.Random(seed)
    few = [
        row
        for name in sorted({row["category"] for row in everything})
        for row in draw.sample([row for row in everything if row["category"] == name], EXAMPLES_PER_CLASS)
    ]
    with (scratch / "few.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([few[0].keys(), *(row.values() for row in few)])
    accuracies = {}
    for name in recipes:
        fulltilt(
            "train", model, "--data", scratch / "few.csv", "--seed", str(seed), "--out", scratch / name, *RECIPES[name]
        )
        accuracies[name] = fulltilt("evaluate", scratch / name, "--data", test)["metrics"]["accuracy"]
    rows = few + scored
    features = text_features(model, [row["text"] for row in rows])
    labels = np.array([row["category"] for row in rows])
    return accuracies | {"logistic_regression": regression_accuracy(features, labels, np.arange(len(rows)) >= len(few))}


def on_photographs(model: str, data: Path, seed: int, recipes: Sequence[str], scratch: Path) -> dict[str, float]:
    flags: list[str | Path] = ["--data", data / "clothing", "--folds", str(FOLDS), "--seed", str(seed)]
    results = {name: fulltilt("train", model, *flags, "--out", scratch / name, *RECIPES[name]) for name in recipes}
    # The folds depend only on the data and the seed.
    rows = rows_of(scratch / recipes[0] / "oof.csv")
    paths = [next(data.glob(f"clothing/*/{Path(row['id']).stem}.*")) for row in rows]
    features, labels = image_features(model, paths), np.array([path.parent.name for path in paths])
    folds = np.array([int(row["fold"]) for row in rows])
    accuracies = {name: result["validation"]["metrics"]["accuracy"] for name, result in results.items()}
    theirs = mean(regression_accuracy(features, labels, folds == fold) for fold in range(FOLDS))
    return accuracies | {"logistic_regression": theirs}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds text/ and clothing/")
    parser.add_argument("--only", choices=NATIVE)
    parser.add_argument("--recipe", choices=RECIPES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="each draws other texts and folds")
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    recipes = [args.recipe] if args.recipe else list(RECIPES)
    is_met = True
    for job in [args.only] if args.only else NATIVE:
        model = snapshot_download(JOBS[job].model, allow_patterns=["*.json", "model.safetensors", "vocab.txt"])
        compare = on_text if job == "text" else on_photographs
        rounds = []
        for seed in args.seeds:
            with tempfile.TemporaryDirectory() as scratch:
                rounds.append(compare(model, args.data, seed, recipes, Path(scratch)))
            print(job, "with seed", seed, rounds[-1], file=sys.stderr)
        means = {key: mean(accuracies[key] for accuracies in rounds) for key in rounds[0]}
        print(json.dumps({"job": job} | means), flush=True)
        is_met &= all(means[name] >= means["logistic_regression"] for name in recipes)
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
