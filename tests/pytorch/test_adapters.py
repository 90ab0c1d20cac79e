"""`--lora` and causal language models, against peft and transformers."""

import shutil
from pathlib import Path

import peft
import pytest
import safetensors.torch
import torch
import transformers
from command import DEVICES, steps_of
from language_oracle import CAUSAL, losses_of, mean_loss, whole_texts, with_adapters
from numpy.testing import assert_allclose
from small_hub import (
    GROUPED,
    classifier_in,
    logits_of,
    package_result,
    save_text_model,
    save_tokenizer,
    texts,
    write_table,
)
from torch_loop import QUIET, batches_of, expect_same_state, loop, twins

import fulltilt
from fulltilt._library import open_tokenizer

DECODERS = {"llama": GROUPED, "gpt2": {}, "gemma2": GROUPED | {"sliding_window": 4}}
DECODERS["lfm2"] = {"layer_types": ["conv", "full_attention"], "num_key_value_heads": 2}
FIRST, LABELS = texts(40)
PLAIN_STEPS = {"optimizer": "sgd", "lr": 0.5, "schedule": "constant", "batch_size": 64, "verbose": False}


@pytest.mark.parametrize("kind", ["llama", *(pytest.param(each, marks=pytest.mark.slow) for each in [*DECODERS][1:])])
def test_packed_texts_train_as_each_would_alone(kind, device):
    module = save_text_model("base", kind, CAUSAL, **DECODERS[kind])
    table, examples = write_table("train.csv", text=FIRST), whole_texts("base", FIRST)
    result = fulltilt.train("base", table, out="run", steps=3, device=device, **PLAIN_STEPS)
    assert result["examples"] == 3 * (len(FIRST) if kind == "lfm2" else 2)
    expected = loop(module, [(examples,)], mean_loss, torch.optim.SGD(module.parameters(), 0.5), 3)
    assert_allclose(losses_of("run"), expected, rtol=1e-4)
    loss = mean_loss(classifier_in("run/model", CAUSAL), examples).item()
    assert loss == pytest.approx(mean_loss(module, examples).item(), 1e-4)
    assert fulltilt.evaluate("run", table, batch_size=1, device=device, verbose=0)["loss"] == pytest.approx(loss, 1e-4)


@pytest.mark.parametrize(
    "template", [None, "{% for m in messages %}{{ m.content }}{{ '</s>' if loop.index == 2 else '<s>' }}{% endfor %}"]
)
def test_only_answers_are_learnt(template):
    module = save_text_model("base", "llama", CAUSAL, {"chat_template": template}, **GROUPED)
    answers, encode = texts(40, 1)[0], transformers.AutoTokenizer.from_pretrained("base").encode
    prompts = [encode(each + ("<s>" if template else "\n")) for each in FIRST]
    examples = [
        (prompt + encode(answer + "</s>"), len(prompt)) for prompt, answer in zip(prompts, answers, strict=True)
    ]
    scores = fulltilt.evaluate("base", write_table("test.csv", prompt=FIRST, answer=answers), verbose=0)
    assert scores["loss"] == pytest.approx(mean_loss(module, examples).item(), 1e-5)


def test_a_long_text_goes_on_in_further_rows():
    module = save_text_model("base", "llama", CAUSAL, **GROUPED)
    [(ids, _)] = whole_texts("base", [" ".join(FIRST)])
    pieces = [(ids[first : first + 16], 1) for first in range(0, len(ids) - 1, 15)]
    scores = fulltilt.evaluate("base", write_table("test.csv", text=[" ".join(FIRST)]), max_length=16, verbose=0)
    assert scores["loss"] == pytest.approx(mean_loss(module, pieces).item(), 1e-5)


@pytest.mark.parametrize("kind", ["gpt2", pytest.param("llama", marks=pytest.mark.slow)])
def test_adapters_follow_peft_and_can_be_merged(kind, device):
    base = save_text_model("base", kind, CAUSAL, **DECODERS[kind])
    table, examples = write_table("train.csv", text=FIRST), whole_texts("base", FIRST)
    options = PLAIN_STEPS | {"lora": 2, "device": device}
    fulltilt.train("base", table, out="first", steps=1, **options)
    assert losses_of("first") == pytest.approx(mean_loss(base, examples).item(), 1e-4)
    module = with_adapters("first/model")
    trained = [each for each in module.parameters() if each.requires_grad]
    expected = loop(module, [(examples,)], mean_loss, torch.optim.SGD(trained, 0.5), 3)
    fulltilt.train("first", table, out="merged", steps=3, merge=True, **options)
    assert_allclose(losses_of("merged"), expected, rtol=1e-4)
    expect_same_state(classifier_in("merged/model", CAUSAL), module.merge_and_unload(), 1e-4)
    stored = sum(path.stat().st_size for path in Path("first").rglob("*.safetensors"))
    assert stored < Path("base/model.safetensors").stat().st_size / 2


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_fixed_weights_in_16_bits_resume_exactly(precision, device):
    if precision == "float16" and device == "cpu":
        pytest.skip("the cpu back end has no float16")
    base = save_text_model("base", "llama", CAUSAL, **GROUPED)
    table = write_table("train.csv", text=FIRST)
    options = {
        "lora": 2,
        "precision": precision,
        "device": device,
        "replicas": 2,
        "schedule": "constant",
        "verbose": False,
    }
    fulltilt.train("base", table, out="whole", epochs=3, **options)
    assert losses_of("whole")[0] == pytest.approx(mean_loss(base, whole_texts("base", FIRST)).item(), 1e-2)
    fulltilt.train("base", table, out="parts", epochs=1, **options)
    fulltilt.train("base", table, out="parts", epochs=3, resume=True, **options)
    assert steps_of("parts") == steps_of("whole")
    checkpoint = max(Path("whole/checkpoints").iterdir())
    assert fulltilt.evaluate(checkpoint, table, verbose=0) == fulltilt.evaluate("whole", table, verbose=0)


