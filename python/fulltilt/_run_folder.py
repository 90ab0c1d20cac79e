"""The keywords of `fit` that name a run folder, and what can be told of that folder before the engine opens it."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fulltilt._arguments import optional_count, write
from fulltilt._arrays import Array
from fulltilt._hardware import Hardware
from fulltilt._keras_objects import remembers_seed
from fulltilt._native import Error

_KEYWORDS = {"--resume": "resume=True", "--overwrite": "overwrite=True", "--epochs": "epochs"}


@contextmanager
def in_keywords() -> Iterator[None]:
    """Makes the engine's errors name the keywords of `fit`, and not the command's flags."""
    try:
        yield
    except Error as error:
        message = re.sub("|".join(_KEYWORDS), lambda flag: _KEYWORDS[flag[0]], str(error))
        if message == str(error):
            raise
        raise Error(message) from None


@dataclass(frozen=True)
class RunFolder:
    path: Path
    resume: bool
    overwrite: bool
    checkpoint_every: int | None
    is_verbose: bool

    @staticmethod
    def of(out: Any, resume: Any, overwrite: Any, checkpoint_every: Any, is_verbose: bool) -> "RunFolder | None":
        for name, value in {"resume": resume, "overwrite": overwrite}.items():
            if not isinstance(value, bool | np.bool_):
                raise TypeError(f"{name} must be True or False, not {value!r}; the folder is named by `out`")
        if out is None:
            if resume or overwrite or checkpoint_every is not None:
                raise Error('resume, overwrite and checkpoint_every need a run folder; pass out="run"')
            return None
        if not isinstance(out, str | os.PathLike):
            raise TypeError(f"out must be the path of a folder, not {out!r}")
        if not (name := os.fsdecode(out)) or "://" in name or "\0" in name:
            raise Error(f"out must be the path of a folder on this machine, not {out!r}")
        if resume and overwrite:
            raise Error("pass resume=True or overwrite=True, not both")
        path = Path(name).expanduser().absolute()
        # The engine checks this too, but only after the callbacks have begun, and a CSVLogger has emptied its file.
        if not resume and not overwrite and (path / "run.json").exists():
            raise Error(
                f"{name} already holds a run; pass resume=True to go on with it, or overwrite=True to replace it"
            )
        every = optional_count("checkpoint_every", checkpoint_every)
        return RunFolder(path, bool(resume), bool(overwrite), every, is_verbose)

    def resumes(self) -> bool:
        return self.resume and any(self.path.glob("checkpoints/step-*.safetensors"))

    def stored_seed(self) -> int | None:
        """That of the run that is resumed, which must not draw another."""
        try:
            return (
                int(json.loads((self.path / "run.json").read_bytes())["settings"]["seed"]) if self.resumes() else None
            )
        except (OSError, ValueError, LookupError, TypeError):
            # The engine says what is wrong with the file.
            return None

    def with_its_seed(self, hardware: Hardware) -> Hardware:
        """Where Keras does not remember its seed, ours is drawn."""
        seed = None if hardware.is_seed_given or remembers_seed() else self.stored_seed()
        return hardware if seed is None else replace(hardware, seed=seed)

    def step_losses(self, steps: int) -> Array:
        """Those of the run's first steps. Under mpirun, only the first rank need have the folder."""
        file = self.path / "steps.csv"
        losses = np.full(steps, np.nan, np.float32)
        if steps and file.is_file():
            with file.open() as lines:
                for step, loss in (line.split(",") for line in lines if line[0].isdigit() and line.endswith("\n")):
                    losses[int(step) - 1 : int(step)] = float(loss)
        return losses

    def announce_resuming(self, steps: int) -> None:
        if self.is_verbose:
            write(f"resume   after step {steps:,}\n")
