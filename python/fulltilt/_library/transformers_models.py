"""The models of transformers: classifiers of texts and of images, and causal language models."""

import inspect
import math
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers

from fulltilt._library.family import WEIGHTS_FILE, Family, image_learning_rate, is_within, require_weights
from fulltilt._library.image_processors import read_processor
from fulltilt._library.tokenizer import FIRST_TOKEN_MARK, SECOND_TEXT_MARK
from fulltilt._native import Error

# These could name a repository's code, a kernel to download, or another file of weights.
_UNSAFE_KEYS = ("auto_map", "attn_implementation", "experts_implementation", "transformers_weights")
_REPLACED_KEYS = ("id2label", "label2id", "num_labels", "dtype", "torch_dtype")
_LONGEST_TEXT = 8192


@contextmanager
def _quiet() -> Iterator[None]:
    """transformers reports every weight that a new head lacks."""
    logging = transformers.utils.logging
    level, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if has_bars:
            logging.enable_progress_bar()


class _Transformers(Family):
    _auto: Any
    _purpose: str

    def __init__(self, config: dict[str, Any], outputs: int, padding_id: int | None) -> None:
        super().__init__(config, outputs)
        self._padding_id, kind = padding_id, self.config["model_type"]
        if kind not in transformers.CONFIG_MAPPING:
            raise Error(
                f"transformers {transformers.__version__} has no model_type '{kind}', "
                "and Fulltilt runs none of a repository's code"
            )
        if self.config.get("quantization_config"):
            raise Error("its weights are quantised; use the model that it was made from")
        if type(self._configuration()) not in self._auto._model_mapping:
            raise Error(f"transformers has no model of the type '{kind}' for {self._purpose}")

    def _configuration(self) -> Any:
        def safe(settings: Any) -> Any:
            if not isinstance(settings, dict):
                return settings
            kept = (key for key in settings if not key.startswith("_") and key not in (*_UNSAFE_KEYS, *_REPLACED_KEYS))
            return {key: safe(settings[key]) for key in kept}

        with _quiet():
            configuration = transformers.CONFIG_MAPPING[self.config["model_type"]].from_dict(safe(self.config))
        configuration.num_labels, configuration.use_cache, configuration.return_dict = self.outputs, False, True
        if self._padding_id is not None and not self.is_language:
            configuration.pad_token_id = self._padding_id
        return configuration

    def build(self) -> Any:
        with _quiet():
            return self._auto.from_config(self._configuration(), trust_remote_code=False, dtype=torch.float32)

    def load(self, folder: Path, dtype: Any) -> Any:
        require_weights(folder)
        configuration = self._configuration()
        with _quiet():
            module, report = self._auto._model_mapping[type(configuration)].from_pretrained(
                folder,
                config=configuration,
                dtype=dtype or "auto",
                use_safetensors=True,
                local_files_only=True,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
            )
        # Adapters bring their own head, which their base need not have.
        may_lack = self.head_modules(module) if not self.has_head or "lora" in self.own else []
        lacking = [*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])]
        if needed := sorted(path for path in lacking if not is_within(path, may_lack)):
            raise Error(f"its weights have no '{needed[0]}' of the size that config.json calls for")
        return module

    def save(self, module: Any, path: Path) -> None:
        """transformers gives the weights the names that its earlier versions know too."""
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch, _quiet():
            module.save_pretrained(scratch, max_shard_size=2**62)
            Path(scratch, WEIGHTS_FILE).replace(path)

    def head_modules(self, module: Any) -> list[str]:
        if self.is_language:
            return []
        children = (
            name for name, child in module.named_children() if child is not module.base_model and [*child.parameters()]
        )
        has_pooler = [*getattr(getattr(module.base_model, "pooler", None), "parameters", list)()]
        return [*children, *([f"{module.base_model_prefix}.pooler"] if has_pooler else [])]

    def block_numbers(self, module: Any) -> dict[str, int]:
        """A block is an element of the first list of modules in a path, or of the first two in a model with stages."""
        blocks: dict[str, int] = {}
        numbers = {}
        head = self.head_modules(module)
        pattern = r".*?\.(?:stages|layers)\.\d+\.(?:layers|blocks)\.\d+\.|.*?\.\d+\."
        for path, _ in module.named_parameters():
            found = (
                None if is_within(path, head) or ".embed" in path.partition(".layer")[0] else re.match(pattern, path)
            )
            numbers[path] = blocks.setdefault(found[0], len(blocks) + 1) if found else -1 if blocks else 0
        return {path: len(blocks) + 1 if number < 0 else number for path, number in numbers.items()}


