"""`fulltilt.ops` computes what `keras.ops` does."""

import ast
import inspect
from pathlib import Path

import keras
import numpy as np
from twins import classifier, expect_close, labelled, normal

import fulltilt
from fulltilt import ops

X, Z = normal(3, 4, 5), normal(3, 4, 5, seed=1)
POSITIVE = np.abs(X) + 0.1
INTS = np.random.default_rng(0).integers(-4, 5, (3, 4, 5)).astype("int32")
DIVISORS = np.where(INTS[::-1] == 0, 3, INTS[::-1])
PROBABILITIES = POSITIVE / POSITIVE.sum(-1, keepdims=True)
IMAGES = normal(2, 6, 5, 4)


def each(names, *arguments):
    return [(name, *arguments) for name in names.split()]


CASES = [
    *each("abs absolute negative sign square floor ceil exp expm1 sin cos sinh cosh tanh erf", X),
    *each("relu relu6 leaky_relu elu selu gelu silu swish sigmoid log_sigmoid softplus softsign", X),
    *each("hard_sigmoid hard_silu hard_swish mish softmax log_softmax stop_gradient ravel copy", X),
    *each("sqrt rsqrt reciprocal log log1p log2 log10", POSITIVE),
    *((name, np.array([0, np.nan, -np.inf], "float32")) for name in ("isnan", "isinf", "isfinite")),
    *each("abs negative sign square logical_not zeros_like ones_like transpose flip array", INTS),
    *each("add subtract multiply maximum minimum less greater", X, Z[0, :, :1]),
    *each("divide true_divide floor_divide mod equal not_equal less_equal greater_equal", INTS, DIVISORS),
    *((name, INTS > 0, X > 0) for name in ("logical_and", "logical_or", "logical_xor")),
    *each("sum mean max amax min amin var std logsumexp", X),
    *each("sum mean max amax min amin var std logsumexp", X, (0, -1), True),
    *((name, X, *rest) for name in ("argmax", "argmin") for rest in ((), (1, True))),
    *((name, INTS > -4, 2) for name in ("any", "all", "sum", "mean")),
    ("tan", X / 4),
    ("round", np.arange(-3, 3, 0.25, "float32")),
    ("round", X, 1),
    ("gelu", X, False),
    ("elu", X, 0.5),
    ("add", INTS, 0.5),
    ("add", X > 0, Z > 0),
    ("multiply", X > 0, 3),
    ("subtract", 1, INTS),
    ("divide_no_nan", X, INTS.astype("float32")),
    ("mod", X, POSITIVE),
    ("floor_divide", X, 0.3),
    ("power", POSITIVE, Z),
    ("power", X, 3),
    ("power", INTS, 2),
    ("clip", X, -0.5, 0.7),
    ("clip", INTS, 0, 1.5),
    ("where", X > 0, INTS, 0.5),
    ("cast", X * 3, "int32"),
    ("cast", INTS, "bool"),
    ("prod", X, -1),
    ("prod", INTS, (0, 1), True),
    ("cumsum", X, -1),
    ("cumsum", INTS),
    ("norm", X, None, -1),
    ("norm", X, 1, 1, True),
    ("norm", X[0]),
    ("norm", X, 3, 0),
    ("normalize", X),
    ("normalize", X, 1, 1),
    ("matmul", X, Z[0].T),
    ("matmul", X[:, None], Z[:2].swapaxes(1, 2)),
    ("matmul", X[0, :, 0], Z),
    ("matmul", X, Z[0, 0]),
    ("dot", X, Z.swapaxes(1, 2)),
    ("outer", X[0], Z[0, 0]),
    ("einsum", "bij,bkj->bik", X, Z),
    ("einsum", "...j,...j", X, Z[:1]),
    ("einsum", "ij,kj,kl->l", X[0], Z[0], X[1]),
    ("einsum", "cba", X),
    ("softmax", X, 1),
    ("binary_crossentropy", PROBABILITIES[::-1], PROBABILITIES),
    ("binary_crossentropy", PROBABILITIES, X, True),
    ("categorical_crossentropy", PROBABILITIES, X, True),
    ("sparse_categorical_crossentropy", abs(INTS[..., 0]), PROBABILITIES),
    ("conv", IMAGES, normal(3, 2, 2, 6), 2, "same"),
    ("max_pool", IMAGES, 2, 2),
    ("average_pool", IMAGES, 3, (2, 1), "same"),
    ("convert_to_tensor", [[1, 2], [3, 4]], "float32"),
    ("zeros", (2, 3)),
    ("ones", 3, "int32"),
    ("full", (2,), 1.5),
    ("full_like", INTS, 7),
    ("arange", 5),
    ("arange", 1, 2, 0.25),
    ("eye", 3, 4, 1),
    ("tril", X, -1),
    ("triu", X),
    ("one_hot", abs(INTS), 4),
    ("one_hot", abs(INTS), 5, 1),
    ("reshape", X, (-1, 6)),
    ("expand_dims", X, (0, -1)),
    ("squeeze", X[:1, :, :1]),
    ("squeeze", X[:1, :1], 1),
    ("broadcast_to", X[0], (2, 4, 5)),
    ("transpose", X, (1, -1, 0)),
    ("swapaxes", X, 0, -1),
    ("moveaxis", X, 0, -1),
    ("flip", X, 1),
    ("roll", X, -7, 2),
    ("roll", X, 3),
    ("concatenate", [X, INTS], -1),
    ("stack", [X, Z], 1),
    ("split", X, 2, 1),
    ("split", X, [1, 4], -1),
    ("tile", X[0], (2, 1, 3)),
    ("tile", X, (2,)),
    ("repeat", X, 2, 1),
    ("repeat", X, 2),
    *(("pad", X, ((0, 1), (2, 0), (1, 3)), mode) for mode in ("constant", "reflect", "symmetric")),
    ("take", X, INTS[0], 2),
    ("take", X, INTS[0]),
    ("take_along_axis", X, INTS[..., :2], -1),
    *(
        ("get_item", X, key)
        for key in (-1, np.s_[..., None, 1::2], np.s_[:0:-1, 2, -100:-1], np.s_[:, ::-3], np.s_[:, abs(INTS[0, 0]) % 4])
    ),
    ("shape", X),
    ("ndim", X),
    ("size", X),
]


