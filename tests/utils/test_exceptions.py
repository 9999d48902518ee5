import numpy as np
import pandas as pd
import pytest

import probsvm as ps


@pytest.mark.parametrize("fit", [ps.fit_map, ps.BayesianSVC().fit, ps.ProbabilisticSVC().fit])
def test_a_warning_is_attributed_to_the_caller(fit):
    X = pd.DataFrame({"x": np.arange(20.0)})
    y = pd.Series(np.arange(20) % 2, index=X.index[::-1])
    with pytest.warns(UserWarning, match="paired by position") as records:
        fit(X, y)
    assert [record.filename for record in records] == [__file__]
