"""The command in a pipe, under another encoding, and from a notebook."""

import os
import subprocess
import sys

import pytest
from jupyter_client.manager import run_kernel

import npgrad

NPGRAD_COMMAND = [sys.executable, "-m", "npgrad"]


def test_training_continues_when_the_output_pipe_is_closed(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*NPGRAD_COMMAND, "train", "CartPole-v1", "--steps", "3000", "--out", tmp_path]
    subprocess.run(command, stdout=writer, stderr=writer)
    os.close(writer)
    assert npgrad.load(tmp_path).status == "finished"


@pytest.mark.parametrize("command_line", ["train --help", "plot ."])
def test_inherited_encoding_and_backend_are_overridden(command_line, tmp_path):
    npgrad.train("CartPole-v1", steps=1, out=tmp_path)
    inherited = os.environ | {"PYTHONIOENCODING": "cp1252", "MPLBACKEND": "no_such_backend"}
    stdout = subprocess.check_output(
        [*NPGRAD_COMMAND, *command_line.split()], env=inherited, cwd=tmp_path
    )
    assert ("δ" if "help" in command_line else "curves.png") in stdout.decode()


@pytest.mark.slow
def test_each_figure_is_displayed_in_a_new_jupyter_kernel(monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    cells = [
        "import npgrad; npgrad.plot_inspection(npgrad.inspect_update('CartPole-v1', update=1));",
        "npgrad.plot(npgrad.train('CartPole-v1', steps=1), 'return');",
        "from matplotlib import pyplot; pyplot.plot([1, 2]);",
    ]
    with run_kernel() as kernel:
        for cell in cells:
            messages = []
            kernel.execute_interactive(cell, output_hook=messages.append, timeout=60)
            assert sum("image/png" in m["content"].get("data", {}) for m in messages) == 1, cell
