import pytest

import probsvm as ps
from probsvm.cli.options import build_base_density
from probsvm.cli.parser import build_parser

MIXTURE = "--h scale-mixture --component-weights 0.5 0.5 --component-scales 1 3"


def parse_density(command):
    return build_base_density(build_parser().parse_args(command.split()), command.startswith("fit"))


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("fit f --h gaussian", ps.Gaussian(None)),
        ("fit f --h ball", ps.Ball(1.0)),
        ("fit f --h student-t", ps.StudentT(None, None)),
        ("fit f --h student-t --scale 2", ps.StudentT(None, 2.0)),
        ("fit f --h student-t --df 4", ps.StudentT(4, 1.0)),
        ("fit f --h student-t --df 4 --scale learn", ps.StudentT(4, None)),
        ("fit f --h scale-mixture --components 3", ps.GaussianScaleMixture(component_count=3)),
        ("sample", ps.Gaussian(1.0)),
        (f"priors {MIXTURE}", ps.GaussianScaleMixture([0.5, 0.5], [1, 3])),
    ],
)
def test_options_select_the_base_density(command, expected):
    assert repr(parse_density(command)) == repr(expected)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sample --h student-t", "requires --df"),
        ("sample --h scale-mixture --component-scales 1 2", "requires --component-weights"),
        ("priors --scale learn", "applies only to fit"),
        ("fit f --h ball --scale learn", "applies only to fit"),
        ("fit f --h gaussian --df 3", "--df does not apply to --h gaussian"),
        (f"fit f {MIXTURE} --scale 2", "--scale does not apply"),
    ],
)
def test_option_that_does_not_suit_the_density_raises(command, message):
    with pytest.raises(ValueError, match=message):
        parse_density(command)
