"""The manual's commands and examples for pretrained models."""

import shutil

import timm
import transformers
from command import ROOT
from manual import blocks, commands, run_command, run_cpp, write_pictures, write_tables
from oracles import MINILM, folder_of

import fulltilt

PAGE = ROOT / "docs/fine-tuning.md"


def test_text():
    write_pictures()
    comments = write_tables()
    for name in ("train", "test"):
        comments[:6].to_csv(f"{name}.csv", index=False)
    folder_of(MINILM)
    for words in commands(PAGE)[:2]:
        run_command(words)
    loading, training = blocks(PAGE, "python")
    assert eval(loading.splitlines()[0], {"transformers": transformers})("a comment")[0]["label"] in ("0", "1")
    shutil.rmtree("run")
    names = {"fulltilt": fulltilt, "frame": comments}
    # The same call, but with a checkpoint of a twelfth of the size.
    exec(training.replace("FacebookAI/xlm-roberta-base", MINILM), names)
    assert names["result"]["validation"]["examples"] > 0


def test_photographs():
    write_pictures()
    folder_of("timm/resnet18.a1_in1k")
    run_command(commands(PAGE)[2])
    shutil.move("folds/fold-0", "run")
    assert eval(blocks(PAGE, "python")[0].splitlines()[1], {"timm": timm}).num_classes == 3
    run_cpp([example.replace(".epochs = 5", ".epochs = 1") for example in blocks(PAGE, "cpp")])
    assert timm.create_model("local-dir:tuned", pretrained=True).num_classes == 3
