"""The plain PyTorch loop that `fulltilt.fit` is compared with."""

import copy

import torch
from torch.testing import assert_close

QUIET = {"verbose": 0, "shuffle": False}


def twins(make):
    torch.manual_seed(0)
    module = make()
    return module, copy.deepcopy(module)


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def loop(module, batches, loss_of, optimizer, epochs=1, step_scheduler=None, epoch_scheduler=None, clip_grad_norm=None):
    """`loss_of` takes the module and a batch's parts. Returns each step's loss."""
    losses = []
    for _ in range(epochs):
        for batch in batches:
            optimizer.zero_grad()
            loss = loss_of(module, *batch)
            loss.backward()
            if clip_grad_norm:
                torch.nn.utils.clip_grad_norm_(module.parameters(), clip_grad_norm)
            optimizer.step()
            if step_scheduler:
                step_scheduler.step()
            losses.append(loss.item())
        if epoch_scheduler:
            epoch_scheduler.step()
    return losses


def batches_of(size, *tensors):
    return list(zip(*(each.split(size) for each in tensors), strict=True))


def expect_same_state(ours, theirs, tolerance=1e-5):
    """For two modules or two optimizers."""
    ours, theirs = (each.state_dict() for each in (ours, theirs))
    if "param_groups" in theirs:
        assert ours["param_groups"] == theirs["param_groups"]
        ours, theirs = ours["state"], theirs["state"]
    assert_close(ours, theirs, atol=tolerance, rtol=tolerance)
