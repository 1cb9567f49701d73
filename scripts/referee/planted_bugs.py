"""Inject known bugs into torch_trpo.py, one at a time, and report the stage that detects each."""

import argparse
from collections import Counter
from pathlib import Path
from types import ModuleType

import torch
import torch_trpo
from stages import find_first_failure

# (description, stage, original text, replacement). docs/your-implementation.md lists the sources.
BUGS = [
    (
        "The end of an episode is read one step off",
        "GAE",
        "    ended = terminated",
        "    terminated, truncated = terminated.roll(-1, 0), truncated.roll(-1, 0)\n"
        "    ended = terminated",
    ),
    ("A time limit counts as a termination", "GAE", "~terminated[t]", "~ended[t]"),
    ("The sum runs on past a time limit", "GAE", "~ended[t]", "~terminated[t]"),
    ("Advantages are standardized, but the raw ones used", "g", "* standardized", "* advantages"),
    (
        "log σ is left out of the update",
        "g",
        "self.log_std.exp()",
        "(self.log_std.detach() + 0 * self.log_std).exp()",
    ),
    (
        "The batch holds clipped actions",
        "g",
        "    ratios =",
        "    actions = actions.clamp(-1, 1)\n    ratios =",
    ),
    (
        "Advantages (N, 1) broadcast against ratios (N,)",
        "g",
        "* standardized",
        "* standardized[:, None]",
    ),
    (
        "A bracket is misplaced in the Gaussian KL",
        "Fv",
        "(old.scale**2 + (old.loc - new.loc) ** 2) /",
        "old.scale**2 + (old.loc - new.loc) ** 2 /",
    ),
    ("The KL is averaged over action dimensions", "Fv", ".sum(1).mean()", ".mean()"),
    ("The next direction uses the old residual", "CG", "r_new, r_new + ", "r_new, r + "),
    ("CG stops at an absolute residual", "CG", "1e-20 * (b @ b)", "1e-10"),
    (
        "The line search's result is not used",
        "step",
        "                return\n        vector_to_parameters(theta_old,",
        "                break\n        vector_to_parameters(theta_old + full_step,",
    ),
    ("The line search ignores the KL", "step", " and mean_kl(old, actor(obs)) <= kl_limit", ""),
    (
        "A failed search does not restore θ",
        "step",
        "        vector_to_parameters(theta_old, actor.parameters())\n",
        "",
    ),
    ("The KL is new ‖ old", "step", "def mean_kl(old, new)", "def mean_kl(new, old)"),
]


def build_mutant(original, replacement):
    """Return a copy of the module torch_trpo with `original` replaced by `replacement`."""
    source = Path(torch_trpo.__file__).read_text("utf-8")
    assert source.count(original) == 1, original
    module = ModuleType("mutant")
    exec(source.replace(original, replacement), module.__dict__)
    return module


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="seeds for the correct version")
    parser.add_argument("--bug-seeds", type=int, default=20, help="seeds for each bug")
    arguments = parser.parse_args()
    seeds, bug_seeds = range(arguments.seeds), range(arguments.bug_seeds)
    torch.set_num_threads(1)

    false_positives = {
        seed: failure for seed in seeds if (failure := find_first_failure(torch_trpo, seed))
    }
    pass_count = len(seeds) - len(false_positives)
    print(f"The correct version passes on {pass_count} of {len(seeds)} seeds.")
    for seed, (stage, detail) in false_positives.items():
        print(f"Seed {seed}, {stage}: {detail}")

    print("\n| Bug | Stage | Detected there | Elsewhere | Diagnosis |\n|---|---|---|---|---|")
    for bug, stage, original, replacement in BUGS:
        trpo = build_mutant(original, replacement)
        failures = [failure for seed in bug_seeds if (failure := find_first_failure(trpo, seed))]
        details = [detail for failed_stage, detail in failures if failed_stage == stage]
        verdicts = Counter(detail.split(":")[0] for detail in details if stage == "step")
        diagnoses = "; ".join(f"{name} ({count})" for name, count in verdicts.most_common())
        other_stage_count = len(failures) - len(details)
        print(f"| {bug} | {stage} | {len(details)} | {other_stage_count} | {diagnoses} |")


if __name__ == "__main__":
    main()
