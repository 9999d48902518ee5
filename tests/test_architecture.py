"""The rules of docs/architecture.md that import-linter cannot express."""

import ast
import inspect
from pathlib import Path

import pytest

import probsvm

PACKAGE = Path(probsvm.__file__).parent
NAMES = {"joint", "direction", "conditional", "linear", "poly", "rbf", "precomputed", "callable"}


def find_violations(is_violation, directories):
    paths = [path for directory in directories for path in (PACKAGE / directory).rglob("*.py")]
    assert paths
    return [
        f"{path.relative_to(PACKAGE)}:{node.lineno}"
        for path in paths
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if is_violation(node)
    ]


def compares_a_name(node):
    is_comparison = isinstance(node, ast.Compare | ast.MatchValue)
    return is_comparison and any(getattr(part, "value", None) in NAMES for part in ast.walk(node))


def computes_with_X(node):
    def is_X(operand):
        return ast.unparse(operand).rpartition(".")[2] == "X"

    match node:
        case ast.Subscript(value=operand) | ast.Attribute(operand, "T" | "data" | "toarray"):
            return is_X(operand)
        case ast.BinOp(left=left, right=right):
            return is_X(left) or is_X(right)
    return False


@pytest.mark.parametrize(
    ("is_violation", "code"),
    [
        (compares_a_name, "kernel.name == 'rbf'"),
        (compares_a_name, "fit.likelihood in ('joint', 'direction')"),
        (computes_with_X, "dataset.X[index]"),
        (computes_with_X, "X @ w"),
    ],
)
def test_rules_detect_violations(is_violation, code):
    assert is_violation(ast.parse(code, mode="eval").body)


def test_no_likelihood_or_kernel_name_is_compared():
    assert find_violations(compares_a_name, ["."]) == []


def test_layers_above_data_do_not_compute_with_X():
    layers = ["inference", "estimators", "diagnostics", "synthesis", "plots"]
    assert find_violations(computes_with_X, layers) == []


@pytest.mark.parametrize("name", probsvm.__all__)
def test_export_has_a_complete_docstring(name):
    export = getattr(probsvm, name)
    docstring = inspect.cleandoc(export.__doc__)
    assert "Examples\n--------\n" in docstring
    if inspect.isfunction(export):
        parameters = docstring.partition("Parameters\n----------\n")[2]
        assert "Returns\n-------\n" in parameters
        headings = [line for line in parameters.splitlines() if not line.startswith(" ")]
        documented = {n.strip("* ") for line in headings for n in line.split(":")[0].split(",")}
        assert set(inspect.signature(export).parameters) <= documented