def test_fixed_weights_in_16_bits_are_sharded_and_accumulated_over():
    base = save_text_model("base", "llama", CAUSAL, hidden_size=1024, num_hidden_layers=4)
    table = write_table("train.csv", text=FIRST[:8])
    options = PLAIN_STEPS | {
        "lora": 2,
        "steps": 2,
        "lr": 1e-3,
        "max_length": 16,
        "precision": "bfloat16",
        "device": DEVICES[1],
    }
    fulltilt.train("base", table, out="plain", replicas=1, **options)
    result = fulltilt.train("base", table, out="run", replicas=4, accumulate=2, memory_limit="48MiB", **options)
    assert any("sharded weights" in remedy for remedy in result["remedies"])
    assert losses_of("run")[0] == pytest.approx(mean_loss(base, whole_texts("base", FIRST[:8])).item(), 2e-2)
    assert_allclose(losses_of("run"), losses_of("plain"), rtol=2e-2)


def test_a_classifiers_adapters_bring_its_head_and_know_their_base():
    save_text_model("base", "roberta")
    table = write_table("train.csv", text=FIRST, label=LABELS)
    fulltilt.train("base", table, out="run", lora=4, epochs=2, lr=1e-2, verbose=False)
    config = transformers.AutoConfig.from_pretrained("run/model")
    module = with_adapters("run/model", transformers.AutoModelForSequenceClassification, config=config)
    assert_allclose(fulltilt.predict("run", table, verbose=0), logits_of(module, "base", FIRST), atol=1e-5)
    weights = safetensors.torch.load_file("base/model.safetensors")
    safetensors.torch.save_file({name: 2 * each for name, each in weights.items()}, "base/model.safetensors")
    for model in ("run", max(Path("run/checkpoints").iterdir())):
        with pytest.raises(fulltilt.Error, match="are not those that its adapters were trained beside"):
            fulltilt.predict(model, table, verbose=0)
    shutil.rmtree("base")
    with pytest.raises(fulltilt.Error, match="neither a folder here nor in Hugging Face's cache"):
        fulltilt.predict("run", table, verbose=0)


def test_adapters_neither_replace_their_base_nor_go_missing_in_silence():
    save_text_model("base", "gpt2", CAUSAL).bfloat16().save_pretrained("base")
    table, options = write_table("train.csv", text=FIRST), {"steps": 1, "verbose": False}
    fulltilt.train("base", table, out="whole", **options)
    assert CAUSAL.from_pretrained("whole/model").dtype == torch.float32
    fulltilt.train("whole", table, out="run", lora=2, **options)
    assert len({path.stat().st_mode for run in ("whole", "run") for path in Path(run, "model").iterdir()}) == 1
    with pytest.raises(fulltilt.Error, match="the run would replace"):
        fulltilt.train("run", table, out="whole", lora=2, merge=True, overwrite=True, **options)
    shutil.move("run/model/adapter_model.safetensors", "base")
    shutil.copy("run/model/adapter_config.json", "base")
    for model, message in {"run": "adapter_model.safetensors", "base": "both whole weights and"}.items():
        with pytest.raises(fulltilt.Error, match=message):
            fulltilt.evaluate(model, table, verbose=0)


def test_no_part_of_an_example_is_dropped_in_silence():
    save_text_model("base", "gpt2", CAUSAL)
    Path("chat.jsonl").write_text('{"messages": [{"role": "user", "content": "my card"}]}\n' * 4)
    with pytest.raises(fulltilt.Error, match="'messages' holds a list"):
        fulltilt.train("base", "chat.jsonl", text="messages", verbose=False)
    table = write_table("train.csv", instruction=FIRST, input=LABELS, output=FIRST)
    with pytest.raises(fulltilt.Error, match="would not read 'input'"):
        fulltilt.train("base", table, text="instruction", text_pair="output", verbose=False)


