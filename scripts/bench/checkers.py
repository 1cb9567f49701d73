"""Count each gradient checker's wrong verdicts. Requires the `bench` extra."""

import argparse
import time
import warnings
from collections import Counter

import jax
import jax.test_util
import numpy as np
import scipy.optimize
import torch

from npgrad.base.text_tables import format_table
from npgrad.check import check_gradient
from scripts.bench import collection, real_functions

warnings.simplefilter("ignore")  # torch warns of each float32 input
jax.config.update("jax_enable_x64", True)

SCIPY_THRESHOLD = 1e-5  # check_grad gives a distance and no verdict; this fraction of ‖g‖ passes


def check_with_npgrad(case):
    return check_gradient(case.f, case.gradient, case.x).verdict


def check_with_torch(case):
    class CustomGradient(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return torch.tensor(float(case.f(x.detach().numpy())), dtype=x.dtype)

        @staticmethod
        def backward(context, upstream):
            return upstream * torch.from_numpy(case.gradient)

    x = torch.tensor(case.x, requires_grad=True)
    passes = torch.autograd.gradcheck(CustomGradient.apply, x, raise_exception=False)
    return "pass" if passes else "fail"


def check_with_jax(case):
    @jax.custom_vjp
    def call_with_custom_vjp(x):
        return case.x.dtype.type(case.f(np.asarray(x)))

    call_with_custom_vjp.defvjp(
        lambda x: (call_with_custom_vjp(x), None), lambda _, upstream: (upstream * case.gradient,)
    )
    try:
        jax.test_util.check_grads(call_with_custom_vjp, (case.x,), order=1, modes=["rev"])
    except AssertionError:
        return "fail"
    return "pass"


def check_with_scipy(case):
    def evaluate_flat(x):
        return case.f(x.reshape(case.x.shape).astype(case.x.dtype))

    distance = scipy.optimize.check_grad(
        evaluate_flat, lambda _: case.gradient.ravel(), case.x.ravel()
    )
    return "pass" if distance <= SCIPY_THRESHOLD * np.linalg.norm(case.gradient) else "fail"


CHECKERS = {
    "npgrad": check_with_npgrad,
    "torch": check_with_torch,
    "jax": check_with_jax,
    "scipy": check_with_scipy,
}


def score_checker(name, cases):
    start_time = time.process_time()
    with np.errstate(all="ignore"):
        counts = Counter((case.expected, CHECKERS[name](case)) for case in cases)
    return (
        name,
        counts["fail", "pass"],
        counts["pass", "fail"],
        counts["pass", "inconclusive"] + counts["fail", "inconclusive"],
        counts["inconclusive", "inconclusive"],
        1000 * (time.process_time() - start_time) / len(cases),
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, nargs="+", default=range(2000, 2010))
parser.add_argument("--plain", action="store_true", help="do not rescale f and x")
parser.add_argument(
    "--real", choices=["float64", "float32"], help="use real_functions.py in this dtype"
)
args = parser.parse_args()

units = {"units": (1.0,)} if args.plain else {}
source = real_functions if args.real else collection
cases = [case for seed in args.seeds for case in source.generate_cases(seed, **units)]
cases = [case for case in cases if case.x.dtype == (args.real or float)]
case_counts = Counter(case.expected for case in cases)
header = (
    "checker",
    f"false passes of {case_counts['fail']}",
    f"false failures of {case_counts['pass']}",
    f"inconclusive of {case_counts['pass'] + case_counts['fail']}",
    f"undecidable and inconclusive, of {case_counts['inconclusive']}",
    "ms per case",
)
print(format_table(header, [score_checker(name, cases) for name in CHECKERS]))
print(f"torch {torch.__version__}, JAX {jax.__version__}, SciPy {scipy.__version__}")
