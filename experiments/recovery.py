"""Parameter recovery from data sampled from the model.

Fits the joint likelihood over a grid of h, τσ, ω and offset, and reports each error in standard
errors. Those come from the outer product of the rows' score functions, by autodiff of `SVMJoint`,
and so share no code with the fit.
"""

import itertools
import warnings

import jax
import jax.numpy as jnp
import numpy as np

import probsvm as ps
from experiments.harness import build_parser, print_table

DIM = 4
DENSITIES = {
    "Gaussian": ps.Gaussian(1.5),
    "ball": ps.Ball(3.0),
    "Student t": ps.StudentT(4, 0.7),
    "exponential": ps.Radial(lambda r: -2 * r),
    "elliptical": ps.Elliptical(
        ps.Gaussian(), np.array([0.1, 0, -0.1, 0]), np.tril(np.full((DIM, DIM), 0.3)) + np.eye(DIM)
    ),
}


@jax.jit
def _compute_score_functions(parameters, h, values):
    def log_prob(parameters):
        return ps.SVMJoint.from_weights(parameters[2:], parameters[0], h, parameters[1]).log_prob(
            values
        )

    return jax.jacfwd(log_prob)(parameters)


def compute_max_error(h, tau_sigma, omega, offset, row_count=20_000, seed=0):
    """Return the largest error of τ, ω, the offset and w, in standard errors."""
    u = np.array([1.0, -2.0, 0.5, 2.0]) / np.sqrt(9.25)
    tau = tau_sigma / (ps.sample_dataset(ps.SVMJoint(1e-6, 0.5, u, h), 20_000, seed=0)[0] @ u).std()
    X, y = ps.sample_dataset(ps.SVMJoint(tau, omega, u, h, offset), row_count, seed=seed)
    is_learned = np.array([tau_sigma >= 1, offset != 0] + [True] * DIM)
    fit = ps.fit_ml(
        X, y, h=h, omega=None if is_learned[0] else omega, offset=None if is_learned[1] else 0.0
    )
    truth = np.array([omega, offset, *tau * u])
    with jax.enable_x64(True):
        scores = np.asarray(_compute_score_functions(jnp.asarray(truth), h, ps.pack(X, y)))[
            :, is_learned
        ]
    covariance = np.linalg.inv(scores.T @ scores)
    errors = (np.array([fit.omega, fit.offset, *fit.w]) - truth)[is_learned]
    tau_error = (fit.tau - tau) / np.sqrt(u @ covariance[-DIM:, -DIM:] @ u)
    return max(abs(tau_error), np.abs(errors / np.sqrt(covariance.diagonal())).max())


def main() -> None:
    build_parser(__doc__).parse_args()
    warnings.simplefilter("error", ps.FitWarning)
    grid = list(itertools.product([0.3, 1, 2, 5, 20], [0.2, 0.5, 0.9], [0.0, -1.0]))
    records = []
    for index, (name, h) in enumerate(DENSITIES.items()):
        errors = [
            compute_max_error(h, *setting, seed=100 * index + setting_index)
            for setting_index, setting in enumerate(grid)
        ]
        records.append(
            {
                "h": name,
                "fits": len(errors),
                "median max error": np.median(errors),
                "max error": max(errors),
                "at (τσ, ω, b)": grid[np.argmax(errors)],
            }
        )
    print_table(records)


if __name__ == "__main__":
    main()
