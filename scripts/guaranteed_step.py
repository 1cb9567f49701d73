"""Compare the sizes of the guaranteed step and the trust-region step as γ → 1.

Both start from the same policy on one random MDP, with exact advantages. The theorem's C grows as
1 / (1 − γ)², so its step tends to 0. The trust-region step keeps its KL and its improvement.
"""

import argparse

import numpy as np

import npgrad
from npgrad import exact
from npgrad.base.text_tables import format_table
from npgrad.plots.style import create_axes, get_line_style, save_figure

KL_LIMIT, DAMPING = 0.01, 1e-4
COLUMN_PREFIXES = ("guaranteed", "trust region")
LEGEND_LABELS = ("the step that the bound guarantees", f"TRPO's step, δ = {KL_LIMIT}")


def measure_steps(gamma):
    """Return C, both steps' mean KL, and the fraction of the optimality gap that each closes."""
    mdp = exact.random_mdp(np.random.default_rng(0), gamma=gamma)
    policy = mdp.make_policy()
    theta = np.zeros(policy.size)
    batch, initial_return = mdp.batch(policy, theta), mdp.policy_return(policy, theta)
    steps = (
        exact.guaranteed_step(mdp, policy, theta, damping=DAMPING),
        npgrad.trpo_step(policy, theta, batch, kl_limit=KL_LIMIT, damping=DAMPING),
    )
    gap = mdp.optimal_return() - initial_return
    fractions = [
        (mdp.policy_return(policy, new_theta) - initial_return) / gap for new_theta, _ in steps
    ]
    kls = [report.kl for _, report in steps]
    return exact.penalty_coefficient(mdp, policy, theta), *kls, *fractions


def main(quick, output_path):
    horizons = np.array([2, 10, 100, 1000] if quick else [2, 5, 10, 20, 50, 100, 200, 500, 1000])
    rows = np.array([(gamma, *measure_steps(gamma)) for gamma in 1 - 1 / horizons])
    header = [f"{step}: {metric}" for metric in ("KL", "gap closed") for step in COLUMN_PREFIXES]
    print(format_table(["γ", "C", *header], rows))

    if output_path:
        axes = create_axes(1, 2)
        labels = ("mean KL of one step", "fraction of the optimality gap closed")
        for ax, label, pair in zip(axes, labels, (rows.T[2:4], rows.T[4:]), strict=True):
            for index, name in enumerate(LEGEND_LABELS):
                ax.loglog(horizons, pair[index], marker="o", label=name, **get_line_style(index))
            ax.set(xlabel="horizon 1 / (1 − γ)", ylabel=label)
        axes[0].legend()
        save_figure(axes, output_path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="run a reduced size, in a second")
    parser.add_argument(
        "--out", dest="output_path", metavar="FILE", help="save the figure to this file"
    )
    main(**vars(parser.parse_args()))
