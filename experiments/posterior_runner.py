"""One timed posterior, for `benchmark_posterior`, which runs this file in a fresh process.

Each method imports its own library before the clock starts, so that other environments can run it.
"""

import json
import resource
import sys
import time
from pathlib import Path

import numpy as np


def prepare_probsvm(data, likelihood, sampler, chains):
    from probsvm import Gaussian, sample_posterior

    X, y, h = data["X"], data["y"], Gaussian() if likelihood == "joint" else None

    def draw_samples():
        tree = sample_posterior(X, y, h=h, sampler=sampler, chains=chains, seed=0, progress=False)
        return tree.posterior["w"].values, tree.sample_stats.attrs["sampler"]

    return draw_samples


def prepare_numpyro(data, likelihood, chain_method, chains):
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist
    from jax.scipy.special import log_ndtr, ndtr
    from numpyro.infer import MCMC, NUTS

    def joint_model(X, y):
        n = X.shape[1]
        w = numpyro.sample("w", dist.ImproperUniform(dist.constraints.real_vector, (), (n,)))
        tau = jnp.linalg.norm(w)
        log_prior = dist.LogNormal(np.log(2), 1.25).log_prob(tau) - (n - 1) * jnp.log(tau)
        omega = numpyro.sample("omega", dist.Beta(2, 2))
        costs = jnp.stack([omega, 1 - omega])
        tilted = jnp.exp((costs * tau) ** 2 / 2 - costs + log_ndtr(1 / tau - costs * tau))
        losses = jnp.where(y > 0, omega, 1 - omega) * jnp.maximum(0, 1 - y * (X @ w))
        log_normalizer = -jnp.log(jnp.sum(ndtr(-1 / tau) + tilted))
        numpyro.factor("rows", log_prior + len(y) * log_normalizer - losses.sum())

    def conditional_model(Z, y, typical_scale):
        scale = typical_scale / jnp.sqrt(numpyro.sample("precision", dist.Gamma(1, 1)))
        w = numpyro.sample("w", dist.Normal(0, scale).expand([Z.shape[1]]))
        f = Z @ w + numpyro.sample("offset", dist.Normal(0, 10))
        omega = numpyro.sample("omega", dist.Beta(2, 2))
        log_odds = (1 - omega) * jnp.maximum(0, 1 + f) - omega * jnp.maximum(0, 1 - f)
        numpyro.sample("y", dist.BernoulliLogits(log_odds), obs=(y + 1) // 2)

    model, names = joint_model, ("X", "y")
    if likelihood == "conditional":
        model, names = conditional_model, ("Z", "y", "typical_scale")
    arguments = [data[name] for name in names]

    def draw_samples():
        lengths = {"num_warmup": 500, "num_samples": 1000, "num_chains": chains}
        mcmc = MCMC(NUTS(model), **lengths, chain_method=chain_method, progress_bar=False)
        mcmc.run(jax.random.key(0), *map(jnp.asarray, arguments))
        return np.asarray(mcmc.get_samples(group_by_chain=True)["w"]), "nuts"

    return draw_samples


def prepare_nutpie(data, likelihood, backend, chains):
    import nutpie
    import pymc as pm

    if likelihood != "conditional":
        raise ValueError(f"nutpie has only the conditional model, but got {likelihood!r}.")
    Z, y, typical_scale = data["Z"], data["y"], float(data["typical_scale"])

    def draw_samples():
        with pm.Model() as model:
            scale = typical_scale / pm.math.sqrt(pm.Gamma("precision", 1, 1))
            w = pm.Normal("w", 0, scale, shape=Z.shape[1])
            f = pm.math.dot(Z, w) + pm.Normal("offset", 0, 10)
            omega = pm.Beta("omega", 2, 2)
            log_odds = (1 - omega) * pm.math.maximum(0, 1 + f) - omega * pm.math.maximum(0, 1 - f)
            pm.Bernoulli("y", logit_p=log_odds, observed=(y + 1) // 2)
        compiled = nutpie.compile_pymc_model(model, backend=backend)
        trace = nutpie.sample(compiled, draws=1000, chains=chains, seed=0, progress_bar=False)
        return trace.posterior["w"].values, "nuts"

    return draw_samples


METHODS = {
    "auto": (prepare_probsvm, "auto"),
    "nuts": (prepare_probsvm, "nuts"),
    "baseline": (prepare_probsvm, "auto"),
    "plain": (prepare_numpyro, "sequential"),
    "vectorized": (prepare_numpyro, "vectorized"),
    "nutpie": (prepare_nutpie, "numba"),
}


def main() -> None:
    directory, likelihood, method, chains = sys.argv[1:]
    prepare, variant = METHODS[method]
    with np.load(Path(directory, "data.npz")) as data:
        draw_samples = prepare(data, likelihood, variant, int(chains))
    initial_kilobytes, start = _get_peak_kilobytes(), time.perf_counter()
    w, sampler = draw_samples()
    record = {"sampler": sampler, "seconds": time.perf_counter() - start}
    record["extra MB"] = (_get_peak_kilobytes() - initial_kilobytes) / 1000
    np.save(Path(directory, "w.npy"), w)
    Path(directory, "record.json").write_text(json.dumps(record))


def _get_peak_kilobytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    main()
