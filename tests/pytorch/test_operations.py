"""The value and the gradient of each of PyTorch's operations that has a rule, and of many that decompose into those."""

import itertools
import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch_loop import QUIET, loop, normal, twins

import fulltilt

# Each case is a function of two images of [2, 4, 6, 5], in which some values lie exactly on a kink.
LABELS = torch.tensor([1, 3])
SEEN = normal(2, 1, 6, 6) > -0.5
SEEN[0, 0, 2] = False


def assigned(x, key, value):
    x = x.clone()
    x[key] = value
    return x


def ids(x, count):
    return (x.detach().abs() * 7).long() % count


ELEMENTWISE = [
    *(lambda x, y, f=f: f(x) for f in (torch.abs, torch.neg, torch.sign, torch.exp, torch.expm1, torch.sin, torch.cos)),
    *(lambda x, y, f=f: f(x) for f in (torch.tanh, torch.erf, torch.sigmoid, torch.floor, torch.ceil, torch.round)),
    *(lambda x, y, f=f: f(x) for f in (torch.trunc, torch.sinh, torch.cosh, F.relu, F.relu6, F.silu, F.mish, F.gelu)),
    *(lambda x, y, f=f: f(x) for f in (F.elu, F.selu, F.celu, F.leaky_relu, F.hardswish, F.hardsigmoid, F.hardtanh)),
    *(lambda x, y, f=f: f(x) for f in (F.softplus, F.logsigmoid, F.softsign, F.tanhshrink)),
    *(lambda x, y, f=f: f(x.abs() + 0.5) for f in (torch.sqrt, torch.rsqrt, torch.log, torch.log1p, torch.log2)),
    lambda x, y: F.gelu(x, approximate="tanh") + F.softplus(y, 3, 2) + F.glu(x, 1).repeat(1, 2, 1, 1),
    lambda x, y: F.prelu(x, y[0, :, 0, 0]),
    lambda x, y: torch.add(x, y[0, 0], alpha=2) - torch.sub(1.5, y) * x / (y * y + 1),
    lambda x, y: x**2 + x**3 + (y.abs() + 1) ** -1.5 + 2**x + (y.abs() + 1) ** x,
    lambda x, y: x.clamp(0, 1) + x.clamp(min=0) + x.clamp(max=y) + torch.maximum(x, y) + torch.minimum(x, y * 0),
    lambda x, y: torch.where((x > 0) & ~(y <= 0.5) | (x == 3), x, 2) + x.masked_fill(y >= 0, -1) + x.detach() * x,
    lambda x, y: (
        (ids(x, 9) - 4) // 3 + (ids(x, 9) - 4) % 3 + torch.div(ids(y, 9) - 4, -3, rounding_mode="trunc") + x % 2
    ),
    lambda x, y: ids(x, 5) / 2 + (x > 0).float() + x.to(torch.int32) + torch.lerp(x, y, 0.3) + x.isnan() + x.bool(),
]
MOVEMENT = [
    lambda x, y: x.flatten(1) + y.transpose(1, 3).reshape(2, -1),
    lambda x, y: x.view(2, 2, 2, 6, 5).transpose(1, 2).reshape(x.shape) + y,
    lambda x, y: x[:, 1:, ::2, -1] * y[:, :3, 3:, 0] + x[1, None, :3, 1:4, 2].squeeze(0),
    lambda x, y: torch.cat([x, x[:, :0], y[:, :1]], 1) + torch.stack(x.unbind(1), 1).sum(1, keepdim=True),
    lambda x, y: x.chunk(3, 2)[1] * y.split([1, 2, 3], 2)[1],
    lambda x, y: x.flip(1, 3) + y.roll((1, -2), (2, 3)) + x.roll(7) + x.tril(1) + y.triu(),
    lambda x, y: x.repeat(1, 1, 2, 1) + y.repeat_interleave(2, 2) + x[:, :, :1].expand(-1, -1, 12, -1),
    *(
        lambda x, y, mode=mode: F.pad(x, (1, 2, 2, 0), mode)
        for mode in ("constant", "reflect", "replicate", "circular")
    ),
    lambda x, y: F.pad(x, (-1, 2, 0, -2, 1, 0), value=3),
    lambda x, y: assigned(x, (slice(None), 1), y[:, 0]) + assigned(x, (..., slice(1, None, 2)), y[..., :2]),
    lambda x, y: assigned(x, (slice(None), slice(1, 3)), 2) + assigned(x, y > 0, 0),
    lambda x, y: x.unfold(2, 3, 2) + F.pixel_shuffle(y, 2).sum(),
    lambda x, y: F.unfold(x, 2, padding=1, stride=2),
    lambda x, y: x.diagonal(1, 1, 3),
]
INDEXING = [
    lambda x, y: F.embedding(ids(y, 8), x.flatten(0, 1).flatten(1), padding_idx=1),
    lambda x, y: x[torch.arange(2), ids(y[:, 0, 0, 0], 4)],
    lambda x, y: x[:, ids(y[0, 0], 4), :, ids(y[0, 1], 5) - 5],
    lambda x, y: x[:, :, [0, 5, 0]] + x.index_select(2, ids(y[0, 0, :3, 0], 6)),
    lambda x, y: x.gather(2, ids(y[:, :3, :4], 6)),
    lambda x, y: x.scatter_add(1, ids(y, 4), y) + x.scatter(3, ids(y[..., :1], 5), 2.0),
    lambda x, y: x.index_add(2, ids(y[0, 0, :, 0], 6), y) + assigned(x, (torch.arange(2), LABELS), y[:, 0]),
    lambda x, y: F.one_hot(ids(y, 3), 3) * x[..., None],
]
REDUCTIONS = [
    lambda x, y: x.sum((1, 3)) + y.mean((1, -1)) + x.sum() + y.mean() + x.amax((1, 3)) + y.amin((1, 3)) + x.max(),
    lambda x, y: x.var(1) + y.std(1, unbiased=False) + torch.var_mean(x, 1)[1] + x.logsumexp(1) + y.prod(1),
    lambda x, y: x.norm(dim=1) + x.norm(1, 1) + y.norm(3, 1) + (x * 0).norm(dim=1) + F.cosine_similarity(x, y),
    lambda x, y: y.max(1).values + y.min(1).indices + y.argmax(1) + y.argmin() + (x > 1).any(1) + (x > -1).all(1),
    lambda x, y: x.cumsum(2) + x.softmax(1) + y.log_softmax(-1) + F.normalize(x) + (x > 0).cumsum(1),
    lambda x, y: y.topk(2, 1).values + y.topk(2, 1, largest=False).indices,
    lambda x, y: y.sort(2, descending=True).values + y.argsort(3),
]
PRODUCTS = [
    lambda x, y: (
        F.linear(x, y[0, 0], y[0, 1, :, 0]) + x @ y.transpose(2, 3) + x @ y[0].mT + x[..., :1] @ y[:, :, None, :, 0]
    ),
    lambda x, y: x @ y[0, 0, 0] + y[0, 0, :, 0] @ x[..., :1] + torch.einsum("bchw,bdhw->bch", x, y),
    lambda x, y: (
        torch.addmm(x[0, 0, 0], x[0, 0].T, y[0, 0], beta=2, alpha=3) + torch.baddbmm(x[0, :, :5], x[0].mT, y[0])
    ),
    lambda x, y: F.scaled_dot_product_attention(x, y, x * y),
    lambda x, y: F.scaled_dot_product_attention(x, y, y[..., :3], SEEN, scale=0.3),
    lambda x, y: F.scaled_dot_product_attention(x, y[:, :2, :4], y[:, 2:, :4], is_causal=True, enable_gqa=True),
    lambda x, y: F.scaled_dot_product_attention(x, y, y, (x @ x.mT).masked_fill(~SEEN, -torch.inf)),
    lambda x, y: F.scaled_dot_product_attention(x[:, 0], y[:, 0], y[:, 1], SEEN[:, 0]),
    lambda x, y: F.scaled_dot_product_attention(x[None], y[None], y[None], is_causal=True),
]
WINDOWS = [
    lambda x, y: F.conv2d(x, y[:, :, :3, :2], y[:, 0, 0, 0], (2, 1), (1, 2), (1, 2)),
    lambda x, y: (
        F.conv2d(x, y[0, :, None, :2, :2], padding="same", groups=4) + F.conv2d(x, y[0, :, :2, :1, None], groups=2)
    ),
    lambda x, y: F.conv1d(x[:, :, 0], y[:, :, 0, :3], padding=1),
    lambda x, y: F.conv3d(x[:, None], y[:, None, :2, :3, :2], stride=2, padding=1),
    lambda x, y: F.conv_transpose2d(x, y[0, :, :, None, :3].view(4, 3, 2, 3), None, 2, 1, 1, groups=2),
    lambda x, y: F.max_pool2d(y, 3, 2, 1, ceil_mode=True),
    lambda x, y: F.max_pool1d(y[0], 2) + F.avg_pool1d(x[0], 2) + F.adaptive_avg_pool1d(x[0], 2),
    *(lambda x, y, n=counts: F.avg_pool2d(x, 3, 2, 1, True, n) for counts in (False, True)),
    lambda x, y: F.adaptive_avg_pool2d(x, (4, 3)) + F.adaptive_avg_pool2d(y, 1) + F.adaptive_max_pool2d(y, 1),
    *(lambda x, y, m=mode: F.interpolate(x, scale_factor=1.7, mode=m) for mode in ("nearest", "bilinear", "bicubic")),
    lambda x, y: F.interpolate(x, (4, 9), mode="bilinear", align_corners=True),
    lambda x, y: F.interpolate(x, (3, 3), mode="bicubic", antialias=True),
]
NORMALIZATIONS_AND_LOSSES = [
    lambda x, y: F.layer_norm(x, (6, 5), y[0, 0], y[0, 1]) + F.rms_norm(x, (5,), y[0, 0, 0], 1e-5),
    lambda x, y: F.group_norm(x, 2, y[0, :, 0, 0], y[1, :, 0, 0]) + F.instance_norm(y),
    lambda x, y: F.batch_norm(x, None, None, y[0, :, 0, 0], training=True),
    lambda x, y: F.cross_entropy(x[:, :, 0, 0], LABELS) + F.cross_entropy(x, y.softmax(1), label_smoothing=0.1),
    lambda x, y: F.cross_entropy(x, ids(y[:, 0], 4), torch.arange(1.0, 5), ignore_index=2, label_smoothing=0.2),
    lambda x, y: (
        F.cross_entropy(x, ids(y[:, 0], 4), reduction="none")
        + F.nll_loss(x.contiguous(), ids(y[:, 0], 4), ignore_index=1)
    ),
    lambda x, y: F.binary_cross_entropy_with_logits(x, y.sigmoid(), pos_weight=torch.arange(5.0), reduction="none"),
    lambda x, y: F.binary_cross_entropy(x.sigmoid(), y.sigmoid(), reduction="sum"),
    lambda x, y: F.mse_loss(x, y) + F.l1_loss(x, y) + F.smooth_l1_loss(x, y) + F.huber_loss(x, y, delta=0.5),
    lambda x, y: F.kl_div(x.log_softmax(1), y.softmax(1), reduction="batchmean"),
]
FAMILIES = {
    "elementwise": ELEMENTWISE,
    "movement": MOVEMENT,
    "indexing": INDEXING,
    "reductions": REDUCTIONS,
    "products": PRODUCTS,
    "windows": WINDOWS,
    "normalizations and losses": NORMALIZATIONS_AND_LOSSES,
}


