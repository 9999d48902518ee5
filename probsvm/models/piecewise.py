"""Densities on the half-line, tabulated once in float64 as piecewise polynomials.

Panels are bisected until a polynomial fits each, which locates the jumps, cusps and thin spherical
shells that Theorem 1 allows. This module runs before tracing; `projections` evaluates its results.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.polynomial import chebyshev, legendre, polynomial
from scipy.special import gammaln, logsumexp, xlogy

type LogDensity = Callable[[np.ndarray], np.ndarray]

_DEGREE = 16
_MAX_PANELS = 2000
_MAX_OCTAVES = 100
"""The scan for mass covers the radii from 2⁻¹⁰⁰ to 2¹⁰⁰."""

# The nodes include both ends of a panel, so that a jump next to an edge is detected.
_NODES = chebyshev.chebpts2(_DEGREE + 1)
_VALUES_TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE)).T
_CHEBYSHEV_TO_MONOMIAL = np.array(
    [np.pad(chebyshev.cheb2poly([0] * k + [1]), (0, _DEGREE - k)) for k in range(_DEGREE + 1)]
)
_MONOMIAL_INTEGRALS = np.where(np.arange(_DEGREE + 1) % 2, 0.0, 2 / np.arange(1, _DEGREE + 2))


@dataclass(frozen=True, eq=False)
class PiecewiseDensity:
    """A normalized density on P panels.

    Attributes
    ----------
    edges : (P + 1,)
    coefficients : (P, 17)
        The density with respect to a local coordinate that runs from −1 to 1 across each panel,
        as a polynomial in that coordinate, constant term first.
    log_total : float
        The log integral of the function that was tabulated.
    """

    edges: np.ndarray
    coefficients: np.ndarray
    log_total: float

    @property
    def masses(self) -> np.ndarray:
        """The probability (P,) of each panel."""
        return self.coefficients @ _MONOMIAL_INTEGRALS

    @property
    def cdf_coefficients(self) -> np.ndarray:
        """The distribution function, in the format of `coefficients`."""
        coefficients = polynomial.polyint(self.coefficients, lbnd=-1, axis=1)
        coefficients[1:, 0] += np.cumsum(self.masses)[:-1]
        return coefficients

    def symmetrize(self) -> "PiecewiseDensity":
        """Return the symmetric density on the real line whose absolute value has this density."""
        edges = np.concatenate([-self.edges[:0:-1], self.edges])
        reflected = self.coefficients[::-1] * (-1) ** np.arange(_DEGREE + 1)
        coefficients = np.concatenate([reflected, self.coefficients]) / 2
        return PiecewiseDensity(edges, coefficients, self.log_total + np.log(2))


def get_gauss_legendre_rule(node_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the Gauss–Legendre nodes and weights on (0, 1)."""
    nodes, weights = legendre.leggauss(node_count)
    return (nodes + 1) / 2, weights / 2


def compute_log_sphere_area(dim: int) -> float:
    """Return the log surface area of the unit sphere in `dim` dimensions."""
    return float(np.log(2) + dim / 2 * np.log(np.pi) - gammaln(dim / 2))


def tabulate_density(
    log_density: LogDensity, *, upper: float = np.inf, points_per_octave: int = 64
) -> PiecewiseDensity:
    """Tabulate an unnormalized density on (0, upper), scanning `points_per_octave` for modes."""
    min_radius, edges = _scan_density(log_density, upper, points_per_octave)
    fit_panels = partial(_fit_panels, log_density, min_radius)
    edges = _balance_panels(_refine_panels(fit_panels, edges))
    series, log_peaks = fit_panels(edges[:-1], edges[1:])
    coefficients = series @ _CHEBYSHEV_TO_MONOMIAL
    log_total = logsumexp(log_peaks, b=coefficients @ _MONOMIAL_INTEGRALS)
    coefficients *= np.exp(log_peaks - log_total)[:, None]
    panel_count = np.flatnonzero(coefficients.any(axis=1))[-1] + 1
    return PiecewiseDensity(edges[: panel_count + 1], coefficients[:panel_count], float(log_total))


def tabulate_radius(log_h: LogDensity, dim: int) -> PiecewiseDensity:
    """Tabulate the density of ‖x‖ under h. Its `log_total` is the log integral of h over ℝⁿ."""
    return tabulate_density(lambda r: compute_log_sphere_area(dim) + xlogy(dim - 1, r) + log_h(r))


