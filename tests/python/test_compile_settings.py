"""Losses, metrics and schedules give Keras's metrics, and survive a file."""

import keras
import numpy as np
import pytest
from command import DEVICES, run
from keras import layers, losses, metrics
from keras.optimizers import schedules
from twins import classifier, expect_same_fit, expect_same_results, expect_same_variables, labelled, normal, twins

import fulltilt

COUNT = 50
RNG = np.random.default_rng(0)
CLASSES = RNG.integers(0, 4, COUNT)
TARGETS = {
    "real": normal(COUNT, 4),
    "positive": np.abs(normal(COUNT, 4)) + 0.5,
    "binary": RNG.integers(0, 2, (COUNT, 4)).astype("float32"),
    "signs": RNG.choice([-1.0, 1.0], (COUNT, 4)).astype("float32"),
    "classes": CLASSES,
    "some_classes": np.where(RNG.random(COUNT) < 0.3, -1, CLASSES),
    "one_hot": np.eye(4, dtype="float32")[CLASSES],
}


def loss_table():
    """An output's activation, its targets and its loss."""
    return [
        (None, "real", "mae"),
        (None, "real", losses.MeanSquaredError(reduction="mean_with_sample_weight")),
        (None, "real", losses.Huber(0.7, reduction="sum")),
        (None, "real", losses.LogCosh()),
        (None, "real", losses.cosine_similarity),
        (None, "positive", "mape"),
        ("softplus", "positive", "msle"),
        ("softplus", "positive", "poisson"),
        (None, "binary", "hinge"),
        (None, "signs", losses.SquaredHinge()),
        (None, "one_hot", "categorical_hinge"),
        ("softmax", "one_hot", losses.KLDivergence()),
        ("softmax", "one_hot", losses.CategoricalFocalCrossentropy()),
        (None, "one_hot", losses.CategoricalFocalCrossentropy(0.5, 1.5, from_logits=True, label_smoothing=0.1)),
        ("sigmoid", "binary", "binary_focal_crossentropy"),
        (None, "binary", losses.BinaryFocalCrossentropy(True, 0.3, 3.0, from_logits=True, label_smoothing=0.1)),
        (None, "classes", losses.SparseCategoricalCrossentropy(from_logits=True, label_smoothing=0.2)),
        ("softmax", "some_classes", losses.SparseCategoricalCrossentropy(ignore_class=-1)),
    ]


def metric_table():
    return [
        (
            "sigmoid",
            "binary",
            "bce",
            lambda: [
                "AUC",
                metrics.AUC(50, "PR", name="pr"),
                "Precision",
                metrics.Recall(0.4, class_id=1, name="recall"),
                metrics.TruePositives(name="tp"),
                metrics.FalsePositives(0.6, name="fp"),
                metrics.TrueNegatives(name="tn"),
                metrics.FalseNegatives(name="fn"),
                metrics.F1Score("micro", 0.5),
                metrics.BinaryAccuracy(threshold=0.6),
            ],
        ),
        (None, "binary", "mse", lambda: [metrics.AUC(from_logits=True, name="auc"), metrics.Hinge(), "squared_hinge"]),
        (
            "softmax",
            "one_hot",
            "categorical_crossentropy",
            lambda: [
                "acc",
                metrics.F1Score("macro"),
                metrics.F1Score("weighted", name="f1"),
                metrics.TopKCategoricalAccuracy(2),
                metrics.KLDivergence(),
                metrics.OneHotMeanIoU(4, name="iou"),
                metrics.CategoricalCrossentropy(),
            ],
        ),
        (
            "softmax",
            "classes",
            "sparse_categorical_crossentropy",
            lambda: [
                "accuracy",
                metrics.SparseTopKCategoricalAccuracy(3),
                metrics.MeanIoU(4, "iou", ignore_class=0, sparse_y_pred=False),
            ],
        ),
        (
            None,
            "real",
            "mse",
            lambda: [
                "mae",
                metrics.RootMeanSquaredError(),
                metrics.R2Score(),
                "cosine_similarity",
                metrics.LogCoshError(),
                metrics.mean_squared_error,
                metrics.MeanMetricWrapper(losses.mean_absolute_error, "wrapped"),
            ],
        ),
    ]


def heads(table):
    x = keras.Input((6,))
    hidden = layers.Dense(8, "tanh")(x)
    return keras.Model(x, [layers.Dense(4, row[0], name=f"head{i}")(hidden) for i, row in enumerate(table)])


def with_every_loss():
    table = loss_table()
    model = heads(table)
    model.compile(
        keras.optimizers.SGD(0.01),
        [row[2] for row in table],
        [0.01 if row[2] == "mape" else 0.9**i for i, row in enumerate(table)],
    )
    return model


def with_every_metric():
    table = metric_table()
    model = heads(table)
    plain, weighted = ({f"head{i}": row[3]() for i, row in enumerate(table)} for _ in range(2))
    model.compile(keras.optimizers.SGD(0.1), [row[2] for row in table], metrics=plain, weighted_metrics=weighted)
    return model


