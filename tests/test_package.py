import ast
import subprocess
import sys
from pathlib import Path

import probsvm


def run_python(code):
    subprocess.run([sys.executable, "-c", code], check=True)


def test_importing_loads_nothing_and_use_changes_no_global_state():
    run_python(
        "import sys, probsvm\n"
        "assert not {'jax', 'numpy', 'sklearn'} & set(sys.modules)\n"
        "probsvm.BayesianSVC, probsvm.ProbabilisticSVC, probsvm.fit_svm\n"
        "assert 'jax' not in sys.modules\n"
        "probsvm.class_prior(1, 0.3, probsvm.Gaussian())\n"
        "probsvm.fit_map, probsvm.sample_posterior\n"
        "assert 'dask' not in sys.modules\n"
        "import jax\n"
        "assert jax.numpy.zeros(1).dtype == 'float32'\n"
    )


def test_numpyro_works_when_arviz_is_imported_first():
    run_python(
        "import arviz, probsvm\nprobsvm.svm_model\nimport numpyro\nnumpyro.factor('site', 0.0)\n"
    )


def test_all_lists_every_lazy_import():
    tree = ast.parse(Path(probsvm.__file__).read_text(encoding="utf-8"))
    imports = [node for node in tree.body if isinstance(node, ast.ImportFrom)]
    imported = {alias.name: node.module for node in imports for alias in node.names}
    assert imported == {name: getattr(probsvm, name).__module__ for name in probsvm.__all__}
    assert set(probsvm.__all__) <= set(dir(probsvm))


def test_numba_code_runs_without_a_writable_cache_directory(monkeypatch):
    # With only this locator and no NUMBA_CACHE_DIR, Numba finds no cache directory, even as root.
    monkeypatch.setenv("NUMBA_CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    run_python(
        "import probsvm\n"
        "X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]\n"
        "model = probsvm.ProbabilisticSVC(C=10, kernel='rbf', gamma=1, calibrate=False).fit(X, y)\n"
        "assert model.predict(X).tolist() == y\n"
    )