def test_a_template_that_prints_the_time_gives_the_same_tokens_later():
    template = "{{ strftime_now('%f') }}{% for m in messages %}{{ m.content }}{% endfor %}"
    save_tokenizer("base", True, chat_template=template)
    tokenizer = open_tokenizer(b"base")
    assert tokenizer.encode_example(b"my card", b"lost") == tokenizer.encode_example(b"my card", b"lost")


def test_what_a_language_model_cannot_do_is_refused():
    save_text_model("base", "gpt2", CAUSAL)
    table = write_table("train.csv", text=FIRST)
    refusals = {
        "--folds is not for": {"folds": 2},
        "no head of its own": {"freeze": True},
        "from 1 to 1024": {"lora": 5000},
    }
    for message, options in refusals.items():
        with pytest.raises(fulltilt.Error, match=message):
            fulltilt.train("base", table, verbose=False, **options)
    with pytest.raises(fulltilt.Error, match="generate text with transformers"):
        fulltilt.predict("base", table, verbose=0)
    with pytest.raises(fulltilt.Error, match="--lora is for a pretrained model"):
        fulltilt.train("bert", table, lora=2, verbose=False)


@pytest.mark.parametrize("options", [{}, {"replicas": 2}, {"accumulate": 2}], ids=str)
def test_a_large_vocabulary_is_scored_in_chunks(options, device):
    """With tied embeddings and capped logits. The logits of a batch would take 64 MiB."""
    sizes = {
        "vocab_size": 2**15,
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    config = transformers.AutoConfig.for_model("gemma2", final_logit_softcapping=2.0, **sizes | GROUPED)
    ours, theirs = twins(lambda: CAUSAL.from_config(config))
    ids = torch.randint(3, 2**15, (16, 64))
    labels = ids.masked_fill(torch.arange(64) < 9, -100)
    own, other = (torch.optim.SGD(each.parameters(), 1.0) for each in (ours, theirs))
    expected = loop(theirs, batches_of(8, ids, labels), lambda module, x, y: module(x, labels=y).loss, other)
    history = fulltilt.fit(ours, ids, labels, 8, optimizer=own, device=device, **options, **QUIET)
    assert_allclose(history.run.step_losses, expected, rtol=1e-5)
    expect_same_state(ours, theirs)
    assert device != "cpu" or history.run.peak_bytes < 4 * 8 * 64 * 2**15


def test_a_peft_model_trains_as_a_module_and_its_base_stays_out_of_checkpoints(device):
    def make():
        config = transformers.AutoConfig.for_model(
            "llama", vocab_size=4096, hidden_size=32, intermediate_size=32, num_hidden_layers=1, num_attention_heads=4
        )
        return peft.get_peft_model(CAUSAL.from_config(config), peft.LoraConfig(r=2, target_modules="all-linear"))

    (ours, theirs), (resumed, _) = twins(make), twins(make)
    ids = torch.randint(3, 4096, (8, 12))
    data, optimizer = {"input_ids": ids, "labels": ids}, lambda module: torch.optim.SGD(module.parameters(), 1.0)
    loop(theirs, batches_of(4, ids), lambda module, x: module(x, labels=x).loss, optimizer(theirs), 2)
    fulltilt.fit(ours, data, None, 4, 1, optimizer=optimizer(ours), out="run", device=device, **QUIET)
    fulltilt.fit(
        resumed, data, None, 4, 2, optimizer=optimizer(resumed), out="run", resume=True, device=device, **QUIET
    )
    expect_same_state(resumed, theirs)
    assert sum(path.stat().st_size for path in Path("run/checkpoints").rglob("*")) < 4096 * 32 * 4


@pytest.mark.slow
@pytest.mark.parametrize("target", ["tpu-v5e-8", "t4-2"])
def test_seven_billion_parameters_are_planned_from_a_configuration_alone(target):
    transformers.LlamaConfig(architectures=["LlamaForCausalLM"]).save_pretrained("base")
    plan = package_result("plan", "base", "--lora", "8", "--precision", "mixed", "--target", target)
    assert plan["fits"]
    assert 2 * 6.7e9 / plan["replicas"] < plan["peak_bytes"] <= plan["limit_bytes"] < plan["unaided_peak_bytes"]


def test_a_plan_that_fails_for_its_fixed_weights_names_the_precision():
    sizes = {
        "vocab_size": 2**16,
        "hidden_size": 512,
        "intermediate_size": 512,
        "num_hidden_layers": 1,
        "num_attention_heads": 4,
    }
    transformers.LlamaConfig(architectures=["LlamaForCausalLM"], **sizes).save_pretrained("base")
    plan = package_result(
        "plan", "base", "--lora", "2", "--max-length", "8", "--memory-limit", "200MiB", "--target", "t4"
    )
    assert "--precision float16 holds the fixed weights in 16 bits, which saves about 13" in plan["diagnosis"]
