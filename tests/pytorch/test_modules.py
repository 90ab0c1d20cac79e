"""`fit`, `evaluate` and `predict` on a module, against a plain PyTorch loop."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from command import ROOT, error_of
from manual import MODULE_EXAMPLE, PAGES, blocks
from torch import nn
from torch.optim import SGD, Adam, AdamW, lr_scheduler
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset, TensorDataset
from torch_loop import QUIET, batches_of, expect_same_state, loop, normal, twins

import fulltilt

X, Y = normal(38, 6), normal(38, 3, seed=1).argmax(1)
BATCHES = batches_of(8, X, Y)


def dense():
    return nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 3))


def cross_entropy(module, x, y):
    return F.cross_entropy(module(x), y)


def fit(module, *data, optimizer=None, **options):
    defaults = QUIET | {"loss": F.cross_entropy, "batch_size": 8, "device": "cpu"}
    optimizer = optimizer or SGD(module.parameters(), 0.1)
    return fulltilt.fit(module, *(data or (X, Y)), optimizer=optimizer, **defaults | options)


def in_groups(module):
    return [{"params": module[0].parameters(), "lr": 0.03, "weight_decay": 0}, {"params": module[2].parameters()}]


OPTIMIZERS = {
    "sgd": lambda m: SGD(in_groups(m), 0.1, momentum=0.9, dampening=0.3, weight_decay=0.1),
    "nesterov": lambda m: SGD(m.parameters(), 0.01, momentum=0.8, nesterov=True, maximize=True),
    "adam": lambda m: Adam(in_groups(m), 0.01, (0.8, 0.9), weight_decay=0.1, amsgrad=True),
    "adamw": lambda m: AdamW(in_groups(m), 0.01, weight_decay=0.5),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimizer_goes_on_from_pytorchs_state_and_gives_it_back(name):
    ours, theirs = twins(dense)
    own, other = OPTIMIZERS[name](ours), OPTIMIZERS[name](theirs)
    expected = loop(theirs, BATCHES, cross_entropy, other, 4)
    first = fit(ours, optimizer=own)
    loop(ours, BATCHES, cross_entropy, own)
    last = fit(ours, optimizer=own, epochs=2)
    np.testing.assert_allclose([*first.run.step_losses, *last.run.step_losses], expected[:5] + expected[10:], 1e-5)
    expect_same_state(ours, theirs)
    expect_same_state(own, other)


SCHEDULERS = {
    "one cycle": lambda o: {"step_scheduler": lr_scheduler.OneCycleLR(o, 0.05, 15)},
    "function": lambda o: {"step_scheduler": lr_scheduler.LambdaLR(o, lambda step: np.cos(step / 10))},
    "polynomial": lambda o: {"step_scheduler": lr_scheduler.LambdaLR(o, lambda step: (1 - step / 15) ** 0.9)},
    "both": lambda o: {
        "step_scheduler": lr_scheduler.ExponentialLR(o, 0.9),
        "epoch_scheduler": lr_scheduler.MultiStepLR(o, [1, 2], 2),
    },
}


@pytest.mark.parametrize("name", SCHEDULERS)
def test_schedulers_and_clipping(name):
    ours, theirs = twins(dense)
    own, other = AdamW(in_groups(ours), 0.01), AdamW(in_groups(theirs), 0.01)
    loop(theirs, BATCHES, cross_entropy, other, 3, clip_grad_norm=0.3, **SCHEDULERS[name](other))
    fit(ours, optimizer=own, epochs=3, clip_grad_norm=0.3, **SCHEDULERS[name](own))
    expect_same_state(ours, theirs)
    expect_same_state(own, other)


def test_the_steps_before_a_scheduler_fails_are_kept():
    module, start = twins(lambda: torch.nn.Linear(3, 1))
    optimizer = torch.optim.AdamW(module.parameters())
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=5)
    with pytest.raises(ValueError, match="Tried to step"):
        fulltilt.fit(
            module,
            normal(8, 3),
            normal(8, 1),
            1,
            loss=F.mse_loss,
            optimizer=optimizer,
            step_scheduler=scheduler,
            **QUIET,
        )
    assert not torch.equal(module.weight, start.weight)
    assert optimizer.state[module.weight]["step"] >= 5


def test_a_schedule_goes_on_through_a_long_epoch():
    ours, theirs = twins(lambda: nn.Linear(1, 1, bias=False))
    optimizer = SGD(ours.parameters(), 1e-4)
    scheduler = lr_scheduler.LambdaLR(optimizer, lambda step: step % 7)
    fit(ours, torch.ones(9000, 1), None, loss=torch.sum, batch_size=1, optimizer=optimizer, step_scheduler=scheduler)
    assert_close(ours.weight, theirs.weight - 1e-4 * sum(step % 7 for step in range(9000)), atol=2e-5, rtol=0)


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(1, 4, 2, bias=False), nn.BatchNorm2d(4)
        self.frozen = nn.Sequential(nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4)).requires_grad_(False).eval()
        self.first, self.tied, self.unused = nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(2, 2)
        self.tied.weight = self.first.weight
        self.register_buffer("average", torch.zeros(8))

    def forward(self, x):
        x = self.first(self.frozen(self.norm(self.conv(x.view(-1, 1, 2, 3)))).flatten(1)).tanh()
        if self.training:
            with torch.no_grad():
                self.average.lerp_(x.mean(0), 0.1)
        return self.tied(x - self.average)[:, :3]


@pytest.mark.parametrize("replicas", [1, 2])
def test_buffers_and_tied_frozen_unused_and_outside_parameters(replicas, device):
    results = []
    for module in twins(Stateful):
        temperature = nn.Parameter(torch.tensor(2.0))
        optimizer = AdamW([*module.parameters(), temperature], 0.01, eps=1e-3, weight_decay=0.5)

        def loss(logits, y, temperature=temperature):
            return F.cross_entropy(logits * temperature, y)

        if not results:
            fit(module, optimizer=optimizer, loss=loss, device=device, replicas=replicas)
        else:
            loop(module, BATCHES, lambda own, x, y, loss=loss: loss(own(x), y), optimizer)
        results.append((module, optimizer, temperature))
    (ours, own, our_temperature), (theirs, other, their_temperature) = results
    expect_same_state(ours, theirs)
    expect_same_state(own, other)
    assert_close(our_temperature, their_temperature)
    assert [each.training for each in ours.modules()] == [each.training for each in theirs.modules()]
    predicted = fulltilt.predict(ours, X, 19, verbose=0, device=device, replicas=replicas)
    assert_close(torch.from_numpy(predicted), theirs.eval()(X))


class Rows(Dataset):
    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        return X[index], Y[index]


@pytest.mark.parametrize("kind", ["numpy", "tensor data set", "data set", "loader"])
def test_every_kind_of_data_with_validation(kind):
    data = {
        "numpy": (X.double().numpy(), Y.numpy()),
        "tensor data set": (TensorDataset(X, Y),),
        "data set": (Rows(),),
        "loader": (DataLoader(Rows(), 8),),
    }[kind]
    ours, theirs = twins(dense)
    loop(theirs, BATCHES, cross_entropy, SGD(theirs.parameters(), 0.1), 2)
    validation = data if kind == "numpy" else data[0]
    size = None if kind == "loader" else 8
    history = fit(ours, *data, batch_size=size, epochs=2, validation_data=validation, metrics=["accuracy"]).history
    expect_same_state(ours, theirs)
    expected = {
        "loss": cross_entropy(theirs, X, Y).item(),
        "accuracy": (theirs(X).argmax(1) == Y).float().mean().item(),
    }
    assert {name: history[f"val_{name}"][-1] for name in expected} == pytest.approx(expected, abs=1e-5)
    scores = fulltilt.evaluate(ours, *data, verbose=0, loss=nn.CrossEntropyLoss(), metrics="accuracy")
    assert scores == pytest.approx(expected, abs=1e-5)


class OwnLoss(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = dense()

    def forward(self, left, right, labels=None):
        logits = self.body(torch.cat([left, right], 1))
        return {
            "logits": logits,
            "class": logits.argmax(1),
            "loss": None if labels is None else F.cross_entropy(logits, labels),
        }


def test_a_module_that_takes_names_and_returns_its_loss():
    ours, theirs = twins(OwnLoss)
    loop(theirs.body, BATCHES, cross_entropy, SGD(theirs.parameters(), 0.1))
    batches = [{"right": x[:, 2:], "left": x[:, :2], "labels": y} for x, y in BATCHES]
    fit(ours, DataLoader(batches, None), loss=None, batch_size=None)
    expect_same_state(ours, theirs)
    outputs = fulltilt.predict(ours, (X[:, :2], X[:, 2:]), verbose=0)
    assert_close(
        {name: torch.from_numpy(each) for name, each in outputs.items()},
        {"logits": theirs.body(X), "class": theirs.body(X).argmax(1)},
    )


def test_a_callback_sees_and_changes_the_module_and_the_rate_and_can_stop():
    ours, theirs = twins(dense)
    own, other = (SGD(each.parameters(), 0.1, momentum=0.9) for each in (ours, theirs))

    def meddle(module, optimizer):
        module[0].weight.data *= 0.5
        optimizer.param_groups[0]["lr"] *= 2

    for _ in range(2):
        loop(theirs, BATCHES, cross_entropy, other)
        meddle(theirs, other)
    history = fit(ours, optimizer=own, epochs=5, callbacks=[lambda epoch, _: meddle(ours, own) or epoch == 1])
    assert history.epoch == [0, 1]
    expect_same_state(ours, theirs)


def test_a_weight_that_is_changed_in_place_reaches_the_next_prediction():
    """The engine reads PyTorch's own memory, and keeps the weights packed from one batch to the next."""
    module = nn.Sequential(nn.Linear(6, 200), nn.BatchNorm1d(200), nn.Linear(200, 130)).eval()
    x = normal(256, 6)
    for tensor in (module[0].weight, module[1].running_var, module[2].weight, module[2].bias):
        with torch.no_grad():
            assert_close(
                torch.as_tensor(fulltilt.predict(module, x, batch_size=64, verbose=0, device="cpu")), module(x)
            )
            tensor *= 1.5


