"""The known departures from TRPO and NPG: their names, and the effect of each on the step."""

Departures = tuple[str, ...]

DOWNHILL = "downhill"
PLAIN_GRADIENT = "plain gradient"
SAMPLED_FISHER = "sampled Fisher"
OTHER_CG_ITERATIONS = "other CG iterations"
OTHER_DAMPING = "other damping"
KL_MEAN_OVER_DIMENSIONS = "KL averaged over dimensions"
KL_MEAN_OVER_ACTIONS = "KL averaged over actions"
KL_SUM_OVER_STATES = "KL summed over states"
MISSING_TWO = "missing 2 in β"
UNDAMPED_BETA = "damping left out of β"
KL_REVERSED = "KL reversed"
NO_LINE_SEARCH = "no line search"
REJECTED_TRIAL_KEPT = "rejected trial kept"
OTHER_SHRINK = "other shrink factor"
NO_STEP = "no step"
MATCHES, AMBIGUOUS, UNEXPLAINED, NOT_JUDGED = "matches", "ambiguous", "unexplained", "not judged"

DESCRIPTIONS = {
    DOWNHILL: "The step lowers the surrogate, as if the sign of g or of the advantages were wrong.",
    PLAIN_GRADIENT: "The step follows g itself, and not the solution of (F + λI)x = g.",
    SAMPLED_FISHER: "F is built from the scores of the sampled actions, and is not the Hessian of "
    "the KL.",
    OTHER_CG_ITERATIONS: "The direction is close to one that CG reaches on the correct system, "
    "but not after cg_iterations. Another iteration count or stopping rule gives that, and so can "
    "a bug that changes CG's rate of convergence. Compare CG itself to distinguish them.",
    OTHER_DAMPING: "The step was computed with a λ other than the damping argument.",
    KL_MEAN_OVER_DIMENSIONS: "The KL is a mean over the action's dimensions where it should be a "
    "sum, which multiplies both δ and λ by their number.",
    KL_MEAN_OVER_ACTIONS: "The KL is a mean over the actions where it should be a sum, which "
    "multiplies both δ and λ by their number.",
    KL_SUM_OVER_STATES: "The KL is a sum over the states where it should be a mean, which divides "
    "both δ and λ by their number.",
    MISSING_TWO: "β is √(δ / xᵀ(F + λI)x) where it should have 2δ, so the step targets δ / 2.",
    UNDAMPED_BETA: "β is √(2δ / xᵀFx), without the λ of the solve, so the step is longer.",
    KL_REVERSED: "The line search tests KL(new ‖ old) where TRPO tests KL(old ‖ new).",
    NO_LINE_SEARCH: "The full step was taken although TRPO rejects it, so either there is no line "
    "search or its acceptance test is too weak.",
    REJECTED_TRIAL_KEPT: "The step is a later trial that TRPO also rejects, so either a failed "
    "search did not restore θ or its acceptance test is too weak.",
    OTHER_SHRINK: "The line search shortens the step by a factor other than the shrink argument.",
    NO_STEP: "θ is unchanged although the algorithm finds a step. A descent direction can cause "
    "that, since the line search then rejects every trial.",
}
