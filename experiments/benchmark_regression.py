"""Error, interval coverage and time of the regressors, against a grid-searched SVR.

All use the RBF kernel, except the last. Each trains on three quarters of a data set, or on --rows
rows if that is fewer, and is tested on the rest.
"""

from functools import partial

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from experiments.harness import (
    build_parser,
    compute_geometric_mean,
    load_datasets,
    print_table,
    time_call,
)
from probsvm import GPRegressor, ProbabilisticSVR

MODELS = {
    "ProbabilisticSVR": ProbabilisticSVR(kernel="rbf"),
    "quadratic": ProbabilisticSVR(kernel="rbf", loss="squared_epsilon_insensitive"),
    "GPRegressor": GPRegressor(),
    "linear": ProbabilisticSVR(),
}


def make_svr_grid_search(feature_count):
    """Return an SVR on standardized X and y that searches 32 settings on three folds."""
    grid = {
        "C": [0.3, 3, 30, 300],
        "gamma": np.array([0.1, 0.4, 1.6, 6.4]) / feature_count,
        "epsilon": [0.03, 0.2],
    }
    search = GridSearchCV(SVR(), grid, cv=3, scoring="neg_mean_squared_error")
    pipeline = make_pipeline(StandardScaler(), search)
    return TransformedTargetRegressor(pipeline, transformer=StandardScaler())


def compare_models(name, X, y, max_train_rows):
    """Yield a record for each of MODELS on one data set."""
    train_count = min(max_train_rows, 3 * len(y) // 4)
    X_test, y_test = X[train_count:], y[train_count:]

    def evaluate_model(model):
        seconds, _ = time_call(partial(model.fit, X[:train_count], y[:train_count]))
        return seconds, np.sqrt(np.mean((model.predict(X_test) - y_test) ** 2))

    peer_seconds, peer_error = evaluate_model(make_svr_grid_search(X.shape[1]))
    for label, model in MODELS.items():
        seconds, error = evaluate_model(model)
        low, high = model.predict_interval(X_test).T
        yield {
            "model": label,
            "data": name,
            "RMSE": error,
            "error ratio": error / peer_error,
            "coverage": np.mean((low <= y_test) & (y_test <= high)),
            "seconds": seconds,
            "speedup": peer_seconds / seconds,
        }


def main():
    parser = build_parser(__doc__)
    parser.add_argument("--rows", type=int, default=1500, help="maximum training rows")
    args = parser.parse_args()
    records = [
        row
        for data in load_datasets(args, "regression")
        for row in compare_models(*data, args.rows)
    ]
    table = print_table(records)
    summary = {
        "error ratio": compute_geometric_mean,
        "coverage": "mean",
        "speedup": compute_geometric_mean,
    }
    print()
    print_table(table.groupby("model", sort=False).agg(summary).reset_index().to_dict("records"))


if __name__ == "__main__":
    main()
