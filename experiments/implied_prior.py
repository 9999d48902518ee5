"""How the class prior that ω implies depends on h, τ and the dimension.

Each h is compared at the same τσ, where σ is the standard deviation of ⟨u, x⟩ under it.
"""

import numpy as np

import probsvm as ps
from experiments.harness import build_parser, print_table

EXPONENTIAL = ps.Radial(lambda r: -r)


def generate_densities():
    """Yield (name, h, dim, σ)."""
    yield "Gaussian", ps.Gaussian(), 1, 1.0
    yield "Student t, df 3", ps.StudentT(3), 1, np.sqrt(3)
    for dim in (1, 10, 1000):
        yield f"ball, n = {dim}", ps.Ball(), dim, (dim + 2) ** -0.5
    for dim in (1, 10, 1000):
        yield f"exp(−r), n = {dim}", EXPONENTIAL, dim, np.sqrt(dim + 1)


def main() -> None:
    build_parser(__doc__).parse_args()
    scaled_taus = np.array([0.1, 1, 3, 20])
    for omega in (0.6, 0.9, 0.999):
        print(f"\np(y = +1) at ω = {omega}; the prior at 1 − ω is its complement")
        print_table(
            {"h": name}
            | {
                f"τσ = {tau_sigma:g}": ps.class_prior(tau_sigma / sigma, omega, h, dim=dim)
                for tau_sigma in scaled_taus
            }
            for name, h, dim, sigma in generate_densities()
        )


if __name__ == "__main__":
    main()