class _Text(_Transformers):
    def example(self, module: Any) -> Any:
        return torch.zeros(2, min(16, self._longest_text(module)), dtype=torch.int32)

    def describe(self, module: Any) -> dict[str, Any]:
        # BERT-base's usual rate. Narrower models need more, and wider ones diverge at it.
        narrowness = 768 / getattr(module.config.get_text_config(), "hidden_size", 768)
        return {
            "classifier": type(module).__name__,
            "learning_rate": min(math.ceil(3 * narrowness**2), 50) / 1e5,
            "longest_text": self._longest_text(module),
        }

    @staticmethod
    def _longest_text(module: Any) -> int:
        positions = getattr(module.config.get_text_config(), "max_position_embeddings", None) or -1
        # RoBERTa and its kin count positions from the id after padding's.
        table = getattr(getattr(module.base_model, "embeddings", None), "position_embeddings", None)
        padding = getattr(table, "padding_idx", None)
        return min(positions - (0 if padding is None else padding + 1), _LONGEST_TEXT) if positions > 0 else 512


class _TextClassifier(_Text):
    _auto, _purpose, task_type = transformers.AutoModelForSequenceClassification, "classifying texts", "SEQ_CLS"

    def call(self, module: Any, x: Any) -> Any:
        if getattr(module.config, "summary_type", None) == "last":
            raise Error("it reads the last position, so its texts would have to be padded on the left")
        ids = (x % SECOND_TEXT_MARK).long()
        inputs = {"input_ids": ids, "attention_mask": (ids != (module.config.pad_token_id or 0)).long()}
        if (
            getattr(module.config, "type_vocab_size", 0) > 1
            and "token_type_ids" in inspect.signature(module.forward).parameters
        ):
            inputs["token_type_ids"] = (x >= SECOND_TEXT_MARK).long()
        return module(**inputs).logits


def _only_attends(module: Any) -> bool:
    """Convolutions, recurrences and linear attention would carry one text on into the next, whatever the mask."""
    kinds = getattr(module.config.get_text_config(), "layer_types", None) or ()
    convolves = any(isinstance(part, torch.nn.Conv1d) for part in module.modules())
    return (
        {*kinds} <= {"full_attention", "sliding_attention"}
        and not convolves
        and not getattr(module, "_is_stateful", False)
    )


class _LanguageModel(_Text):
    _auto, _purpose, task_type = transformers.AutoModelForCausalLM, "predicting the next token", "CAUSAL_LM"
    is_language = True
    _keeps_texts_apart = False

    def call(self, module: Any, x: Any) -> Any:
        """See src/data/packed_texts.h for the marks, and `loss_per_token` for the result."""
        ids, length = (x % FIRST_TOKEN_MARK).long(), x.shape[1]
        inputs = {"input_ids": ids}
        if "position_ids" in inspect.signature(module.forward).parameters:
            places = torch.arange(length)
            starts = torch.where(
                (x % SECOND_TEXT_MARK >= FIRST_TOKEN_MARK)[:, None] & (places <= places[:, None]), places, 0
            )
            inputs["position_ids"] = places - starts.amax(-1)
        # A model that asks where its texts begin masks the attention between them.
        masking = transformers.masking_utils
        with mock.patch.object(
            masking, "find_packed_sequence_indices", wraps=masking.find_packed_sequence_indices
        ) as asked:
            logits = module(**inputs).logits
        self._keeps_texts_apart = asked.called and "position_ids" in inputs and _only_attends(module)
        labels = torch.nn.functional.pad(torch.where(x >= SECOND_TEXT_MARK, ids, -100)[:, 1:], (0, 1), value=-100)
        total = torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten(), reduction="sum")
        return (total / len(x)).expand(len(x), 1)

    def describe(self, module: Any) -> dict[str, Any]:
        return super().describe(module) | {"keeps_texts_apart": self._keeps_texts_apart}


class _ImageClassifier(_Transformers):
    _auto, _purpose = transformers.AutoModelForImageClassification, "classifying images"

    def __init__(self, config: dict[str, Any], outputs: int) -> None:
        super().__init__(config, outputs, None)
        with _quiet():
            self._processor = read_processor(self.own["image_processor"], self.config["model_type"])

    def example(self, module: Any) -> Any:
        return torch.zeros(2, *self._processor.settings["input_size"][1:], 3)

    def call(self, module: Any, x: Any) -> Any:
        return module(pixel_values=self._processor.standardized(x).permute(0, 3, 1, 2)).logits

    def describe(self, module: Any) -> dict[str, Any]:
        rate = image_learning_rate(module)
        return {"classifier": type(module).__name__, "learning_rate": rate, "pretrained_cfg": self._processor.settings}


def family_of(config: dict[str, Any], outputs: int, padding_id: int | None) -> Family:
    if "image_processor" in config["fulltilt"] and padding_id is None:
        return _ImageClassifier(config, outputs)
    return (_LanguageModel if config["fulltilt"].get("language") else _TextClassifier)(config, outputs, padding_id)
