"""Each program of the corpus gives Keras's history, variables, evaluation and predictions.

An id is PROGRAM-DEVICE-xREPLICAS, so `-m "" -k "vae and pjrt-x2"` selects one test.
"""

import re
from dataclasses import dataclass
from functools import cache, partial

import keras
import numpy as np
import pytest
from command import DEVICES, JAX_DEVICES
from corpus import PROGRAMS, parts
from corpus.parts import BATCH
from corpus.registry import BACKEND
from twins import expect_close, expect_same_results

import fulltilt


@dataclass
class Outcome:
    history: dict
    trained: dict
    evaluation: dict
    predictions: object
    # Evaluation and prediction may move state too, such as a seed.
    final: dict


def values_of(job):
    """For each owner of variables, their names and values."""
    owners = {"model": job.model.variables, "outside": job.outside}
    for name, member in vars(job.model).items():
        # Whether an optimizer that no step uses gets built is up to the trainer.
        if isinstance(member, keras.optimizers.Optimizer) and int(member.iterations) > 0:
            owners[name] = member.variables
    return {
        owner: [(getattr(variable, "path", variable.name), np.array(variable.numpy())) for variable in variables]
        for owner, variables in owners.items()
    }


def outcome_of(name, method):
    """`method(model, "fit")` gives the function that stands for `model.fit`, and so on."""
    keras.utils.clear_session(free_memory=False)
    keras.utils.set_random_seed(0)
    job = PROGRAMS[name].make()
    is_stream = hasattr(job.x, "element_spec")
    data = {"x": job.x} if is_stream else {"x": job.x, "batch_size": BATCH}
    labelled = data | {"y": job.y, "sample_weight": job.sample_weight}
    options = dict(job.options)
    if job.validates:
        options["validation_data"] = keras.utils.pack_x_y_sample_weight(job.x, job.y, job.sample_weight)

    history = method(job.model, "fit")(**labelled, **options, epochs=2, shuffle=False, verbose=0).history
    trained = values_of(job)
    evaluation = method(job.model, "evaluate")(**labelled, return_dict=True, verbose=0)
    predictions = method(job.model, "predict")(**data, verbose=0)
    return Outcome(history, trained, evaluation, predictions, values_of(job))


@cache
def outcome_in_keras(name):
    return outcome_of(name, getattr)


def expect_same_values(ours, theirs):
    assert ours.keys() == theirs.keys()
    for owner in theirs:
        for (_, own), (path, other) in zip(ours[owner], theirs[owner], strict=True):
            assert own.dtype == other.dtype, path
            if other.dtype.kind == "f":
                expect_close(own, other, f"{owner}: {path}")
            else:
                np.testing.assert_array_equal(own, other, f"{owner}: {path}")


def variations():
    for name, program in PROGRAMS.items():
        if BACKEND not in program.backends:
            continue
        for device in DEVICES:
            for replicas in (JAX_DEVICES,) if device == "jax" else (1, 2):
                is_quick = program.is_quick and (device, replicas) == ("cpu", 1)
                marks = [pytest.mark.keras_hub if program.needs_hub else pytest.mark.corpus] * (not is_quick)
                yield pytest.param(name, device, replicas, marks=marks, id=f"{name}-{device.split(':')[0]}-x{replicas}")


@pytest.mark.parametrize(("name", "device", "replicas"), list(variations()))
def test_program(name, device, replicas):
    theirs = outcome_in_keras(name)
    ours = outcome_of(
        name, lambda model, call: partial(getattr(fulltilt, call), model, device=device, replicas=replicas)
    )

    assert any(first != second for first, second in theirs.history.values()), "the program learns nothing"
    expect_same_results(ours.history, theirs.history)
    expect_same_values(ours.trained, theirs.trained)
    expect_same_results(ours.evaluation, theirs.evaluation)
    keras.tree.assert_same_structure(ours.predictions, theirs.predictions)
    keras.tree.map_structure(partial(expect_close, what="predictions"), ours.predictions, theirs.predictions)
    expect_same_values(ours.final, theirs.final)


@pytest.mark.parametrize(
    "name",
    [
        "custom_cell",
        *(
            pytest.param(name, marks=pytest.mark.corpus)
            for name in ("masked_bilstm", "ctc", "vision_transformer", "vae", "gan_with_gradient_penalty", "own_steps")
        ),
    ],
)
def test_eight_replicas_share_the_work_and_exchange_only_sums(name, monkeypatch, tmp_path):
    # No other extent in these programs is a multiple of 13.
    share = 13
    monkeypatch.setattr(parts, "COUNT", 8 * share)
    monkeypatch.setenv("FULLTILT_DUMP", str(tmp_path))
    job = PROGRAMS[name].make()
    fulltilt.fit(job.model, job.x, job.y, batch_size=8 * share, replicas=8, device="reference", verbose=0)

    graph = min(tmp_path.glob("*-buckets.txt")).read_text()
    nodes = [
        (operation, dtype, [int(extent) for extent in re.findall(r"\d+", shape)])
        for operation, dtype, shape in re.findall(r"= (\w+).* : (\w+)\[([\d, ]*)\]", graph)
        if operation not in ("parameter", "constant", "broadcast")
    ]
    exchanged = [(operation, shape) for operation, _, shape in nodes if operation.startswith("all_")]
    assert exchanged
    assert all(operation == "all_reduce" and share not in shape for operation, shape in exchanged)
    # Only the numbers of the batch's rows are computed for all the examples.
    whole = [node for node in nodes if any(extent % (8 * share) == 0 for extent in node[2])]
    assert all(dtype == "int32" and shape == [8 * share] for _, dtype, shape in whole), whole
