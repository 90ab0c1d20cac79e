"""The code in the manual, and small files of the names that it uses."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from command import BUILD, FULLTILT, ROOT, brief, mpirun, pictures, save_pictures

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need models from Hugging Face, and so run in tests/pretrained.
HUB_NAME = re.compile(r"\b(FacebookAI|HuggingFaceTB|meta-llama|sentence-transformers|timm)[/.]|transformers\.pipeline")
# These need PyTorch, and so run in tests/pytorch.
MODULE_EXAMPLE = re.compile(r"fulltilt\.fit\(module|import torch")
# The examples are run with these at their least.
SMALLEST = {"--epochs": "1", "--folds": "2", "--image-size": "32", "-n": "2"}
# Of pictures and of rows alike, so that one sample submission serves for both.
IDS = [f"{number:03}" for number in range(30)]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    return [shlex.split(line, comments=True) for line in lines if line.startswith(("fulltilt ", "mpirun "))]


def run_command(words):
    words = [SMALLEST.get(before, word) for before, word in zip(["", *words], words, strict=False)]
    start = words.index("fulltilt")
    launcher = mpirun(words[words.index("-n") + 1]) if start > 0 else []
    if "--out" in words and "--resume" not in words:
        shutil.rmtree(words[words.index("--out") + 1], ignore_errors=True)
    process = subprocess.run(
        [*launcher, FULLTILT, *brief(words[start + 1 :])], capture_output=True, text=True, check=False
    )
    assert process.returncode == 0, f"{shlex.join(words)}\n{process.stderr}"


def run_cpp(examples, surroundings=""):
    """Each is a scope of its own."""
    scopes = "".join(f"{{\n{example}}}\n" for example in examples)
    start = "#include <fulltilt/fulltilt.h>\nnamespace ft = fulltilt;\n"
    Path("manual.cpp").write_text(f"{start}{surroundings}int main() {{\n{scopes}}}\n")
    flags = [f"-I{ROOT}/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lfulltilt"]
    subprocess.run(["c++", "-std=c++20", "manual.cpp", *flags], check=True)
    subprocess.run(["./a.out"], check=True)


def classifier(shape):
    layers = [keras.layers.Conv2D(4, 3), keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3, "softmax")]
    model = keras.Sequential([keras.Input(shape), keras.layers.Rescaling(1 / 255), *layers])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def write_pictures():
    x, y = pictures(18)
    np.savez("data.npz", x=x, y=y)
    save_pictures("photos", x, np.array(["cat", "dog", "fox"])[y])
    for folder in ("new_photos", "test"):
        save_pictures(folder, x[::3], [""] * 6)
    pd.DataFrame({"id": IDS[:6], "label": "cat"}).to_csv("sample_submission.csv", index=False)
    for name in ("model", "backbone"):
        classifier(x.shape[1:]).save(f"{name}.keras")


def write_tables():
    """In place of the pictures in test/, which test.csv would be taken to list."""
    shutil.rmtree("test")
    rows = np.arange(len(IDS))
    table = pd.DataFrame({"id": IDS, "rooms": rows % 5, "price": 1.5 * rows})
    table.to_csv("train.csv", index=False)
    table[:6].drop(columns="price").to_csv("test.csv", index=False)
    comments = pd.DataFrame({"id": table.id, "text": [f"comment {row}" for row in rows], "toxic": rows % 2})
    comments.to_csv("comments.csv", index=False)
    return comments
