"""Sampling, class priors, point fits and predictions, against the usual alternatives."""

import math
import tracemalloc
import warnings
from functools import partial
from tempfile import TemporaryDirectory

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.util import potential_energy
from scipy import integrate, special, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import probsvm as ps
from experiments.benchmark_posterior import plain_joint_model
from experiments.harness import build_parser, print_table, time_call

DIM = 10
# name: (h, the distribution of ⟨u, x⟩ in scipy.stats, its unnormalized density in closed form)
BASE_DENSITIES = {
    "Gaussian": (ps.Gaussian(), stats.norm(), lambda t: math.exp(-t * t / 2)),
    "ball": (ps.Ball(3.0), stats.rdist(DIM + 1, scale=3), lambda t: (1 - t * t / 9) ** 4.5),
    "Student t": (ps.StudentT(4), stats.t(4), lambda t: (1 + t * t / 4) ** -2.5),
    "exponential": (
        ps.Radial(lambda r: -3 * r),
        None,
        lambda t: abs(t) ** (DIM / 2) * special.kv(DIM / 2, 3 * abs(t)),
    ),
}


def time_sampling():
    for row_count, feature_count in [(1_000_000, 20), (20_000, 1000), (1000, 5)]:
        normal_seconds = time_call(
            partial(np.random.default_rng(0).standard_normal, (row_count, feature_count)), 5
        )[0]
        for name, (h, _, _) in BASE_DENSITIES.items():
            joint = ps.SVMJoint(2.0, 0.3, np.ones(feature_count), h)
            draw = partial(ps.sample_dataset, joint, row_count, seed=0)
            first_seconds, warm_seconds = time_call(draw)[0], time_call(draw, 3)[0]
            yield {
                "rows": row_count,
                "columns": feature_count,
                "h": name,
                "first call": first_seconds,
                "warm call": warm_seconds,
                "warm call / NumPy normals": warm_seconds / normal_seconds,
            }


def integrate_prior(density, upper_limit, tau, omega):
    kink = min(1 / tau, upper_limit)

    def integrate_tilted(cost):
        return integrate.quad(
            lambda t: density(t) * math.exp(-cost * (1 - tau * t)), -upper_limit, kink
        )[0]

    tail_mass = integrate.quad(density, kink, upper_limit)[0]
    plus, minus = tail_mass + integrate_tilted(omega), tail_mass + integrate_tilted(1 - omega)
    return plus / (plus + minus)


def time_class_prior():
    """Time a grid of priors. The scipy.stats baseline is extrapolated from every 97th point."""
    tau, omega = np.meshgrid(np.geomspace(0.1, 20, 100), np.linspace(0.01, 0.99, 100))
    for name, (h, marginal, density) in BASE_DENSITIES.items():
        call = partial(ps.class_prior, tau, omega, h, dim=DIM)
        first_seconds, (warm_seconds, actual) = time_call(call)[0], time_call(call, 10)
        upper_limit = marginal.support()[1] if marginal else math.inf
        integrate_closed_form = np.vectorize(partial(integrate_prior, density, upper_limit))
        seconds, expected = time_call(partial(integrate_closed_form, tau, omega))
        record = {
            "h": name,
            "first call": first_seconds,
            "warm call": warm_seconds,
            "× closed form": seconds / warm_seconds,
        }
        if marginal:
            integrate_scipy_pdf = np.vectorize(partial(integrate_prior, marginal.pdf, upper_limit))
            seconds, subgrid_priors = time_call(
                partial(integrate_scipy_pdf, tau.flat[::97], omega.flat[::97])
            )
            record["× scipy.stats"] = seconds * tau.size / subgrid_priors.size / warm_seconds
        yield record | {"max difference": np.abs(actual - expected).max()}


def time_point_fits():
    """Time fits to a memory map. LinearSVC fits one C; probsvm learns τ, and with h also ω."""
    fits = {
        "fit_ml, h": partial(ps.fit_ml, h=ps.Gaussian()),
        "fit_ml, tau": partial(ps.fit_ml, tau=2.0),
        "fit_map": ps.fit_map,
    }
    for row_count, feature_count in [(1000, 5), (20_000, 100), (1_000_000, 20)]:
        X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.3, np.ones(feature_count)), row_count, seed=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            peer_seconds = time_call(partial(LinearSVC(loss="hinge").fit, X, y))[0]
        with TemporaryDirectory() as directory:
            np.save(f"{directory}/X.npy", X)
            for name, function in fits.items():
                fit = partial(function, np.load(f"{directory}/X.npy", mmap_mode="r"), y)
                tracemalloc.start()
                fit()
                peak_bytes = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
                seconds = time_call(fit)[0]
                yield {
                    "rows": row_count,
                    "columns": feature_count,
                    "fit": name,
                    "seconds": seconds,
                    "LinearSVC": peer_seconds,
                    "speedup": peer_seconds / seconds,
                    "extra memory / X": peak_bytes / X.nbytes,
                }


def compile_gradient_loop(model, X, y, **arguments):
    """Return a compiled loop of 100 gradients of a NumPyro model, as in a sampler."""
    gradient = jax.grad(
        partial(potential_energy, model, (jnp.asarray(X), jnp.asarray(y)), arguments)
    )

    def take_step(_, parameters):
        return jax.tree.map(
            lambda value, change: value - 1e-9 * change, parameters, gradient(parameters)
        )

    loop = jax.jit(lambda parameters: jax.lax.fori_loop(0, 100, take_step, parameters))
    return lambda: jax.block_until_ready(loop({"w": jnp.ones(X.shape[1]), "omega": jnp.zeros(())}))


def compute_intervals_numpy(posterior, X):
    w, omega = (az.extract(posterior, var_names=name).values for name in ("w", "omega"))
    f = X @ w
    probabilities = special.expit((1 - omega) * (1 + f).clip(0) - omega * (1 - f).clip(0))
    return probabilities.mean(axis=1), np.quantile(probabilities, [0.05, 0.95], axis=1)


def time_downstream_calls():
    """Time model gradients, prediction and leave-one-out against their peers."""
    h = ps.Gaussian()
    for row_count in (1000, 20_000):
        X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.3, np.ones(20)), row_count, seed=0)
        posterior = ps.sample_posterior(X, y, h=h, log_likelihood=True, seed=0, progress=False)
        pairs = {
            "svm_model / plain NumPyro": (
                compile_gradient_loop(ps.svm_model, X, y, h=h),
                compile_gradient_loop(plain_joint_model, X, y),
            ),
            "predict_proba / LogisticRegression's": (
                partial(ps.fit_map(X, y).predict_proba, X),
                partial(LogisticRegression().fit(X, y).predict_proba, X),
            ),
            "predict_posterior / NumPy": (
                partial(ps.predict_posterior, posterior, X),
                partial(compute_intervals_numpy, posterior, X),
            ),
            "loo / az.loo": (partial(ps.loo, posterior), partial(az.loo, posterior)),
        }
        for name, calls in pairs.items():
            with warnings.catch_warnings(action="ignore"):
                seconds, peer_seconds = (time_call(call, 2)[0] for call in calls)
            yield {
                "rows": row_count,
                "call / peer": name,
                "seconds": seconds,
                "speedup": peer_seconds / seconds,
            }


def main() -> None:
    parser = build_parser(__doc__)
    parts = {
        "sampling": time_sampling,
        "priors": time_class_prior,
        "fits": time_point_fits,
        "downstream": time_downstream_calls,
    }
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for part in parser.parse_args().parts:
        print(f"\n{part}")
        print_table(parts[part]())


if __name__ == "__main__":
    main()
