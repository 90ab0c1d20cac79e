"""A tokenizer of transformers, as the engine's `LibraryTokenizer`."""

import re
import threading
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import transformers

from fulltilt._library import blaming_input

# What the engine adds to ids; see src/formats/tokenizer.h and src/data/packed_texts.h.
SECOND_TEXT_MARK, FIRST_TOKEN_MARK = 2**30, 2**29


def _text(given: bytes) -> str:
    return given.decode(errors="replace")


def _undated(template: str) -> str:
    """Some templates print the date, and a run must get the same tokens on the day that it resumes."""
    return re.sub(r"""strftime_now\((["'])(.*?)\1\)""", lambda call: repr(date(2025, 1, 1).strftime(call[2])), template)


def _marked(ids: list[int], marks: list[Any]) -> list[int]:
    return [each + SECOND_TEXT_MARK * (mark == 1) for each, mark in zip(ids, marks, strict=True)]


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        own = self._own = transformers.AutoTokenizer.from_pretrained(
            folder, trust_remote_code=False, local_files_only=True
        )
        # A tokenizer keeps its settings for truncation between calls.
        self._lock = threading.Lock()
        self.size = len(own)
        self.padding_id = next(
            each for each in (own.pad_token_id, own.eos_token_id, own.unk_token_id, 0) if each is not None
        )
        self.separator_id = -1 if own.sep_token_id is None else own.sep_token_id
        self.has_token_types = 1 in own("a", "b").get("token_type_ids", ())
        self.special_tokens_of_pair = own.num_special_tokens_to_add(pair=True)

    def encode(self, first: bytes, second: bytes | None, most: int) -> list[int]:
        limit = {"truncation": True, "max_length": most} if most < 2**31 else {}
        with self._lock, blaming_input("the tokenizer fails"):
            # In a batch, an empty second text still makes a pair.
            result = self._own([_text(first)], None if second is None else [_text(second)], verbose=False, **limit)
        ids: list[int] = result["input_ids"][0]
        return _marked(ids, result["token_type_ids"][0]) if self.has_token_types else ids

    def encode_example(self, first: bytes, second: bytes | None) -> list[int]:
        with self._lock, blaming_input("the tokenizer fails"):
            given, whole = (
                ([], self._ended(_text(first))) if second is None else self._answered(_text(first), _text(second))
            )
        # The last token of a prompt may merge with the first of its answer.
        shared = next((i for i, pair in enumerate(zip(given, whole, strict=False)) if pair[0] != pair[1]), len(given))
        return _marked(whole, [i >= shared for i in range(len(whole))])

    def _ids(self, text: str, is_bare: bool = True) -> list[int]:
        ids: list[int] = self._own(text, add_special_tokens=is_bare, verbose=False)["input_ids"]
        return ids

    def _ended(self, text: str) -> list[int]:
        ids, end = self._ids(text), self._own.eos_token_id
        return ids if end is None or ids[-1:] == [end] else [*ids, end]

    def _answered(self, prompt: str, answer: str) -> tuple[list[int], list[int]]:
        """The ids of the prompt, and of both. A model that was tuned for chat gets them as its template has them."""
        if self._own.chat_template is None:
            gap = "" if prompt[-1:].isspace() or answer[:1].isspace() else "\n"
            return self._ids(prompt + gap), self._ended(prompt + gap + answer)
        turns = [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]
        render = partial(
            self._own.apply_chat_template, chat_template=_undated(self._own.get_chat_template()), tokenize=False
        )
        return self._ids(render(turns[:1], add_generation_prompt=True), False), self._ids(render(turns), False)
