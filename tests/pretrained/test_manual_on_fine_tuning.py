"""The manual's commands and examples for pretrained models."""

import shutil
from pathlib import Path

import peft
import timm
import transformers
from command import ROOT
from manual import blocks, commands, run_command, run_cpp, write_pictures, write_tables
from oracles import MINILM, folder_of
from small_hub import package_result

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
    _, loading, training = blocks(PAGE, "python")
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
    assert eval(blocks(PAGE, "python")[1].splitlines()[1], {"timm": timm}).num_classes == 3
    run_cpp([example.replace(".epochs = 5", ".epochs = 1") for example in blocks(PAGE, "cpp")])
    assert timm.create_model("local-dir:tuned", pretrained=True).num_classes == 3


def test_the_readmes_example():
    write_pictures()
    names = {"fulltilt": fulltilt}
    exec(blocks(ROOT / "README.md", "python")[-1].replace("out=", "image_size=32, epochs=1, out="), names)
    assert names["result"]["steps"] > 0


def test_adapters():
    write_pictures()
    write_tables()[:6].to_csv("train.csv", index=False)
    folder_of("distilbert/distilroberta-base")
    [words] = (words for words in commands(PAGE) if "--lora" in words)
    assert package_result(words[1], "distilbert/distilroberta-base", *words[3:], "--steps", "1")["steps"] == 1
    names = {"peft": peft, "transformers": transformers}
    exec(blocks(PAGE, "python")[0].replace("FacebookAI/roberta-base", "distilbert/distilroberta-base"), names)
    assert names["model"].config.id2label == {0: "0", 1: "1"}


def test_a_language_model():
    for name in ("answers", "held_out"):
        Path(f"{name}.jsonl").write_text('{"prompt": "Where is my card?", "answer": "In the post."}\n' * 4)
    folder_of("distilbert/distilgpt2")
    training, evaluation, _ = commands(ROOT / "docs/language-models.md")
    trained = package_result(training[1], "distilbert/distilgpt2", *training[3:])
    assert package_result(*evaluation[1:])["loss"] < trained["loss"] + 1
