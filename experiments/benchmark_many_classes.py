"""The time to fit and predict with ten times the classes, on the same number of rows.

Each `BayesianSVC` with more than ten classes is also compared with a fit of every pair alone.
"""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.metrics import log_loss

from experiments.harness import LabeledArrays, build_parser, print_table
from probsvm import BayesianSVC, ProbabilisticSVC, SearchOptions, use_options

FEATURE_COUNT = 20


def draw_gaussian_classes(class_count: int, row_count: int, is_test: bool) -> LabeledArrays:
    """Draw classes of equal size and covariance."""
    means = 0.7 * np.random.default_rng(0).normal(size=(class_count, FEATURE_COUNT))
    y = np.arange(row_count) % class_count
    return means[y] + np.random.default_rng(1 + is_test).normal(size=(row_count, FEATURE_COUNT)), y


def draw_unequal_classes(class_count: int, row_count: int, is_test: bool) -> LabeledArrays:
    """Draw heavy-tailed classes in distant clusters, each of its own size and covariance."""
    rng, shape = np.random.default_rng(0), (class_count, FEATURE_COUNT)
    means = rng.normal(size=shape)[np.arange(class_count) // 4] + 0.5 * rng.normal(size=shape)
    scales, rates = rng.lognormal(sigma=0.5, size=shape), rng.lognormal(0, 0.7, class_count)
    y = np.searchsorted(np.cumsum(rates) / rates.sum(), np.arange(row_count) / row_count)
    noise = np.random.default_rng(1 + is_test).standard_t(5, (row_count, FEATURE_COUNT))
    return means[y] + scales[y] * noise, y


def draw_digit_numbers(class_count: int, row_count: int, is_test: bool) -> LabeledArrays:
    """Draw two-digit numbers from scikit-learn's digits. No test image is a training image."""
    images, digits = load_digits(return_X_y=True)
    images = PCA(FEATURE_COUNT // 2, svd_solver="full").fit_transform(images)
    is_used, rng = (np.arange(len(digits)) % 3 == 0) == is_test, np.random.default_rng(0)
    pools = [np.flatnonzero(is_used & (digits == digit)) for digit in range(10)]
    y = rng.permutation(100)[np.arange(row_count) % class_count]
    index = [[rng.choice(pools[digit]) for digit in divmod(number, 10)] for number in y]
    return images[index].reshape(row_count, -1), y


GENERATORS = {
    "gaussian": draw_gaussian_classes,
    "unequal": draw_unequal_classes,
    "digits": draw_digit_numbers,
}


def measure_fit(model: Any, name: str, class_count: int, row_count: int) -> tuple[float, ...]:
    """Return the CPU seconds to fit and to predict a quarter as many rows, and their log-loss."""
    X, y = GENERATORS[name](class_count, row_count, False)
    X_test, y_test = GENERATORS[name](class_count, row_count // 4, True)
    start = time.process_time()
    model.fit(X, y)
    fitted = time.process_time()
    probabilities = model.predict_proba(X_test)
    seconds = fitted - start, time.process_time() - fitted
    return *seconds, log_loss(y_test, probabilities, labels=model.classes_)


def compare_class_counts(args: Any) -> Iterator[dict[str, Any]]:
    for name in (name for name in GENERATORS if not args.only or name in args.only):
        for class_count in args.classes:
            for model in (BayesianSVC(args.kernel), ProbabilisticSVC(kernel=args.kernel)):
                # The first fit also loads compiled code and builds lookup tables.
                runs = [measure_fit(model, name, class_count, args.rows)[:2] for _ in range(2)]
                few_seconds = min(map(sum, runs))
                fit, predict, loss = measure_fit(model, name, 10 * class_count, args.rows)
                record = {
                    "data": name,
                    "classes": f"{class_count}, {10 * class_count}",
                    "method": type(model).__name__,
                    "seconds, few": few_seconds,
                    "fit, many": fit,
                    "predict, many": predict,
                    "ratio": (fit + predict) / few_seconds,
                    "log-loss": loss,
                }
                if isinstance(model, BayesianSVC) and args.unbatched:
                    with use_options(SearchOptions(gp_classifier_batch_count=10**6)):
                        *seconds, loss = measure_fit(model, name, 10 * class_count, args.rows)
                    record |= {"unbatched ratio": sum(seconds) / few_seconds, "its loss": loss}
                yield record


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--classes", type=int, nargs="+", choices=range(2, 11), default=[4, 10])
    parser.add_argument("--rows", type=int, default=4000)
    parser.add_argument("--kernel", default="linear")
    parser.add_argument("--no-unbatched", dest="unbatched", action="store_false")
    print_table(compare_class_counts(parser.parse_args()))


if __name__ == "__main__":
    main()
