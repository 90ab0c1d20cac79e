"""The notebooks for Kaggle and Colab run, but for the cell that installs the wheel."""

import os
import re
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest
from command import ROOT

import fulltilt


@pytest.mark.parametrize("name", ["tpu", "gpu"])
def test_the_notebook_trains_in_fulltilt_and_shows_its_history(name, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(fulltilt.__file__).parents[1]))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    notebook = nbformat.read(ROOT / f"examples/python/{name}.ipynb", 4)
    if name == "tpu":
        # JAX's eight CPU devices pass for the TPU's.
        monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "8")
        stand_in = nbformat.v4.new_code_cell("import jax; jax.default_backend = lambda: 'tpu'")
        notebook.cells.insert(4, stand_in)
    nbclient.NotebookClient(notebook, timeout=600, skip_cells_with_tag="install").execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    text = "".join(output.get("text", "") for output in outputs)
    assert re.search("^device +" + ("jax.*8 devices" if name == "tpu" else "cpu"), text, re.MULTILINE)
    assert "runs in Keras" not in text
    assert float(re.search(r"^accuracy: (\S+)", text, re.MULTILINE)[1]) > 0.9
    assert any("<svg" in output.get("data", {}).get("text/html", "") for output in outputs)
