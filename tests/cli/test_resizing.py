"""--resize against Pillow. tests/pretrained compares it with timm."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import error_of, run
from PIL import Image

# Pillow resizes a much taller image in the other order of axes, which rounds differently.
SIZES = [(48, 24), (30, 44), (16, 16), (8, 4), (200, 2), (64, 32)]
SIDE = 16


def by_pillow(image, mode):
    scale = SIDE / (min if mode == "crop" else max)(image.size)
    width, height = (max(round(scale * side), 1) for side in image.size)
    canvas = Image.new("RGB", (SIDE, SIDE), (124, 116, 104))
    canvas.paste(image.resize((width, height), Image.BILINEAR), ((SIDE - width) // 2, (SIDE - height) // 2))
    return np.asarray(canvas)


@pytest.fixture
def images():
    rng = np.random.default_rng(0)
    made = [Image.fromarray(rng.integers(0, 256, (height, width, 3), "uint8")) for width, height in SIZES]
    for number, image in enumerate(made):
        Path(f"photos/{number // 3}").mkdir(parents=True, exist_ok=True)
        image.save(f"photos/{number // 3}/{number}.png")
    return made


def assert_predicts_as_on(arrays):
    np.save("x.npy", arrays)
    for data, out in [("photos", "ours.npy"), ("x.npy", "theirs.npy")]:
        run(f"predict run --data {data} --out {out}")
    np.testing.assert_array_equal(np.load("ours.npy"), np.load("theirs.npy"))


@pytest.mark.parametrize("mode", ["crop", "pad"])
def test_a_run_goes_on_resizing_as_pillow_does(images, mode):
    run(f"train mlp --data photos --image-size {SIDE} --resize {mode} --steps 1 --out run")
    assert_predicts_as_on([by_pillow(image, mode) for image in images])
    assert f"trained with --resize {mode}" in error_of("evaluate run --data photos --resize stretch")


def test_a_preview_shows_the_padding(images):
    run(f"prepare photos --image-size {SIDE} --resize pad --augment flip --preview sheet.png")
    # The originals are on the left, six times their size, with gaps of four pixels.
    column = np.asarray(Image.open("sheet.png"))[4:, 4:100:6]
    shown = {column[100 * row : 100 * row + 96 : 6].tobytes() for row in range(len(images))}
    assert shown == {by_pillow(image, "pad").tobytes() for image in images}


def test_a_table_has_nothing_to_resize():
    pd.DataFrame({"x": [0.5, 1.5], "label": [0, 1]}).to_csv("a.csv", index=False)
    assert "no image files for --resize" in error_of("train mlp --data a.csv --resize pad")
