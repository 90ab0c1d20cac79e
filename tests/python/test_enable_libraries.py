"""Libraries that call a model's methods themselves give the same results under `fulltilt.enable()`."""

import keras
import numpy as np
import pytest
from test_enable import enabled, ran_in_keras
from twins import classifier, expect_close, labelled

X, Y = labelled(128)
IN_ORDER = {"epochs": 3, "shuffle": False, "verbose": 0}

pytestmark = pytest.mark.filterwarnings("error::fulltilt.FallbackWarning")


def seeded_classifier(rate=0.01):
    keras.utils.set_random_seed(0)
    return classifier(lambda: keras.optimizers.Adam(rate))


def search(folder, **hooks):
    """Returns the tuner, and the History of each trial."""
    import keras_tuner

    histories = []

    class Trials(keras_tuner.HyperModel):
        def build(self, choices):
            return seeded_classifier(choices.Choice("rate", [1e-3, 0.1, 1e-2]))

        def fit(self, _, model, *given, **named):
            histories.append(model.fit(*given, **named))
            return histories[-1]

    tuner = type("Tuner", (keras_tuner.GridSearch,), hooks)(Trials(), "val_loss", directory=folder)
    tuner.search(X, Y, validation_split=0.25, **IN_ORDER)
    return tuner, histories


@pytest.fixture
def quick_trials(monkeypatch):
    """The tuner collects garbage before each trial, which would take most of the time."""
    monkeypatch.setattr("gc.collect", lambda: 0)


@pytest.mark.usefixtures("quick_trials")
def test_keras_tuner_picks_the_same_model():
    theirs, _ = search("theirs")
    with enabled():
        ours, histories = search("ours")
    assert [history.run.steps for history in histories] == [9, 9, 9]
    own, other = (tuner.oracle.get_best_trials(3) for tuner in (ours, theirs))
    assert [trial.hyperparameters.values for trial in own] == [trial.hyperparameters.values for trial in other]
    expect_close([trial.score for trial in own], [trial.score for trial in other])
    for weights in zip(*(tuner.get_best_models()[0].get_weights() for tuner in (ours, theirs)), strict=True):
        expect_close(*weights)


@pytest.mark.usefixtures("quick_trials")
def test_only_a_tuner_with_batch_hooks_of_its_own_is_called_at_each_step(monkeypatch):
    seen = []
    with enabled():
        search("own", on_batch_end=lambda _tuner, _trial, _model, batch, _logs: seen.append(batch))
        assert seen == [0, 1, 2] * 9
        relay = "keras_tuner.src.engine.tuner_utils.TunerCallback.on_batch_end"
        monkeypatch.setattr(relay, lambda _callback, batch, logs: seen.append(batch))
        search("stock")
    assert seen == [0, 1, 2] * 9


def scikeras_classifier():
    from scikeras.wrappers import KerasClassifier

    return KerasClassifier(lambda: seeded_classifier(), **IN_ORDER)


def wrapped_regressor():
    def build(X, y):
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input(X.shape[1:]), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        return model

    return keras.wrappers.SKLearnRegressor(build, fit_kwargs=IN_ORDER)


@pytest.mark.parametrize(
    ("make", "method"),
    [(scikeras_classifier, "predict_proba"), (wrapped_regressor, "predict")],
    ids=["scikeras", "keras"],
)
def test_an_estimator_for_scikit_learn_predicts_the_same(make, method):
    expected = getattr(make().fit(X, Y), method)(X)
    with enabled():
        ours = make().fit(X, Y)
        expect_close(getattr(ours, method)(X), expected)
    assert not ran_in_keras(ours.model_, "train")
    assert not ran_in_keras(ours.model_, "predict")


@pytest.mark.keras_hub
def test_a_keras_hub_task_preprocesses_once():
    from corpus import PROGRAMS

    def use():
        keras.utils.set_random_seed(0)
        job = PROGRAMS["hub_bert_with_preprocessor"].make()
        history = job.model.fit(job.x, job.y, batch_size=16, validation_data=(job.x, job.y), **IN_ORDER).history
        scores = job.model.evaluate(job.x, job.y, verbose=0)
        numbers = [*history["loss"], *history["val_loss"], *np.ravel(scores)]
        return job.model, numbers, job.model.predict(job.x, verbose=0)

    _, *expected = use()
    with enabled():
        model, *results = use()
    for own, other in zip(results, expected, strict=True):
        expect_close(own, other)
    assert not any(ran_in_keras(model, task) for task in ("train", "test", "predict"))