def tabulate_projection(log_h: LogDensity, dim: int, radius: PiecewiseDensity) -> PiecewiseDensity:
    """Tabulate the density of |⟨u, x⟩|, p(t) ∝ ∫ h(√(t² + ρ²)) ρⁿ⁻² dρ, on `radius`'s panels."""
    if dim == 1:
        return radius
    nodes, weights = get_gauss_legendre_rule(_DEGREE)
    # For small t the integrand varies on the scale of t, so the edges are graded toward 0.
    edges = np.union1d(radius.edges, radius.edges[1] / 2 ** np.arange(30))

    def compute_log_density(points: np.ndarray) -> np.ndarray:
        t = points.reshape(-1, 1)
        rho_edges = np.sqrt(((edges - t) * (edges + t)).clip(min=0))
        widths = np.diff(rho_edges)
        point, panel = np.nonzero(widths)
        rho = rho_edges[point, panel, None] + widths[point, panel, None] * nodes
        terms = log_h(np.hypot(t[point], rho)) + xlogy(dim - 2, rho)
        log_masses = np.full(widths.shape, -np.inf)
        log_masses[point, panel] = logsumexp(terms, b=widths[point, panel, None] * weights, axis=1)
        return logsumexp(log_masses, axis=1).reshape(points.shape)

    return tabulate_density(compute_log_density, upper=edges[-1], points_per_octave=4)


def _scan_density(log_density: LogDensity, upper: float, rate: int) -> tuple[float, np.ndarray]:
    """Return the smallest radius with mass, and initial edges that include every mode.

    The scan has `rate` points per octave. The density counts as integrable if r·p(r) at both ends
    is 23 nats (1e-10) below its peak. At 37 nats below the peak it is 0 to float64 precision.
    """
    radii = 2 ** (np.arange(-_MAX_OCTAVES * rate, _MAX_OCTAVES * rate + 1) / rate)
    radii = np.unique(radii.clip(max=upper))
    log_mass = log_density(radii) + np.log(radii)
    peak = log_mass.max()
    if peak == -np.inf:
        raise ValueError("h is 0 at every scanned radius. It must be positive on an interval.")
    if peak == np.inf or log_mass[0] >= peak - 23:
        raise ValueError(
            f"h is not integrable: it grows too fast near r = {radii[log_mass.argmax()]:.3g}. "
            "Toward r = 0 it must grow more slowly than r^(−dim)."
        )
    if upper == np.inf and log_mass[-1] >= peak - 23:
        raise ValueError(
            "h is not integrable in this dimension, or its tail is too heavy to integrate: "
            "it must decay faster than r^(−dim − 0.35)."
        )
    has_mass = log_mass > peak - 37
    first, last = np.flatnonzero(has_mass)[[0, -1]]
    padded = np.pad(log_mass, 1, constant_values=-np.inf)
    modes = radii[has_mass & (log_mass > padded[:-2]) & (log_mass >= padded[2:])]
    end = radii[min(last + 1, len(radii) - 1)]
    octaves = np.geomspace(modes[0], end, int(np.ceil(np.log2(end / modes[0]))) + 1)
    return radii[max(first - 1, 0)], np.unique(np.concatenate([[0.0], modes, octaves]))


def _fit_panels(
    log_density: LogDensity, min_radius: float, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each panel's Chebyshev series, relative to its peak, and the log of that peak."""
    points = low[:, None] + (high - low)[:, None] * (_NODES + 1) / 2
    # The density may be infinite at 0, where it has no mass.
    values = log_density(points.clip(min_radius, high[:, None])) + np.log((high - low) / 2)[:, None]
    log_peaks = values.max(axis=1).clip(min=-1e300)  # Avoids ∞ − ∞ in a panel without mass.
    return np.exp(values - log_peaks[:, None]) @ _VALUES_TO_CHEBYSHEV, log_peaks


def _refine_panels(fit_panels: Callable[..., tuple], edges: np.ndarray) -> np.ndarray:
    """Bisect each panel until its relative error × √(mass) is 3e-10, or its width is rounding."""
    low, high = edges[:-1], edges[1:]
    log_accepted = -np.inf
    while len(low):
        series, log_peaks = fit_panels(low, high)
        log_fraction = log_peaks - np.logaddexp(log_accepted, logsumexp(log_peaks))
        error = np.abs(series[:, -2:]).sum(axis=1) * np.exp(log_fraction / 2)
        rejected = (error > 3e-10) & (high - low > 1e-13 * high)
        log_accepted = np.logaddexp(log_accepted, logsumexp(np.where(rejected, -np.inf, log_peaks)))
        middle = (low[rejected] + high[rejected]) / 2
        edges = np.union1d(edges, middle)
        low, high = np.append(low[rejected], middle), np.append(middle, high[rejected])
        if len(edges) > _MAX_PANELS:
            raise ValueError(
                "h is not smooth enough to integrate. It may have up to about 20 jumps or cusps, "
                "and must be computed in the precision of its argument."
            )
    return edges


def _balance_panels(edges: np.ndarray) -> np.ndarray:
    """Bisect panels over 2.5 times as wide as a neighbor, so a boundary layer spans at most two."""
    while True:
        widths = np.diff(edges)
        padded = np.pad(widths, 1, constant_values=np.inf)
        is_wide = widths > 2.5 * np.minimum(padded[:-2], padded[2:])
        if not is_wide.any():
            return edges
        edges = np.union1d(edges, edges[:-1][is_wide] + widths[is_wide] / 2)
