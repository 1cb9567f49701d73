"""A second seeded collection for scoring checkers: functions from applications.

Each family returns f and x, and, if f is an approximation, the exact function. The true gradient is
the exact function's, by complex-step differentiation, which has no cancellation.
"""

import numpy as np

from scripts.bench.collection import Case


def sample_normal(rng, dtype, *shape):
    return rng.normal(size=shape).astype(dtype)


def log_softmax(z):
    z = z - z.real.max(axis=-1, keepdims=True)
    return z - np.log(np.exp(z).sum(axis=-1, keepdims=True))


def create_bisection(rng, dtype):
    bracket_depends_on_x, tolerance = rng.random() < 0.5, 1e-8 if dtype == np.float64 else 1e-5

    def f(a):
        low, high = 0 * a, a if bracket_depends_on_x else 0 * a + 4
        while (high - low).max() > tolerance:
            middle = (low + high) / 2
            is_below = middle**3 + middle < a
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
            if not np.isfinite(middle).all() or abs(middle).max() > 20:
                return np.nan
        return ((low + high) / 2).sum()

    def exact_f(a):
        z = a
        for _ in range(50):
            z = z - (z**3 + z - a) / (3 * z * z + 1)
        return z.sum()

    return f, rng.uniform(1, 3, 3).astype(dtype), exact_f


def create_conjugate_gradient(rng, dtype):
    root, b, c = sample_normal(rng, dtype, 30, 30), *sample_normal(rng, dtype, 2, 30)

    def build_matrix(x):
        return root @ root.T / 30 + np.diag(np.exp(np.repeat(x, 6)))

    def f(x):
        A, y, r, p = build_matrix(x), 0 * b, b, b
        for _ in range(200):
            if not r @ r > 1e-10 * (b @ b):
                break
            alpha = r @ r / (p @ A @ p)
            y, new_r = y + alpha * p, r - alpha * (A @ p)
            r, p = new_r, new_r + (new_r @ new_r) / (r @ r) * p
        return c @ y

    return f, sample_normal(rng, dtype, 5), lambda x: c @ np.linalg.solve(build_matrix(x), b)


def create_fixed_point(rng, dtype):
    W = sample_normal(rng, dtype, 5, 5)
    W, c = W * dtype(rng.uniform(0.5, 0.95) / np.linalg.norm(W, 2)), sample_normal(rng, dtype, 5)

    def f(x, tolerance=1e-6):
        z = 0 * x
        for _ in range(700):
            z, previous = np.tanh(W @ z + x), z
            if abs(z - previous).max() < tolerance:
                break
        return c @ z

    return f, sample_normal(rng, dtype, 5) / 2, lambda x: f(x, 0)


def create_ode(rng, dtype):
    """A driven pendulum, by Runge–Kutta steps whose length follows the error of step doubling."""

    def compute_step(x, y, h):
        def compute_rate(y):
            return np.array([y[1], x[2] - x[0] * np.sin(y[0]) - x[1] * y[1]])

        k2 = compute_rate(y + h / 2 * (k1 := compute_rate(y)))
        k3 = compute_rate(y + h / 2 * k2)
        return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + compute_rate(y + h * k3))

    def f(x):
        y, t, h = np.array([1, 0], x.dtype), 0.0, 0.3
        for _ in range(60):
            h = min(h, 2 - t)
            half_step_result = compute_step(x, compute_step(x, y, h / 2), h / 2)
            error = float(abs(half_step_result - compute_step(x, y, h)).max()) / 15e-6
            if error <= 1:
                y, t = half_step_result, t + h
            if t >= 2:
                return y[0]
            h *= min(0.9 * max(error, 1e-9) ** -0.2, 3)
        return np.nan

    def exact_f(x):
        y = np.array([1, 0], x.dtype)
        for _ in range(400):
            y = compute_step(x, y, 0.005)
        return y[0]

    return f, rng.uniform(0.3, 2, 3).astype(dtype), exact_f


def create_quadrature(rng, dtype):
    """Simpson's rule, with the number of points doubled until it changes by less than 1e-6."""

    def f(x, tolerance=1e-6):
        previous = np.inf
        for intervals in 2 ** np.arange(2, 13):
            t = np.linspace(0, 2, intervals + 1, dtype=x.real.dtype)
            y = np.exp(-x[0] * t * t) * np.cos(x[1] * t + x[2])
            total = (y[:-1:2] + 4 * y[1::2] + y[2::2]).sum() * t[1] / 3
            if abs(total - previous) < tolerance:
                break
            previous = total
        return total

    return f, rng.uniform(0.5, 3, 3).astype(dtype), lambda x: f(x, 0)


