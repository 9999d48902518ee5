"""Tuning values of the samplers."""

from dataclasses import dataclass

from probsvm.utils.options import Options
from probsvm.utils.validation import validate_fraction


@dataclass(frozen=True, kw_only=True)
class SamplerOptions(Options):
    """Tuning values of the samplers, applied with `use_options`.

    Parameters
    ----------
    proposals_per_effective_draw : float
        The independence sampler thins by this multiple of its estimated autocorrelation time if
        it evaluates at most `max_small_rows` rows. More thinning pays while proposals are cheap.
    active_set_proposals_per_effective_draw, large_proposals_per_effective_draw : float
        The same for more rows, with and without an active set.
    max_small_rows : int
    max_thinning : float
        If the independence sampler needs more proposals for each draw, HMC is used. If that needs
        more transitions, NUTS is.
    max_weight_ratio : float
        HMC is also used if one proposal's importance weight exceeds the mean weight by this factor
        times the autocorrelation time.
    independence_warmup_steps : int
    hmc_warmup_draws, nuts_warmup_draws, adaptive_warmup_draws : int
        The warm-up of each of HMC's short chains; of NUTS if the pilot run finds a nearly Gaussian
        posterior; and otherwise of NUTS with mass matrix adaptation.
    hmc_acceptance, nuts_acceptance, adaptive_acceptance : float
        Their target acceptance rates, below 1.
    hmc_trajectory_length : float
        In whitened coordinates. Slightly over π/2 decorrelates a Gaussian.
    hmc_smoothing : float
        HMC's forces smooth each kink over this multiple of the distance that a score moves in a
        step.
    hmc_jitter : float
        The largest relative change in the length of a trajectory, below 1.
    max_hmc_steps : int
        The limit on the gradients in one trajectory.
    min_effective_fraction : float
        If HMC's ratio of effective to total draws is lower, it runs again with thinning. After a
        divergence it runs again with shorter steps.
    max_hmc_runs : int
        After this many runs, NUTS is used.
    max_rounding_error : float
        Row losses are computed in float32 if that changes their sum by fewer nats.
    max_expansion_columns : int
        Up to this many columns, the independence sampler replaces most of eq. 10's rows by a cubic
        polynomial, whose cost grows as the cube of that number.
    expansion_coverage : float
        The fraction of proposals at which that polynomial is valid, below 1.
    max_threaded_entries : int
        If a gradient reads more entries of the design matrix, NUTS's chains are vectorized to
        share each pass over the rows. Otherwise each chain has a thread.
    min_mode_distance : float
        Modes that are fewer standard deviations apart share one component of the proposal.
    max_mode_log_ratio : float
        A mode whose estimated mass is lower than the largest by more nats is ignored.

    Examples
    --------
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [1.0, 1.0]), 500, seed=0)
    >>> with ps.use_options(ps.SamplerOptions(proposals_per_effective_draw=5.0)):
    ...     posterior = ps.sample_posterior(X, y, seed=0)
    >>> int(posterior.sample_stats["n_steps"].min()) > 5
    True
    """

    proposals_per_effective_draw: float = 2.2
    active_set_proposals_per_effective_draw: float = 1.3
    large_proposals_per_effective_draw: float = 0.75
    max_small_rows: int = 8192
    max_thinning: float = 24.0
    max_weight_ratio: float = 25.0
    independence_warmup_steps: int = 32
    hmc_warmup_draws: int = 24
    nuts_warmup_draws: int = 100
    adaptive_warmup_draws: int = 600
    hmc_acceptance: float = 0.78
    nuts_acceptance: float = 0.8
    adaptive_acceptance: float = 0.92
    hmc_trajectory_length: float = 1.85
    hmc_smoothing: float = 0.8
    hmc_jitter: float = 0.25
    max_hmc_runs: int = 4
    max_hmc_steps: int = 64
    min_effective_fraction: float = 0.35
    max_rounding_error: float = 0.005
    max_expansion_columns: int = 48
    expansion_coverage: float = 0.999
    max_threaded_entries: int = 2**17
    min_mode_distance: float = 3.0
    max_mode_log_ratio: float = 12.0

    def __post_init__(self) -> None:
        super().__post_init__()
        rates = "hmc_acceptance", "nuts_acceptance", "adaptive_acceptance"
        for name in (*rates, "hmc_jitter", "expansion_coverage"):
            validate_fraction(name, getattr(self, name))
