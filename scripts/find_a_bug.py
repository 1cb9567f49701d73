"""Write a custom layer, locate the bug in its derivative, and train with the corrected layer."""

import argparse
from dataclasses import replace

import numpy as np

import npgrad
from npgrad.check import check_layer, check_policy
from npgrad.nn.activations import sigmoid
from npgrad.plots.check import plot_check
from npgrad.plots.style import save_figure

ROW_LABELS = {
    "swish: backward": "backward rule for the input",
    "swish: tangent": "tangent rule for the input",
    "swish: block_backward: beta": "backward rule for β",
    "swish: block_tangent: beta": "tangent rule for β",
}


class Swish(npgrad.Layer):
    """y = x · s with s = sigmoid(βx), and one learned β for each column. It has a bug."""

    def __init__(self, width):
        self.width = width

    def shapes(self):
        return {"beta": (self.width,)}

    def init(self, rng):
        return {"beta": np.ones(self.width)}

    def forward(self, params, x):
        return x * sigmoid(params["beta"] * x)

    def keep(self, params, x, y):
        s = sigmoid(params["beta"] * x)
        return {"dy/dx": s + x * s * (1 - s), "dy/dβ": x * x * s * (1 - s)}

    def backward(self, params, kept, dy):
        return kept["dy/dx"] * dy

    tangent = backward  # a diagonal Jacobian is its own transpose

    def block_backward(self, params, kept, dy):
        return {"beta": (kept["dy/dβ"] * dy,)}

    def block_tangent(self, params, kept, dparams):
        return kept["dy/dβ"] * dparams["beta"]


class FixedSwish(Swish):
    """Adds the chain rule's factor β. Since β is initially 1, a check there would miss the bug."""

    def keep(self, params, x, y):
        s = sigmoid(params["beta"] * x)
        return super().keep(params, x, y) | {"dy/dx": s + params["beta"] * x * s * (1 - s)}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="train for only a few updates")
parser.add_argument("--out", metavar="FILE", help="save a plot of the error against the step size")
args = parser.parse_args()

report = check_layer(Swish(4))
print(f"As first written:\n{report}\n")
if args.out:
    rows = tuple(replace(row, name=ROW_LABELS.get(row.name, row.name)) for row in report.rows)
    save_figure(plot_check(replace(report, rows=rows)), args.out)

print(f"Fixed:\n{check_layer(FixedSwish(4))}\n")

layers = [npgrad.Dense(4, 16), FixedSwish(16), npgrad.Dense(16, 2, gain=0.01)]
policy = npgrad.Policy(layers, npgrad.Categorical(2))
report = check_policy(policy)
assert report, report
print(f"In a policy, all {len(report.rows)} checks pass, the Fisher matrix's among them.")

steps = 5_000 if args.quick else 300_000
run = npgrad.train("CartPole-v1", policy=policy, steps=steps, target_return=475)
print(
    f"TRPO with it reaches a training return of {run.recent_return:.0f} after {run.steps:,} steps."
)