def test_early_stopping_keeps_the_best_weights_and_a_plateau_lowers_the_rate():
    module, other_labels = twins(dense)[0], Y.roll(1)
    optimizer = Adam(module.parameters(), 0.05)
    plateau = lr_scheduler.ReduceLROnPlateau(optimizer, patience=1)
    options = {"validation_data": (X, other_labels), "early_stop": 3, "epoch_scheduler": plateau}
    losses = fit(module, optimizer=optimizer, epochs=50, **options).history["val_loss"]
    assert len(losses) == np.argmin(losses) + 4
    assert cross_entropy(module, X, other_labels).item() == pytest.approx(min(losses), abs=1e-5)
    assert optimizer.param_groups[0]["lr"] == pytest.approx(0.005)


@pytest.mark.parametrize("kind", ["tensors", "loader", "loader with a generator"])
def test_a_run_resumes_exactly_with_dropout_shuffling_and_a_schedule(kind):
    def train(epochs, seed, **options):
        module = twins(lambda: nn.Sequential(nn.Dropout(0.3), nn.BatchNorm1d(6), dense()))[0]
        optimizer = Adam(module.parameters(), 0.01)
        scheduler = lr_scheduler.LambdaLR(optimizer, lambda step: np.float64(0.9) ** step)
        generator = torch.Generator().manual_seed(0) if "generator" in kind else None
        data = (
            (X[:32], Y[:32])
            if kind == "tensors"
            else (DataLoader(Rows(), 8, True, generator=generator, drop_last=True),)
        )
        size = 8 if kind == "tensors" else None
        torch.manual_seed(seed)
        history = fit(
            module,
            *data,
            batch_size=size,
            optimizer=optimizer,
            step_scheduler=scheduler,
            epochs=epochs,
            shuffle=True,
            **options,
        )
        return module, optimizer, history

    whole = train(3, 1)
    train(2, 1, out="run", checkpoint_every=3)
    # The latest checkpoint is then within the second epoch.
    max(Path("run/checkpoints").iterdir()).unlink()
    resumed = train(3, 2, out="run", resume=True)
    for ours, theirs in zip(resumed[:2], whole[:2], strict=True):
        expect_same_state(ours, theirs, 0)
    assert resumed[2].history == whole[2].history
    np.testing.assert_array_equal(resumed[2].run.step_losses, whole[2].run.step_losses)
    assert_close(torch.load("run/model.pt"), whole[0].state_dict())
    assert Path("run/report.html").exists()
    np.savez("data.npz", x=X, y=Y)
    assert "load_state_dict with run/model.pt" in error_of("evaluate run --data data.npz")


