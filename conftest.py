import pkgutil

import matplotlib
import numpy as np
import pytest
from hypothesis import settings

import probsvm

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
settings.load_profile("seeded")

# Hypothesis also draws on the constants of whichever modules are loaded. With all of them loaded,
# its examples do not depend on the order of the tests.
for module in pkgutil.walk_packages(probsvm.__path__, "probsvm."):
    pkgutil.resolve_name(module.name)


@pytest.fixture(autouse=True)
def prepare_doctest(request, doctest_namespace):
    """Run each docstring example in an empty directory, with `np` and `ps` imported."""
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(np=np, ps=probsvm)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
