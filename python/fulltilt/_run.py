"""What a call of `fit` plans, and what it finds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fulltilt import _native
from fulltilt._arguments import write
from fulltilt._arrays import Array


@dataclass(frozen=True, kw_only=True)
class Advice:
    code: str
    message: str
    # How many times as many examples a second the change is likely to give.
    gain: float


@dataclass(frozen=True, kw_only=True)
class Run:
    """What a call of `fit` did, as the `run` of its History. A resumed run's progress counts from its first start."""

    device: str
    steps: int
    executions: int
    examples: int
    step_losses: Array
    compile_seconds: float
    # Of the training loop, without compilation and validation.
    seconds_per_step: float
    idle_fraction: float
    replicas: int
    precision: str
    # "highest" also where the device has no other way.
    matmul_precision: str
    batch_size: int
    # As planned, for each device.
    peak_bytes: int
    remedies: list[str]
    flops_per_second: float
    peak_flops_per_second: float | None
    # With `profile=True`: in one step, the slowest first.
    layer_seconds: dict[str, float]
    advice: list[Advice]
    # Whether `time_limit` stopped it before its last epoch had ended.
    ran_out_of_time: bool


def run_of(trainer: _native.Trainer, history: _native.History) -> Run:
    done, plan, profile = history.progress, history.plan, history.profile
    device, _, replicas, precision, matmul_precision = trainer.device()
    return Run(
        device=device,
        steps=done.steps,
        executions=done.executions,
        examples=done.examples,
        step_losses=history.step_losses(),
        compile_seconds=history.compile_seconds,
        seconds_per_step=done.seconds / max(done.steps, 1),
        idle_fraction=max(0.0, 1 - done.busy_seconds / done.seconds) if done.steps else 0.0,
        replicas=replicas,
        precision=precision,
        matmul_precision=matmul_precision,
        batch_size=plan.batch_size,
        peak_bytes=plan.peak_bytes,
        remedies=plan.remedies,
        flops_per_second=profile.flops_per_second,
        peak_flops_per_second=profile.peak_flops_per_second,
        layer_seconds=dict(profile.layer_seconds()),
        advice=[Advice(code=item.code, message=item.message, gain=item.gain) for item in profile.advice],
        ran_out_of_time=history.ran_out_of_time,
    )


def compile_notice(model: Any) -> Callable[[str], None]:
    """A model of a few layers is compiled before anyone would wonder."""
    is_small = len(model.weights) <= 12
    return lambda what: None if is_small else write(f"compile  {what}\n")


def plan_lines(plan: _native.Plan) -> str:
    reason = f"batch    {plan.batch_size}: {plan.batch_reason}\n" if plan.batch_reason else ""
    return reason + "".join(f"remedy   {remedy}\n" for remedy in plan.remedies)


def advice_lines(run: Run) -> str:
    """A notebook calls `fit` often, so only what asks for a change is printed."""
    return "".join(f"advice   {item.code}: {item.message}\n" for item in run.advice if item.code != "already-busy")
