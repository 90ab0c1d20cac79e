"""transformers and timm, as the engine's `ModelLibrary`. They are imported only once a model needs them.

A model's weights are read from safetensors alone, and none of a repository's code is ever run.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from fulltilt._native import Error

if TYPE_CHECKING:
    from fulltilt._library.model import Model
    from fulltilt._library.tokenizer import Tokenizer


def _require(*packages: str) -> None:
    if missing := [name for name in packages if find_spec(name) is None]:
        raise Error(f"this model needs {' and '.join(missing)}: pip install 'fulltilt[torch]'")


@contextmanager
def blaming_input(action: str) -> Iterator[None]:
    """The libraries answer a bad file with any kind of exception."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        raise Error(f"{action}: {type(error).__name__}: {error}") from error


def open_model(config: str, outputs: int, padding_id: int | None) -> "Model":
    settings = json.loads(config)
    is_of_timm = "architecture" in settings
    _require("torch", "timm" if is_of_timm else "transformers")
    from fulltilt._library.model import Model

    with blaming_input("the model cannot be built"):
        if is_of_timm:
            from fulltilt._library.timm_models import TimmFamily

            return Model(TimmFamily(settings, outputs))
        from fulltilt._library.transformers_models import family_of

        return Model(family_of(settings, outputs, padding_id))


def open_tokenizer(folder: bytes) -> "Tokenizer":
    _require("transformers")
    from fulltilt._library.tokenizer import Tokenizer

    with blaming_input("its tokenizer cannot be opened"):
        return Tokenizer(Path(os.fsdecode(folder)))