class Cases(nn.Module):
    """After a step of SGD, each case's probe has moved by its value, and its operands by their gradients."""

    def __init__(self, cases, stored_as):
        super().__init__()
        self.cases, self.back = cases, torch.tensor(stored_as).argsort().tolist()
        x, y = normal(2, 4, 6, 5), normal(2, 4, 6, 5, seed=1)
        x.view(-1)[:60:12] = torch.tensor([0.0, 1, -3, 3, 6])
        self.x, self.y = (
            nn.ParameterList(each.permute(stored_as).contiguous().clone() for _ in cases) for each in (x, y)
        )
        self.probes = nn.ParameterList(normal(*case(x, y).shape, seed=2) for case in cases)

    def forward(self, zero):
        parts = zip(self.cases, self.x, self.y, self.probes, strict=True)
        return zero.sum() + sum(
            (case(x.permute(self.back), y.permute(self.back)) * probe).sum() for case, x, y, probe in parts
        )


def expect_as_in_pytorch(cases, stored_as, device):
    ours, theirs = twins(lambda: Cases(cases, stored_as))
    loop(theirs, [[torch.zeros(1)]], Cases.__call__, torch.optim.SGD(theirs.parameters(), 1))
    fulltilt.fit(ours, torch.zeros(1), optimizer=torch.optim.SGD(ours.parameters(), 1), device=device, **QUIET)
    wrong = [
        name
        for name, value in theirs.state_dict().items()
        if not torch.allclose(ours.state_dict()[name], value, 1e-4, 1e-4)
    ]
    assert not wrong, [(name, cases[int(name.split(".")[1])].__code__.co_firstlineno) for name in wrong]


