"""Keeping a call of `fit` in a run folder, and resuming it. These modules import Keras."""