def traced_values(compute, device):
    """The values of the tensors that `compute` gives. A step can report only means, so it reports each element's."""
    tensors = []

    def step(step, batch):
        tensors[:] = compute()
        for number, tensor in enumerate(tensors):
            flat = ops.ravel(tensor)
            step.log(str(number), ops.sum(flat * probe(len(flat))))
        return {"loss": 0.0}

    logs = fulltilt.evaluate(classifier(), *labelled(1), verbose=0, test_step=step, return_dict=True, device=device)
    return [(tensor.shape, tensor.dtype, logs[str(number)]) for number, tensor in enumerate(tensors)]


def probe(count):
    return normal(count, seed=5)


def results_of(name, *arguments):
    result = getattr(ops, name)(*arguments)
    return [ops.convert_to_tensor(part) for part in (result if isinstance(result, list) else [result])]


def test_every_operation(device):
    # Outside a trace, they are Keras's own.
    expected = [(case[0], np.asarray(part)) for case in CASES for part in results_of(*case)]
    computed = traced_values(lambda: [part for case in CASES for part in results_of(*case)], device)
    for (name, array), (shape, dtype, projection) in zip(expected, computed, strict=True):
        assert (name, shape, dtype) == (name, array.shape, array.dtype.name.replace("64", "32"))
        weighted = array.ravel() * probe(array.size)
        expect_close(
            projection / max(np.abs(weighted).sum(), 1), weighted.sum() / max(np.abs(weighted).sum(), 1), name, 1e-6
        )


def test_the_table_and_the_stubs_have_them_all_with_kerass_parameters():
    stubs = [
        node
        for node in ast.parse(Path(ops.__file__).with_suffix(".pyi").read_text()).body
        if isinstance(node, ast.FunctionDef)
    ]
    assert {stub.name for stub in stubs} == {case[0] for case in CASES} == set(ops.__all__)
    for stub in stubs:
        own = [argument.arg for argument in stub.args.args]
        theirs = inspect.signature(
            getattr(keras.ops, stub.name, None) or getattr(keras.activations, stub.name)
        ).parameters
        assert own == [name for name in theirs if name != "sparse"][: len(own)], stub.name
        assert f"({', '.join(own)}" in getattr(ops, stub.name).__doc__


def test_operators_and_second_derivatives():
    def formula(x):
        return (1 - X * x / 2) ** 2 @ Z[0].T + abs(-x[..., :4]) // 1 % 2 + ((x > 0) & ~(x >= 1) | (x == 0))[..., 1:]

    def compute():
        x = ops.convert_to_tensor(Z)
        slope = fulltilt.grad(ops.sum(ops.sin(x)), x)
        return [formula(x), slope, *fulltilt.grad(ops.sum(slope), [x])]

    for (_, _, projection), array in zip(
        traced_values(compute, "cpu"), (formula(Z), np.cos(Z), -np.sin(Z)), strict=True
    ):
        expect_close(projection, array.ravel() @ probe(array.size), bound=1e-4)


def test_no_arguments_do_worse_than_an_error():
    rng = np.random.default_rng(0)
    junk = [
        None,
        0,
        -1,
        3,
        2**31,
        -(2**63),
        2**70,
        0.5,
        np.nan,
        True,
        "",
        "same",
        "a,b->",
        [],
        [0, 0],
        [-1, 2],
        [[1], 2],
        ...,
    ]
    junk += [slice(2**62, None, -(2**63)), np.float32, np.zeros(0), np.zeros(()), X, INTS, X > 0, [X, INTS], {}]
    outcomes = set()

    def compute():
        for _ in range(20_000):
            name, *arguments = CASES[rng.integers(len(CASES))]
            arguments.append(None) if rng.random() < 0.3 else None
            arguments[rng.integers(len(arguments))] = junk[rng.integers(len(junk))]
            try:
                getattr(ops, name)(*arguments)
                outcomes.add("result")
            except (fulltilt.Error, TypeError):
                outcomes.add("error")
        return []

    traced_values(compute, "reference")
    assert outcomes == {"result", "error"}