@pytest.mark.parametrize("family", FAMILIES)
def test_values_and_gradients(family, device):
    """One device gets its operands channels-last."""
    expect_as_in_pytorch(FAMILIES[family], (0, 2, 3, 1) if device == "cpu" else (0, 1, 2, 3), device)


def random_rearrangement(seed):
    def rearrange(x, _):
        rng = random.Random(seed)
        for _ in range(4):
            factors = [1, 1, 2, 2, 2, 2, 3, 5]
            rng.shuffle(factors)
            cuts = [0, *sorted(rng.sample(range(1, 8), rng.randint(1, 4))), 8]
            x = x.reshape([torch.Size(factors[start:end]).numel() for start, end in itertools.pairwise(cuts)])
            x = x.permute(rng.sample(range(x.ndim), x.ndim))
        return x

    return rearrange


def test_any_chain_of_reshapes_and_permutations():
    expect_as_in_pytorch([random_rearrangement(seed) for seed in range(30)], (3, 1, 0, 2), "reference")


def test_random_numbers_have_their_distributions():
    class Draws(nn.Module):
        def forward(self, x):
            dropped = F.dropout(x, 0.25), F.dropout1d(x[..., None], 0.25)[..., 0]
            return *dropped, torch.rand_like(x), torch.randn_like(x), x.bernoulli(0.2), torch.randint(2, 5, x.shape)

    drawn = fulltilt.predict(Draws(), torch.ones(100, 200), 50, verbose=0)
    moments = [(1, 1 / 3), (1, 1 / 3), (0.5, 1 / 12), (0, 1), (0.2, 0.16), (3, 2 / 3)]
    assert_close(
        [(float(each.mean()), float(each.var())) for each in drawn],
        [(float(a), float(b)) for a, b in moments],
        atol=0.03,
        rtol=0,
    )
    assert all((each[:50] != each[50:]).any() for each in drawn)
