"""The first and the second call of each interface on small data, each in a fresh process.

The timer starts after `import numpyro`, so the first call includes probsvm's other imports and all
compilation. The second call is on data of another shape.
"""

import subprocess
import sys

from experiments.harness import build_parser, print_table

CALLS = [
    "ps.class_prior(2.0, 0.3, ps.Gaussian())",
    "ps.class_prior(2.0, 0.3, ps.Radial(log_h), dim=5)",
    "ps.sample_dataset(ps.SVMJoint(2.0, 0.3, [1.0, 1.0]), len(X))",
    "ps.fit_map(X, y)",
    "ps.fit_map(X, y, h=ps.Gaussian())",
    "ps.fit_ml(X, y, h=ps.StudentT(9))",
    "ps.fit_ml(X, y, tau=1.0)",
    "ps.sample_posterior(X, y, seed=0)",
    "ps.fit_svm(X, y, C=1.0)",
    "ps.BayesianSVC().fit(X, y)",
    "ps.ProbabilisticSVC().fit(X, y)",
    "ps.ProbabilisticSVC(kernel='rbf').fit(X, y)",
    "ps.ProbabilisticSVR().fit(X[:, 1:], X[:, 0] + X[:, 1])",
    "ps.GPRegressor().fit(X[:, 1:], X[:, 0] + X[:, 1])",
    "ps.MaxMarginClustering().fit(X)",
]
SCRIPT = """
import time, numpy as np, numpyro
log_h = lambda r: -r
rng = np.random.default_rng(0)
for shape in [(500, 5), (600, 6)]:
    X = rng.normal(size=shape)
    y = X[:, 0] + rng.normal(size=len(X)) > 0
    start = time.perf_counter()
    import probsvm as ps
    {call}
    print(time.perf_counter() - start)
"""


def main() -> None:
    build_parser(__doc__).parse_args()
    records = []
    for call in CALLS:
        command = [sys.executable, "-c", SCRIPT.format(call=call)]
        first_seconds, second_seconds = map(
            float, subprocess.check_output(command, text=True).split()
        )
        records.append({"call": call, "first": first_seconds, "second": second_seconds})
    print_table(records)


if __name__ == "__main__":
    main()
