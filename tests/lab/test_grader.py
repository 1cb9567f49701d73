"""The verdicts and diagnoses of the lab's grader."""

import ast
import copy
import inspect
import re

import numpy as np
import pytest

from npgrad.lab import answers, grader
from npgrad.lab.mutations import MUTATIONS
from npgrad.lab.submission import Submission
from npgrad.lab.template import CHAPTERS

OPERATOR_MUTATIONS = {
    ast.Add: [ast.Sub, ast.Mult],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div, ast.Add],
    ast.Div: [ast.Mult],
    ast.MatMult: [ast.Mult],
    ast.Pow: [ast.Mult],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.LtE: [ast.Lt, ast.GtE],
    ast.And: [ast.Or],
}
ATTRIBUTE_MUTATIONS = {"sum": "mean", "mean": "sum", "exp": "abs", "sqrt": "abs", "T": "real"}

ALTERNATIVE_SOLUTIONS = """
def dense_backward(h, W, grad_y):
    return [np.einsum("nj,ij->ni", grad_y, W), sum(map(np.outer, h, grad_y)), sum(grad_y)]

def dense_tangent(h, W, dh, dW, db):
    return np.hstack([dh, h]) @ np.vstack([W, dW]) + db[None]

def softmax(z):
    return np.exp(z) / np.exp(z).sum(-1)[:, None]

def score(z, a):
    result = -softmax(z)
    for row, action in zip(result, a):
        row[action] += 1
    return result

def gae(r, v, next_v, terminated, ended, gamma, lam):
    result = [0.0]
    for t in range(len(r) - 1, -1, -1):
        error = r[t] + gamma * next_v[t] * (1 - terminated[t]) - v[t]
        result.append(error + gamma * lam * (not ended[t]) * result[-1])
    return np.array(result[:0:-1], dtype=np.float32)

def policy_gradient(theta, obs, actions, advantages):
    rows = [(obs[[n]], actions[[n]]) for n in range(len(obs))]
    return advantages @ [backward(theta, s, score(logits(theta, s), a)) for s, a in rows] / len(obs)

def surrogate_gain(old, new, actions, advantages):
    ratios = np.take_along_axis(softmax(new) / softmax(old), actions[:, None], 1)[:, 0]
    return (ratios * advantages).mean() - advantages.mean()

def mean_kl(old, new):
    return np.sum(softmax(old) * np.log(softmax(old) / (softmax(new) + 1e-12))) / len(old)

def fisher_vector_product(theta, obs, v):
    M = [np.diag(p) - np.outer(p, p) for p in softmax(logits(theta, obs))]
    return backward(theta, obs, np.einsum("nij,nj->ni", M, tangent(theta, obs, v))) / len(obs)

def conjugate_gradient(product, g, iterations):
    x, r, u = 0 * g, g.copy(), g.copy()
    while iterations and np.linalg.norm(r) > 1e-8:
        Hu, iterations = product(u), iterations - 1
        t = u @ r / (u @ Hu)
        x += t * u
        r -= t * Hu
        u = r - (r @ Hu) / (u @ Hu) * u
    return x

def step_length(product, x, delta):
    return (x @ product(x) / (2 * delta) + 1e-8) ** -0.5

def line_search(gain, kl, theta, step, delta, shrink, max_trials):
    for _ in range(max_trials):
        if kl(theta + step) <= delta and gain(theta + step) > 0:
            return theta + step
        step = step * shrink
    return theta.copy()

def fisher_matrix(theta, obs):
    F = np.zeros((len(theta), len(theta)))
    for s in obs[:, None]:
        for a, p in enumerate(softmax(logits(theta, s))[0]):
            u = backward(theta, s, score(logits(theta, s), np.array([a])))
            for i in range(len(u)):
                for j in range(len(u)):
                    F[i, j] += p * u[i] * u[j]
    return F / len(obs)

inverse_direction = lambda F, g, damping: np.linalg.solve(F + np.diag(0 * g + damping), g)

@np.errstate(all="ignore")
def gaussian_log_prob(z, a):
    variance = np.exp(z[:, 1]) ** 2
    return np.log(np.exp(-((a - z[:, 0]) ** 2) / (2 * variance)) / np.sqrt(2 * np.pi * variance))

def gaussian_score(z, a):
    offsets = 1e-6 * np.eye(2)
    differences = [gaussian_log_prob(z + h, a) - gaussian_log_prob(z - h, a) for h in offsets]
    return np.transpose(differences) / 2e-6

def gaussian_kl(old, new):
    ratio = np.exp(2 * (old - new)[:, 1])
    return (ratio - 1 - np.log(ratio) + ((old - new)[:, 0] / np.exp(new[:, 1])) ** 2).mean() / 2

def gaussian_fisher_product(z, dz):
    return np.array([np.diag([np.exp(-2 * row[1]), 2]) @ d for row, d in zip(z, dz)])
"""


def load_submission(source):
    return Submission("from npgrad.lab.answers import *\n" + source, "student.py")


def grade_mutant(name, old, new):
    """Grade the reference implementation of `name` with `old` replaced by `new`."""
    source = inspect.getsource(getattr(answers, name))
    assert old in source
    return grader.grade_exercise(load_submission(source.replace(old, new)), name)


