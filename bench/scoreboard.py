"""The results of side_by_side.py, as a table and as a chart."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt

FULLTILT = "Fulltilt"
RIVALS = {
    "keras-jax-default": "Keras on JAX",
    "keras-jax-tuned": "Keras on JAX, 64 steps per execution",
    "keras-tf-default": "Keras on TensorFlow",
    "keras-tf-tuned": "Keras on TensorFlow, 64 steps per execution",
    "jax-scan": "JAX, a hand-written lax.scan",
    "torch-eager": "PyTorch",
    "torch-compile": "PyTorch, torch.compile",
}


@dataclass
class Race:
    """The results of all trainers on one workload. Times in microseconds are per step."""

    target: float
    microseconds: dict[str, float]
    peak_mib: dict[str, float]
    floor_microseconds: float
    crowded_microseconds: float
    launch_seconds: float
    cold_seconds: float
    cached_seconds: float

    @property
    def best_rival(self) -> str:
        return min((name for name in self.microseconds if name != FULLTILT), key=lambda name: self.microseconds[name])

    @property
    def lead(self) -> float:
        return self.microseconds[self.best_rival] / self.microseconds[FULLTILT]

    @property
    def memory_share(self) -> float | None:
        return self.peak_mib[FULLTILT] / self.peak_mib["torch-eager"] if "torch-eager" in self.peak_mib else None


def time_text(microseconds: float | None) -> str:
    if microseconds is None:
        return ""
    value, unit = (microseconds, "µs") if microseconds < 1000 else (microseconds / 1000, "ms")
    return f"{value:,.{(value < 10) + (value < 100)}f} {unit}"


def table(races: dict[str, Race]) -> str:
    metrics: dict[str, Callable[[Race], str]] = {
        "**lead over the fastest rival**": lambda race: f"**{race.lead:.2f}×**",
        "the aim": lambda race: f"{race.target:g}×",
        "share of the measured peak": lambda race: f"{race.floor_microseconds / race.microseconds[FULLTILT]:.0%}",
        "while another process takes a core": lambda race: time_text(race.crowded_microseconds),
        "peak resident memory": lambda race: f"{race.peak_mib[FULLTILT]:,.0f} MiB",
        "as a share of PyTorch's": lambda race: f"{race.memory_share:.0%}" if race.memory_share else "",
        "compiling, cold": lambda race: f"{race.cold_seconds:.2f} s",
        "compiling, cached": lambda race: f"{race.cached_seconds:.2f} s",
        "a command of one step, cold": lambda race: f"{race.launch_seconds:.2f} s",
    }
    rows = {"a step": list(races)}
    for name, title in ({FULLTILT: f"**{FULLTILT}**"} | RIVALS).items():
        rows[title] = [time_text(race.microseconds.get(name)) for race in races.values()]
    rows |= {title: [text(race) for race in races.values()] for title, text in metrics.items()}
    head, *body = (f"| {title} | {' | '.join(cells)} |" for title, cells in rows.items() if any(cells))
    return "\n".join([head, "|---|" + "---:|" * len(races), *body])


def draw(races: dict[str, Race], path: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fulltilt"})
    figure, axes = plt.subplots(figsize=(9, 1 + 0.45 * len(races)), layout="constrained")
    names = [f"{workload}, against {RIVALS[race.best_rival]}" for workload, race in races.items()]
    axes.barh(names, [race.lead for race in races.values()], height=0.6)
    for row, race in enumerate(races.values()):
        axes.text(0.05, row, f"{race.lead:.2f}×", color="white", verticalalignment="center")
    axes.plot([race.target for race in races.values()], names, "k|", markersize=22, label="the aim")
    axes.axvline(1, color="grey", linestyle=":", label="the fastest rival")
    axes.set(xlabel="Fulltilt's speed, relative to the fastest rival")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(path, metadata={"Date": None})
