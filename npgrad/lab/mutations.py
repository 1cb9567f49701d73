"""Common errors, each as a mutation: a text replacement in the reference implementation.

A mutation's hint is shown only if the student's function agrees with the mutant on every test case.
So a hint does not depend on the student's coding style, and is never inferred from a single value.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from npgrad.lab import answers

_BOOTSTRAP_SOURCE = "np.where(terminated, 0, next_values)"
_RECURSION_SOURCE = "(0 if ended[t] else next_advantage)"
_LOOP_SOURCE = "reversed(range(len(rewards)))"
_ACCEPTANCE_SOURCE = "gain(trial) > 0 and kl(trial) <= delta"
_SUM_HINT = "it takes the sum over the rows, and should take the mean"
_REVERSED_KL_HINT = "it is KL(new ‖ old), with the two policies swapped"
_STD_HINT = "it reads z[:, 1] as σ, but that is log σ"

# For each exercise: each hint, and its (old, new) replacement in the reference source.
MUTATIONS: dict[str, dict[str, tuple[str, str]]] = {
    "dense_backward": {
        "grad_W is transposed": ("h.T @ grad_y", "grad_y.T @ h"),
        "grad_h uses W where it needs Wᵀ": ("@ W.T", "@ W"),
        "grad_b is the mean of the rows, and should be their sum": (".sum(", ".mean("),
        "grad_b is summed along the wrong axis": ("axis=0", "axis=1"),
    },
    "dense_tangent": {
        "the term dh W is missing": ("dh @ W + ", ""),
        "the term h dW is missing": (" + h @ dW", ""),
        "the term db is missing": ("@ dW + db", "@ dW"),
        "it includes dh dW, which is of second order": ("h @ dW", "(h + dh) @ dW"),
    },
    "score": {
        "the one-hot rows are sized by the actions taken; size them by z.shape[1]": (
            "z.shape[1]",
            "actions.max() + 1",
        ),
        "it subtracts log p, and should subtract p": ("np.exp(log_softmax(z))", "log_softmax(z)"),
        "it uses exp(z) as p, without normalizing": ("np.exp(log_softmax(z))", "np.exp(z)"),
        "every row gets a 1 for every action in the batch; index by row and action together": (
            "[actions]",
            "[actions].max(axis=0)",
        ),
    },
    "gae": {
        "V(sₜ₊₁) is kept after a termination, where it must count as 0": (
            _BOOTSTRAP_SOURCE,
            "next_values",
        ),
        "V(sₜ₊₁) is set to 0 at a truncation too; only `terminated` sets it to 0": (
            "where(terminated,",
            "where(ended,",
        ),
        "V(sₜ₊₁) is kept only where terminated, so the condition is inverted": (
            "where(terminated,",
            "where(~terminated,",
        ),
        "V(sₜ₊₁) is read from the next row of `values`; use `next_values`": (
            "0, next_values)",
            "0, np.append(values[1:], 0))",
        ),
        "the TD error lacks the γ before V(sₜ₊₁)": ("gamma * np.where", "np.where"),
        "the TD error does not subtract V(sₜ)": (") - values", ")"),
        "the TD error adds V(sₜ), and should subtract it": (") - values", ") + values"),
        "γ multiplies V(sₜ) too": (
            f"{_BOOTSTRAP_SOURCE} - values",
            f"({_BOOTSTRAP_SOURCE} - values)",
        ),
        "Âₜ₊₁ is weighted by λ_GAE alone, without γ": ("gamma * gae_lambda", "gae_lambda"),
        "Âₜ₊₁ is weighted by γ alone, without λ_GAE": ("gamma * gae_lambda", "gamma"),
        "Âₜ₊₁ has no weight, and needs γ λ_GAE": ("gamma * gae_lambda * ", ""),
        "Âₜ₊₁ is subtracted, and should be added": ("errors[t] + ", "errors[t] - "),
        "the sum continues into the next episode; it must stop where `ended`": (
            _RECURSION_SOURCE,
            "next_advantage",
        ),
        "the sum continues past a truncation; it must stop where `ended`, not only `terminated`": (
            "if ended[t]",
            "if terminated[t]",
        ),
        "the sum continues only where `ended`, so the condition is inverted": (
            "if ended[t]",
            "if not ended[t]",
        ),
        "the sum is reset one row off, by ended[t + 1] or by a reset that comes after row t's Â": (
            "if ended[t]",
            "if np.append(ended, True)[t + 1]",
        ),
        "it adds the next TD error, eₜ₊₁, instead of Âₜ₊₁": (
            "else next_advantage",
            "else errors[t+1]",
        ),
        "the loop runs forwards in time, but Âₜ needs Âₜ₊₁ first": (
            _LOOP_SOURCE,
            "range(len(rewards))",
        ),
        "the loop stops before row 0": (_LOOP_SOURCE, "range(len(rewards) - 1, 0, -1)"),
        "the loop skips the last row": (_LOOP_SOURCE, "reversed(range(len(rewards) - 1))"),
        "each Âₜ is only its TD error, with nothing added from Âₜ₊₁": (_RECURSION_SOURCE, "0"),
        "the result is in reverse order": ("return advantages", "return advantages[::-1]"),
        "it returns Â + V, which is the critic's target": (
            "return advantages",
            "return advantages + values",
        ),
        "it standardizes Â, which `train` does later": (
            "return advantages",
            "return (advantages - advantages.mean()) / (advantages.std() + 1e-8)",
        ),
        "Â is stored in an array of booleans, as from np.zeros_like(ended)": (
            "np.zeros(len(rewards))",
            "np.zeros_like(ended)",
        ),
        "Â is stored in an array of integers, which truncates its values": (
            "np.zeros(len(rewards))",
            "np.zeros(len(rewards), int)",
        ),
    },
    "policy_gradient": {
        _SUM_HINT: (" / len(obs)", ""),
        "it divides by N twice": ("len(obs)", "len(obs) ** 2"),
        "the scores are not weighted by the advantages": ("advantages[:, None] * ", ""),
        "the advantages weight the columns; use advantages[:, None]": ("[:, None]", ""),
    },
    "surrogate_gain": {
        _SUM_HINT: ("np.mean", "np.sum"),
        "the ratio is inverted": ("np.exp(log_ratios)", "np.exp(-log_ratios)"),
        "it uses log w instead of w − 1": ("(np.exp(log_ratios) - 1)", "log_ratios"),
        "it uses w instead of w − 1": ("(np.exp(log_ratios) - 1)", "np.exp(log_ratios)"),
        "it uses the logits as log p": ("log_softmax(z_new) - log_softmax(z_old)", "z_new-z_old"),
        "[:, actions] takes every action for every row; use [np.arange(N), actions]": (
            "np.arange(len(actions))",
            ":",
        ),
    },
    "mean_kl": {
        _SUM_HINT: (".mean()", ".sum()"),
        _REVERSED_KL_HINT: ("log_old, log_new =", "log_new, log_old ="),
        "it takes the mean over the actions, and should take the sum": (".sum(axis=1)", ""),
        "it sums over the states and averages over the actions": ("axis=1", "axis=0"),
        "the terms are not weighted by p_old": ("np.exp(log_old) * ", ""),
    },
    "fisher_vector_product": {
        _SUM_HINT: (" / len(obs)", ""),
        "it adds the damping, but `trpo_step` does that": ("(obs))", "(obs)) + DAMPING * v"),
        "M lacks its term −ppᵀ": (" - (p * dz).sum(axis=1, keepdims=True)", ""),
        "M is omitted": ("M_dz / len", "dz / len"),
        "p · dz is summed over the whole batch, not row by row": ("axis=1, keepdims=True", ""),
        "p · dz has shape (N,) and needs (N, 1); use keepdims=True": (", keepdims=True", ""),
        "p · dz is not summed over the actions": (".sum(axis=1, keepdims=True)", ""),
    },
    "conjugate_gradient": {
        "u is the residual alone, which is steepest descent": (
            " + (r_new @ r_new) / (r @ r) * u",
            "",
        ),
        "u's factor is 1, as when r is overwritten before the old rᵀr is used": (
            "(r_new @ r_new) / (r @ r) * u",
            "u",
        ),
        "u's factor is inverted": ("(r_new @ r_new) / (r @ r)", "(r @ r) / (r_new @ r_new)"),
        "r is never replaced by r_new": ("r, u = r_new,", "r, u = r,"),
        "x moves along r, and should move along u": ("x + t * u", "x + t * r"),
        "t Hu is added to r, and should be subtracted": ("r - t * Hu", "r + t * Hu"),
        "it does not stop when the residual is 0": ("r @ r <= 1e-20", "False"),
        "it tests the residual only after an iteration, too late for g = 0": (
            "r @ r <= 1e-20",
            "_ and r @ r <= 1e-20",
        ),
        "it runs one iteration too few": ("range(iterations)", "range(iterations - 1)"),
        "it runs one iteration too many": ("range(iterations)", "range(iterations + 1)"),
    },
    "step_length": {
        "the 2 is missing": ("2 * delta", "delta"),
        "the square root is missing": ("np.sqrt", ""),
        "it uses xᵀx instead of xᵀHx": ("x @ product(x)", "x @ x"),
        "it returns the step βx, and should return β alone": ("float(", "x * ("),
    },
    "line_search": {
        "j starts at 1, so the full step is never tried": ("shrink**j", "shrink ** (j + 1)"),
        "it uses α · j instead of αʲ": ("shrink**j", "shrink * j"),
        "the step never shrinks": ("shrink**j * ", ""),
        "the step is subtracted from θ": ("theta + shrink", "theta - shrink"),
        "each trial starts from the last one, not from θ": (
            "trial = theta +",
            "trial = theta = theta +",
        ),
        "a gain of 0 passes, but it must be above 0": ("(trial) > 0", "(trial) >= 0"),
        "a KL of exactly δ is rejected, but it is allowed": ("<= delta", "< delta"),
        "it accepts a trial if either condition holds, but both must hold": (
            "0 and kl(trial)",
            "0 or kl(trial)",
        ),
        "a NaN passes, since every comparison with it is false; test for passing, not failing": (
            _ACCEPTANCE_SOURCE,
            "not (gain(trial) <= 0 or kl(trial) > delta)",
        ),
        "`gain` and `kl` are called with the step, but they take θ′ itself": (
            _ACCEPTANCE_SOURCE,
            _ACCEPTANCE_SOURCE.replace("trial", "trial - theta"),
        ),
        "if no trial passes, it returns the last one and not θ": ("return theta", "return trial"),
        "it runs one trial too few": ("range(max_trials)", "range(max_trials - 1)"),
        "it runs one trial too many": ("range(max_trials)", "range(max_trials + 1)"),
    },
    "fisher_matrix": {
        "it adds the damping, but `inverse_direction` does that": ("v) for", "v) + DAMPING*v for"),
        "it divides by N again": ("v) for", "v) / len(obs) for"),
    },
    "inverse_direction": {
        "λ is added to every entry of F, not only its diagonal": (" * np.eye(len(g))", ""),
        "it inverts each entry, not the matrix": ("np.linalg.inv", "np.reciprocal"),
        "it multiplies entry by entry; use @": (") @ g", ") * g"),
    },
    "gaussian_log_prob": {
        _STD_HINT: ("mean, log_std = z.T", "mean, log_std = z[:, 0], np.log(z[:, 1])"),
        "the term −log σ is missing": (" - log_std", ""),
        "the constant −½ log 2π is missing": (" - 0.5 * np.log(2 * np.pi)", ""),
        "ξ is divided by σ², and should be divided by σ": ("exp(log_std)", "exp(2 * log_std)"),
    },
    "gaussian_score": {
        _STD_HINT: ("np.exp(z[:, 1])", "z[:, 1]"),
        "the first column is ξ, and should be ξ / σ": ("xi / std", "xi"),
        "the second column lacks its −1": ("xi**2 - 1", "xi**2"),
        "the second column is the derivative in σ, not in log σ": ("xi**2 - 1", "(xi**2-1) / std"),
    },
    "gaussian_kl": {
        _SUM_HINT: ("np.mean", "np.sum"),
        _REVERSED_KL_HINT: ("z_old.T, z_new.T", "z_new.T, z_old.T"),
        "the −½ is missing": (" - 0.5", ""),
        "log σ_new and log σ_old are swapped": ("log_new - log_old", "log_old - log_new"),
    },
    "gaussian_fisher_product": {
        "it divides by σ, and should divide by σ²": ("2 * z[:, 1]", "z[:, 1]"),
        "it multiplies by σ², and should divide by it": ("] / np.exp", "] * np.exp"),
        "the second entry of M is 2 / σ², which is correct for σ but not for log σ": (
            "2 * dz[:, 1]",
            "2 * dz[:, 1] / np.exp(2 * z[:, 1])",
        ),
    },
}


@cache
def build_mutant(name: str, hint: str) -> Callable[..., Any]:
    """Return the reference implementation of `name`, with the mutation for `hint` applied."""
    namespace: dict[str, Any] = dict(vars(answers))
    exec(inspect.getsource(namespace[name]).replace(*MUTATIONS[name][hint]), namespace)
    function: Callable[..., Any] = namespace[name]
    return function
