from concurrent.futures import ThreadPoolExecutor

import pytest

from probsvm import SamplerOptions, SolverOptions, use_options


def test_options_apply_to_the_innermost_block_of_the_current_thread():
    outer, inner = SamplerOptions(hmc_warmup_draws=50), SamplerOptions(hmc_warmup_draws=25)
    with use_options(outer), ThreadPoolExecutor(1) as pool:
        with use_options(inner):
            assert SamplerOptions.get_active() is inner
            assert SolverOptions.get_active() == SolverOptions()
        assert SamplerOptions.get_active() is outer
        assert pool.submit(SamplerOptions.get_active).result() == SamplerOptions()
    assert SamplerOptions.get_active() == SamplerOptions()


@pytest.mark.parametrize(
    ("name", "value"), [("hmc_warmup_draws", 2.5), ("max_thinning", 0), ("hmc_acceptance", 1.0)]
)
def test_invalid_option_raises_with_its_name(name, value):
    with pytest.raises(ValueError, match=name):
        SamplerOptions(**{name: value})