@pytest.mark.filterwarnings("ignore:this device has no instructions")
@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"accumulate": 2}, 1e-5),
        ({"precision": "bfloat16"}, 2e-2),
        ({"precision": "float16", "device": "reference"}, 2e-3),
    ],
)
def test_accumulation_and_mixed_precision(options, tolerance):
    ours, theirs = twins(dense)
    loop(theirs, BATCHES, cross_entropy, SGD(theirs.parameters(), 0.1), 2)
    fit(ours, epochs=2, **options)
    expect_same_state(ours, theirs, tolerance)


class Last(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        outputs = self.layer(x.view(-1, 2, 3))
        return (outputs[0] if isinstance(outputs, tuple) else outputs)[:, -1]


LAYERS = {
    "lstm": lambda: nn.LSTM(3, 2, batch_first=True, bidirectional=True),
    "gru": lambda: nn.GRU(3, 3, 2, batch_first=True),
    "transformer": lambda: nn.Sequential(nn.Linear(3, 4), nn.TransformerEncoderLayer(4, 2, 8, 0, batch_first=True)),
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(nn.Conv1d(2, 2, 1)),
    "spectral norm": lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(3, 3)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_of_pytorch(name):
    ours, theirs = twins(lambda: Last(LAYERS[name]()))
    loop(theirs, BATCHES[:4], cross_entropy, SGD(theirs.parameters(), 0.1))
    fit(ours, X[:32], Y[:32])
    expect_same_state(ours, theirs)
    assert_close(torch.from_numpy(fulltilt.predict(ours, X[:8], verbose=0)), theirs.eval()(X[:8]))


def under(block):
    def forward(module, x):
        with torch.autocast("cpu", enabled=False), block():
            scale = module(x).exp()
        return module(x) * scale.clone()

    return forward


def clamping_weight(module, x):
    with torch.no_grad():
        module[0].weight.clamp_(-0.3, 0.3)
    module[2].bias.data.mul_(0.9)
    return module(x)


def clamping_activation(module, x):
    hidden = module[0](x)
    with torch.no_grad():
        hidden.clamp_(-0.5, 0.5)
    return module[2](hidden)


class Forward(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.body = function, dense()

    def forward(self, x):
        return self.function(self.body, x)


@pytest.mark.parametrize(
    "function",
    [
        under(torch.no_grad),
        under(torch.inference_mode),
        clamping_weight,
        clamping_activation,
        lambda module, x: module(x) * module(x).data,
        *(lambda module, x, r=r: checkpoint(module[1:], module[0](x), use_reentrant=r) for r in (False, True)),
    ],
)
def test_every_way_of_stopping_a_gradient(function):
    ours, theirs = twins(lambda: Forward(function))
    loop(theirs, BATCHES[:4], cross_entropy, SGD(theirs.parameters(), 0.1))
    fit(ours, X[:32], Y[:32])
    expect_same_state(ours, theirs)


def test_a_detached_view_of_a_parameter_has_no_gradient():
    ours, theirs = twins(dense)
    own, other = (each.state_dict()["2.bias"] for each in (ours, theirs))
    loop(theirs, BATCHES, lambda module, x, y: F.cross_entropy(module(x) * other, y), SGD(theirs.parameters(), 0.1))
    fit(ours, loss=lambda logits, y: F.cross_entropy(logits * own, y))
    expect_same_state(ours, theirs)


def test_what_was_put_into_evaluation_mode_stays_so():
    class Perceptual(nn.BatchNorm1d):
        def forward(self, logits, y):
            return F.cross_entropy(super().forward(logits), y)

    ours, theirs = twins(lambda: nn.Sequential(nn.Sequential(nn.Linear(6, 6), nn.BatchNorm1d(6)).eval(), dense()))
    loss = Perceptual(3).eval()
    loop(theirs, BATCHES, lambda module, x, y: loss(module(x), y), SGD(theirs.parameters(), 0.1))
    fit(ours, [list(batch) for batch in BATCHES], loss=loss, batch_size=None)
    expect_same_state(ours, theirs)
    fit(ours.eval())
    assert ours[0][1].num_batches_tracked == len(BATCHES)


def test_accuracy_follows_a_binary_loss():
    x, y = X[:, :2], (X[:, :2] > 0).float()
    for module, loss in ((nn.Identity(), nn.BCEWithLogitsLoss()), (nn.Sigmoid(), nn.BCELoss())):
        assert fulltilt.evaluate(module, x, y, verbose=0, loss=loss, metrics="accuracy")["accuracy"] == 1


def test_prediction_takes_every_part_that_is_an_argument():
    class Masked(nn.Module):
        def forward(self, x, mask=1):
            return x * mask

    assert_close(torch.from_numpy(fulltilt.predict(Masked(), TensorDataset(X, X > 0), verbose=0)), X.relu())


def test_a_loaders_workers_do_not_keep_the_run_folder():
    module, loader = (
        dense(),
        DataLoader(Rows(), 8, num_workers=1, persistent_workers=True, multiprocessing_context="fork"),
    )
    for _ in range(2):
        assert fit(module, loader, batch_size=None, epochs=2, out="run", overwrite=True).run.steps == 10


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.view_as(x)

    @staticmethod
    def backward(_, gradient):
        return -gradient


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, "branches on a tensor's values"),
        (lambda x: x + x[x > 0].sum(), "depends on the data"),
        (lambda x: x + torch.lgamma(x), "lgamma.default cannot be compiled"),
        (lambda x: Reversed.apply(x + 1), "Reversed has a gradient of its own"),
        (lambda x: x + (x + 1).detach_(), "uses detach_"),
        (lambda x: x + x.detach()[0].zero_(), "behind autograd's back"),
        (lambda x: x + torch.autograd.grad(x.sum(), x)[0], "takes a gradient itself"),
        (lambda x: x @ x, "RuntimeError"),
    ],
)
def test_what_cannot_be_compiled_is_named_with_the_users_line(function, message):
    class Ending(nn.Module):
        def forward(self, x):
            return function(x)

    ours, theirs = twins(lambda: nn.Sequential(dense(), Ending()))
    with pytest.raises(fulltilt.Error, match=message) as caught:
        fit(ours)
    assert "test_modules.py, line" in str(caught.value)
    expect_same_state(ours, theirs, 0)


