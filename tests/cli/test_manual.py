"""The manual's commands and examples run as they are written, and its links lead somewhere."""

import re

import numpy as np
import pytest
from command import pictures
from manual import (
    HUB_NAME,
    MODULE_EXAMPLE,
    PAGES,
    blocks,
    classifier,
    commands,
    run_command,
    run_cpp,
    write_pictures,
    write_tables,
)

import fulltilt

CPP_SURROUNDINGS = """
const ft::Dataset data = *ft::open_data("train.npz").train;
const ft::Model model = ft::builtin_model("mlp", data);
ft::Trainer trainer(model);
int open_my_file() { return 0; }
ft::Examples read_my_batch(int) { return data.examples(); }
"""


def own_examples(pages, language):
    examples = [block for page in pages for block in blocks(page, language)]
    return [block for block in examples if not (HUB_NAME.search(block) or MODULE_EXAMPLE.search(block))]


def name_of(page):
    return page.stem


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=name_of)
def test_the_commands_run(page):
    write_pictures()
    if "test.csv" in page.read_text():
        write_tables()
    needs_hub = False
    for words in commands(page):
        needs_hub = bool(HUB_NAME.search(words[2])) or (needs_hub and words[1] in ("predict", "evaluate"))
        if not needs_hub:
            run_command(words)


@pytest.mark.parametrize("page", [page for page in PAGES if own_examples([page], "python")], ids=name_of)
def test_the_python_examples_run(page):
    x, y = pictures(40)
    names = {"fulltilt": fulltilt, "model": classifier(x.shape[1:])}
    names |= dict.fromkeys(["x", "x_test", "images"], x) | dict.fromkeys(["y", "y_test", "labels"], y)
    for example in own_examples([page], "python"):
        exec(example, names)
    assert names["model"].optimizer.iterations.numpy() > 0 or names["result"]["steps"] > 0


def test_the_cpp_examples_run():
    write_pictures()
    np.savez("train.npz", x=np.eye(10, 784, dtype="float32"), y=np.arange(10))
    examples = "\0".join(own_examples(PAGES, "cpp"))
    for field, least in {"epochs": 1, "image_size": 32}.items():
        examples = re.sub(rf"\.{field} = \d+", f".{field} = {least}", examples)
    run_cpp(examples.replace("Folds(photos, 5)", "Folds(photos, 2)").split("\0"), CPP_SURROUNDINGS)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], path