def generate_mutants(name):
    """Yield the function's source with each single-operator mutation."""
    (function,) = ast.parse(inspect.getsource(getattr(answers, name))).body
    for index, node in enumerate(ast.walk(function)):
        changes = [
            ("op", new()) for new in OPERATOR_MUTATIONS.get(type(getattr(node, "op", None)), ())
        ]
        if isinstance(node, ast.Compare):
            changes = [("ops", [new()]) for new in OPERATOR_MUTATIONS[type(node.ops[0])]]
        elif isinstance(node, ast.Attribute) and node.attr in ATTRIBUTE_MUTATIONS:
            changes = [("attr", ATTRIBUTE_MUTATIONS[node.attr])]
        elif isinstance(node, ast.Constant) and type(node.value) in (int, float, bool):
            changes = [("value", type(node.value)(not node.value))]
        for change in changes:
            mutant = copy.deepcopy(function)
            setattr([*ast.walk(mutant)][index], *change)
            yield ast.unparse(mutant)


def test_grader_detects_97_percent_of_operator_mutations():
    verdicts = [
        grader.grade_exercise(load_submission(mutant), name).verdict
        for name in CHAPTERS
        for mutant in generate_mutants(name)
    ]
    assert len(verdicts) > 150
    assert verdicts.count("fail") >= 0.97 * len(verdicts)


def test_exercise_is_graded_independently_of_other_exercises():
    references = {name: inspect.getsource(getattr(answers, name)) for name in CHAPTERS}
    provided = "".join(map(inspect.getsource, (answers.backward, answers.tangent)))
    submission = load_submission(
        provided + "".join(f"def {name}(*_): return 0\n" for name in CHAPTERS)
    )
    for name, source in references.items():
        incorrect = submission.namespace[name]
        submission.execute_statement(*ast.parse(source).body)
        assert grader.grade_exercise(submission, name).verdict == "pass"
        submission.namespace[name] = incorrect


def test_alternative_correct_solutions_pass():
    assert [
        grade
        for grade in grader.grade_submission(load_submission(ALTERNATIVE_SOLUTIONS))
        if grade.verdict != "pass"
    ] == []


@pytest.mark.parametrize("name", CHAPTERS)
def test_each_mutation_is_diagnosed_with_its_hint(name):
    assert [grade_mutant(name, *edit).diagnosis for edit in MUTATIONS[name].values()] == [
        *MUTATIONS[name]
    ]


@pytest.mark.parametrize(
    ("old", "new", "diagnosis"),
    [
        ("range(len(r) - 1, -1, -1)", "range(len(r) - 1, 0, -1)", "should return an array of"),
        ("(1 - terminated[t])", "(1 - ended[t])", "only `terminated` sets it to 0"),
        ("(not ended[t])", "(not terminated[t])", "continues past a truncation"),
        ("gamma * lam *", "lam *", "without γ"),
        ("result[:0:-1]", "result[1:]", "reverse order"),
        ("(not ended[t])", "~ended[t] * 2", "correct for one step, ended by a truncation"),
        ("0 * g, g.copy(), g.copy()", "0 * g, g, g", "the caller's `g`. Beware of aliasing"),
        ("x, r, u = 0 * g, g.copy(), g.copy()", "x = 0 * g; r = u = g.copy()", "(`r -= t * Hu`)"),
        ("step = step * shrink", "step *= shrink", "the caller's `step`"),
        ("step = step * shrink", "step = step * SHRINK", "never uses its argument `shrink`"),
        (" - advantages.mean()", "", "w instead of w − 1"),
        ("(2 * delta) + 1e-8", "(8 * delta)", "2 times the expected value"),
        ("row[action] += 1\n    return ", "row[action] += 1\n    return -", "sign is flipped"),
        ("return np.hstack", "return np.nothing", "AttributeError at line"),
        ("return np.hstack", "return numpy.hstack", "import or definition is missing"),
        ("return np.hstack", "np.hstack", "returns None"),
        ("return np.hstack", "raise SystemExit; np.hstack", "exits the program"),
        ("return np.hstack", "raise NotImplementedError; np.hstack", "Delete that line"),
        ("return np.hstack", "input(); return np.hstack", "waits for keyboard input"),
        ("np.array(result[:0:-1], dtype=np.float32)", "result[:0:-1]", "of type list"),
    ],
)
def test_diagnosis_is_independent_of_coding_style(old, new, diagnosis):
    (function,) = (part for part in ALTERNATIVE_SOLUTIONS.split("\n\n") if old in part)
    submission = load_submission(ALTERNATIVE_SOLUTIONS.replace(old, new))
    assert (
        diagnosis
        in grader.grade_exercise(submission, re.search(r"def (\w+)", function)[1]).diagnosis
    )


def test_example_is_an_executable_call():
    example = grade_mutant("score", "z.shape[1]", "actions.max() + 1").example
    call, results = example.split("expected: ")
    assert "actions=np.array([0, 0])" in call
    assert str(eval(call, vars(answers))) == str(np.array([[0.5, -0.5]] * 2))
    assert re.findall(r"-?0\.5", results) == ["0.5", "-0.5"] * 2 + ["0.5"] * 4


def test_example_includes_only_output_of_failing_call(capsys):
    example = grade_mutant(
        "step_length", "return float(", "print('x is', x); return -float("
    ).example
    assert example.endswith("expected: 0.1\nreturned: -0.1\nprinted: x is [3.]")
    assert capsys.readouterr().out == ""
