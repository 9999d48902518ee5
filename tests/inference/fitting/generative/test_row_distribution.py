import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import probsvm as ps
from probsvm.inference.fitting.generative import row_distribution
from tests.cases import make_binary_blobs

X, Y = make_binary_blobs(200, 100)


def test_row_model_is_learned_once_and_only_when_it_is_used(monkeypatch):
    calls = []
    monkeypatch.setattr(row_distribution, "fit_row_model", lambda *data: calls.append(data))
    fit = ps.fit_map(X, Y)
    repr(fit), fit.predict(X), fit.implied_prior(0.3)
    assert calls == []
    fit.get_row_model(), fit.get_row_model()
    assert len(calls) == 1


@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
def test_changing_the_table_after_the_fit_does_not_change_the_row_model(container):
    table = container(X.copy())
    fit = ps.fit_map(table, Y)
    table[0] = 1e6
    assert np.asarray(fit.get_row_model().draw(2000, np.random.default_rng(0))).max() <= X.max()


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_saved_and_pickled_fits_contain_no_training_row_and_no_key(kernel, tmp_path):
    emails = [f"person{index % 80}@example.com" for index in range(len(Y))]
    table = pd.DataFrame(X).assign(email=emails, customer_id=np.arange(len(Y)) % 60 + 7_654_321)
    with pytest.warns(UserWarning, match="Dropped as .*'email', 'customer_id'"):
        fit = ps.fit_map(table, Y, kernel=kernel)
    pickled = pickle.dumps(fit)
    ps.save(fit, tmp_path / "fit.model")
    for content in (pickled, (tmp_path / "fit.model").read_bytes()):
        assert b"person" not in content
        assert b"76543" not in content
        assert not any(row.tobytes() in content for row in X)
        assert X[:4, 0].tobytes() not in content
    assert pickle.loads(pickled).get_row_model() is not None


def test_sparse_rows_and_a_given_h_have_no_row_model():
    assert ps.fit_map(sparse.csr_array(X), Y).get_row_model() is None
    assert ps.fit_map(X, Y, h=ps.Gaussian(None)).get_row_model() is None