def test_mistakes_are_refused():
    module, beta = dense(), torch.ones(3)
    refused = {
        "SGD, Adam or AdamW, not RMSprop": {"optimizer": torch.optim.RMSprop(module.parameters())},
        "is it this module's optimizer": {"optimizer": SGD(dense().parameters())},
        "^pass loss=": {"loss": None},
        "one number for the batch": {"loss": nn.CrossEntropyLoss(reduction="none")},
        "a scheduler of the optimizer that is given": {
            "step_scheduler": lr_scheduler.StepLR(SGD(module.parameters()), 1)
        },
        "early_stop needs validation": {"early_stop": 2},
        "make it a buffer": {"loss": lambda z, y: F.cross_entropy(z * beta, y), "callbacks": [lambda *_: beta.zero_()]},
        "a callback replaced '0.bias'": {"callbacks": [lambda *_: setattr(module[0], "bias", nn.Parameter(X[:8, 0]))]},
        "two metrics have one name": {"metrics": [lambda z, _: z.max(), lambda z, _: z.min()]},
        "between two calls of fit": {"callbacks": [lambda *_: module[0].requires_grad_(False)]},
    }
    for message, options in refused.items():
        with pytest.raises(fulltilt.Error, match=message):
            fit(module, **options)


@pytest.mark.parametrize("loss", [nn.CrossEntropyLoss(), F.nll_loss])
def test_classes_as_floats_are_refused(loss):
    with pytest.raises(fulltilt.Error, match=r"^the loss takes classes as integers"):
        fit(dense(), X, Y.float(), loss=loss)