@pytest.mark.filterwarnings("ignore:You are passing weight as")
@pytest.mark.parametrize(("build", "table"), [(with_every_loss, loss_table), (with_every_metric, metric_table)])
def test_losses_and_metrics(build, table):
    x, y = normal(COUNT, 6), [TARGETS[row[1]] for row in table()]
    # Whole numbers, because Keras's IoU rounds its weights.
    weights = RNG.integers(0, 4, COUNT).astype("float32")
    theirs, saved = twins(build)
    saved.save("model.keras")
    expected = theirs.fit(x, y, 20, 2, 0, sample_weight=weights, shuffle=False).history
    for device in DEVICES:
        ours = twins(build)[0]
        history = fulltilt.fit(ours, x, y, 20, 2, 0, sample_weight=weights, shuffle=False, device=device)
        expect_same_results(history.history, expected)
        expect_same_variables(ours, theirs)

    np.savez("data.npz", x=x, sample_weight=weights, **{f"y_{i}": part for i, part in enumerate(y)})
    run("train model.keras --data data.npz --batch-size 20 --epochs 2 --no-shuffle --out run")
    options = {"sample_weight": weights, "verbose": 0, "return_dict": True}
    expect_same_results(
        keras.saving.load_model("run/model.keras").evaluate(x, y, **options), fulltilt.evaluate(ours, x, y, **options)
    )


@pytest.mark.parametrize(("ignored", "reduction"), [(0, "sum_over_batch_size"), (3, "sum_over_batch_size"), (3, "sum")])
def test_an_ignored_class_beside_padding(ignored, reduction):
    def build():
        model = keras.Sequential(
            [keras.Input((4,)), layers.Embedding(4, 3, mask_zero=True), layers.Dense(4, "softmax")]
        )
        loss = losses.SparseCategoricalCrossentropy(ignore_class=ignored, reduction=reduction)
        # On JAX, Keras loses the mask on the way to its metrics.
        model.compile("sgd", loss, metrics=[] if keras.backend.backend() == "jax" else ["accuracy"])
        return model

    ids = CLASSES[:48].reshape(12, 4)
    expect_same_fit(build, ids, ids * ids[::-1] % 4, batch_size=6)


def test_a_loss_of_the_whole_batch():
    def build():
        model = heads([("sigmoid",)])
        model.compile("sgd", "dice")
        return model

    expect_same_fit(build, normal(COUNT, 6), TARGETS["binary"])


SCHEDULES = [
    schedules.CosineDecay(0.01, 9, 0.1, warmup_target=0.2, warmup_steps=4),
    schedules.ExponentialDecay(0.2, 4, 0.5, staircase=True),
    schedules.PolynomialDecay(0.2, 9, 0.02, power=2),
    schedules.PolynomialDecay(0.2, 4, 0.05, power=0.5, cycle=True),
    schedules.InverseTimeDecay(0.2, 3, 0.7),
    schedules.InverseTimeDecay(0.2, 3, 0.7, staircase=True),
    schedules.PiecewiseConstantDecay([3, 9], [0.05, 0.2, 0.1]),
    schedules.CosineDecayRestarts(0.2, 3, m_mul=0.7, alpha=0.1),
    schedules.CosineDecayRestarts(0.2, 5, t_mul=1.0),
]


@pytest.mark.parametrize("schedule", SCHEDULES, ids=lambda schedule: type(schedule).__name__)
def test_schedules(schedule, device):
    # With a loss whose gradient is 1, each step takes its learning rate off the bias.
    model = keras.Sequential([keras.Input((1,)), layers.Dense(1)])
    model.compile(keras.optimizers.SGD(schedule), "mae")
    model.save("model.keras")
    x, y = np.zeros((16, 1)), np.full((16, 1), -4.0)
    expected = [float(schedule(step)) for step in range(15)]
    history = fulltilt.fit(model, x, y, 1, verbose=0, device=device)
    np.testing.assert_allclose(-np.diff(history.run.step_losses), expected, atol=1e-6)

    np.savez("data.npz", x=x, y=y)
    run("train model.keras --data data.npz --out run")
    written = keras.saving.load_model("run/model.keras").optimizer._learning_rate
    np.testing.assert_allclose([float(written(step)) for step in range(15)], expected, atol=1e-6)


def test_weights_that_are_excluded_from_decay():
    def optimizer():
        adamw = keras.optimizers.AdamW(0.01, weight_decay=2.0)
        adamw.exclude_from_weight_decay(var_names=["bias"])
        return adamw

    expect_same_fit(lambda: classifier(optimizer), *labelled(), epochs=3)


def test_a_loss_keeps_an_option_that_its_configuration_leaves_out(monkeypatch):
    """As Huber's does up to Keras 3.13."""
    monkeypatch.setattr(keras.losses.Huber, "get_config", keras.losses.Loss.get_config)
    expect_same_fit(lambda: classifier(loss=keras.losses.Huber(0.1), metrics=None), normal(40, 6), normal(40, 3))