def create_rounded_function(rng, dtype):
    digits, A = int(rng.integers(6, 10)), sample_normal(rng, dtype, 4, 4)

    def exact_f(x):
        return np.sin(A @ x).sum()

    return lambda x: round(float(exact_f(x)), digits), sample_normal(rng, dtype, 4), exact_f


def create_matrix_function(rng, dtype):
    B = sample_normal(rng, dtype, 3, 3)

    def f(X):
        S = X @ X.T + np.eye(3, dtype=X.dtype)
        return np.log(np.linalg.det(S)) + np.trace(np.linalg.solve(S, B))

    return f, sample_normal(rng, dtype, 3, 3)


def create_summed_loss(rng, dtype):
    X, labels = sample_normal(rng, dtype, 50_000, 3), np.sign(sample_normal(rng, dtype, 50_000))
    return lambda w: np.log(1 + np.exp(-labels * (X @ w))).sum(), sample_normal(rng, dtype, 3) / 2


def create_relu_network(rng, dtype):
    X, labels = sample_normal(rng, dtype, 32, 3), rng.integers(2, size=32)

    def f(w):
        hidden = X @ w[:3] + w[3]
        return -log_softmax(hidden * (hidden.real > 0) @ w[4:].T)[np.arange(32), labels].mean()

    return f, sample_normal(rng, dtype, 6, 4)


def create_batch_norm(rng, dtype):
    X, targets = sample_normal(rng, dtype, 16, 3), sample_normal(rng, dtype, 16, 3)

    def f(w):  # the bias w[3] has no effect, apart from rounding
        y = X @ w[:3] + w[3]
        y = y - y.mean(axis=0)
        return ((w[4] * y / np.sqrt((y * y).mean(axis=0) + 1e-5) - targets) ** 2).mean()

    return f, sample_normal(rng, dtype, 5, 3)


def create_recurrent_cell(rng, dtype):
    inputs = sample_normal(rng, dtype, 20, 3)

    def f(W):
        h = inputs[0]
        for x_t in inputs:
            h = np.tanh(W @ h + x_t)
        return h @ h

    return f, sample_normal(rng, dtype, 3, 3) / 2


def create_saturated_softmax(rng, dtype):
    z = sample_normal(rng, dtype, 5)
    z[0] += rng.uniform(4, 8) if dtype == np.float32 else rng.uniform(10, 20)
    label = rng.integers(2)
    return lambda z: -log_softmax(z)[label], z


APPROXIMATE_FAMILIES = [
    create_bisection,
    create_conjugate_gradient,
    create_fixed_point,
    create_ode,
    create_quadrature,
    create_rounded_function,
]
EXACT_FAMILIES = [
    create_matrix_function,
    create_summed_loss,
    create_relu_network,
    create_batch_norm,
    create_recurrent_cell,
    create_saturated_softmax,
]


def differentiate_complex_step(f, x):
    unit_vectors = np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape(
        [f(x.astype(float) + 1e-30j * unit).imag / 1e-30 for unit in unit_vectors], x.shape
    )


def generate_problems(rng, dtype):
    """Yield a name, f, x, the gradient, the magnitude of its entries, and whether f is exact."""
    for family in APPROXIMATE_FAMILIES + EXACT_FAMILIES:
        f, x, *exact_f = family(rng, dtype)
        gradient = differentiate_complex_step(*exact_f or [f], x).astype(dtype)
        name = family.__name__.removeprefix("create_")
        yield name, f, x, gradient, abs(gradient).max(), not exact_f
    for name, residual_scale in (("exact fit", 0), ("minimum", 1)):
        X = sample_normal(rng, dtype, 40, 4)
        y = X @ sample_normal(rng, dtype, 4) + residual_scale * sample_normal(rng, dtype, 40)
        w = np.linalg.lstsq(X, y)[0]
        gradient = 2 * (X.T @ X @ w - X.T @ y)
        yield name, lambda w, X=X, y=y: np.square(X @ w - y).sum(), w, gradient, 80.0, True


def generate_cases(seed):
    """Yield each problem in float64 and float32, with its gradient and two wrong ones.

    The error is 0.01% of the largest entry for an exact f in float64, and otherwise 2%.
    """
    rng = np.random.default_rng(seed)
    for dtype in (np.float64, np.float32):
        for name, f, x, gradient, scale, is_exact in generate_problems(rng, dtype):
            name = f"{name}, {dtype.__name__}"
            yield Case(name, f, gradient, x, "pass")
            relative_error = 1e-4 if is_exact and dtype == np.float64 else 0.02
            for is_single_entry, fault in ((True, "one entry"), (False, "every entry")):
                pattern = (
                    rng.permutation(x.size) == 0 if is_single_entry else rng.choice([-1, 1], x.size)
                )
                wrong = (gradient + relative_error * scale * pattern.reshape(x.shape)).astype(dtype)
                yield Case(f"{name}, off in {fault}", f, wrong, x, "fail")
