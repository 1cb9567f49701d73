"""Compare the true return, the surrogate and the lower bound along one step.

All three are exact, on the short corridor, along NPG's step. They are tangent at the old policy.
The surrogate keeps increasing beyond the return's maximum. The bound has its maximum much earlier,
even at γ = 0.7.
"""

import argparse

import numpy as np

import npgrad
from npgrad import exact
from npgrad.base.text_tables import format_table
from npgrad.plots.style import create_axes, get_line_style, save_figure

GAMMA, KL_LIMIT = 0.7, 0.5
CURVE_LABELS = ("true return J", "surrogate L", "lower bound L − C · max KL")


def main(quick, output_path):
    mdp = exact.short_corridor(GAMMA)
    policy = mdp.make_policy(one_logit=True)
    theta = np.log([0.2 / 0.8])  # P(right) = 0.2
    batch, initial_return = mdp.batch(policy, theta), mdp.policy_return(policy, theta)
    step = npgrad.npg_step(policy, theta, batch, kl_limit=KL_LIMIT, damping=0)[0] - theta

    def evaluate_curves(fraction):
        new_theta = theta + fraction * step
        surrogate = initial_return + npgrad.surrogate(policy, theta, new_theta, batch)
        return (
            mdp.policy_return(policy, new_theta),
            surrogate,
            exact.lower_bound(mdp, policy, theta, new_theta),
        )

    rows = [
        (fraction, *evaluate_curves(fraction))
        for fraction in (0.0, 0.01, 0.02, 0.05, 0.2, 1.0, 2.0)
    ]
    print(f"γ = {GAMMA}, C = {exact.penalty_coefficient(mdp, policy, theta):.4g}")
    print(format_table(["multiple of the step", *CURVE_LABELS], rows))

    if output_path:
        axes = create_axes(1, 2)
        for ax, x_max, title in zip(axes, (2, 0.06), ("The whole step", "Its start"), strict=True):
            fractions = np.linspace(-x_max / 3, x_max, 41 if quick else 201)
            curves = np.transpose([evaluate_curves(fraction) for fraction in fractions])
            for index, (name, curve) in enumerate(zip(CURVE_LABELS, curves, strict=True)):
                ax.plot(fractions, curve, label=name, **get_line_style(index))
            low, high = curves[:2].min(), curves[:2].max()
            ax.set(title=title, xlabel=f"multiple of NPG's step at δ = {KL_LIMIT}", ylabel="return")
            ax.set_ylim(low - 0.2 * (high - low), high + 0.05 * (high - low))
        axes[0].figure.suptitle(f"The short corridor, with γ = {GAMMA}")
        axes[1].legend()
        save_figure(axes, output_path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="run a reduced size, in a second")
    parser.add_argument(
        "--out", dest="output_path", metavar="FILE", help="save the figure to this file"
    )
    main(**vars(parser.parse_args()))