def test_an_index_out_of_range_is_an_error():
    with pytest.raises(fulltilt.Error, match=r"loss takes classes from 0 to 2\). If not: lower"):
        fit(dense(), X, Y + 1)
    with pytest.raises(fulltilt.Error, match="loss takes classes from 0 to 2"):
        fit(dense(), X, Y + 1, loss=lambda z, y: F.mse_loss(z, F.one_hot(y, 3).float()))
    with pytest.raises(fulltilt.Error, match="takes ids from 0 to 1"):
        fulltilt.predict(nn.Embedding(2, 4), Y, verbose=0)


def test_keras_is_not_needed():
    code = """if True:
        import sys, torch, fulltilt
        module = torch.nn.Linear(2, 1)
        optimizer = torch.optim.SGD(module.parameters())
        fulltilt.fit(module, torch.ones(4, 2), loss=torch.sum, optimizer=optimizer, out="run")
        assert not {"keras", "jax"} & set(sys.modules)
    """
    environment = os.environ | {"PYTHONPATH": str(Path(fulltilt.__file__).parents[1])}
    output = subprocess.run(
        [sys.executable, "-c", code], env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    assert "epoch 1/1" in output


def test_the_manuals_examples_run():
    names = {}
    for example in blocks(ROOT / "docs/pytorch.md", "python"):
        exec(example, names)
    assert names["scores"]["accuracy"] > 0.9

    names |= {"module": names["model"], "loader": DataLoader(TensorDataset(names["x"], names["y"]), 128)}
    others = [block for page in PAGES if page.stem != "pytorch" for block in blocks(page, "python")]
    for example in filter(MODULE_EXAMPLE.search, others):
        del names["history"]
        exec(example, names)
        assert len(names["history"].history["loss"]) == 5
