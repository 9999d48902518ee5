"""The input of the samplers, as `sample_posterior` builds it."""

import probsvm as ps
from probsvm.inference.fitting.generative.optimization import optimize_model
from probsvm.inference.fitting.generative.preparation import validate_inputs
from probsvm.inference.samplers.preconditioning import build_sampling_problem


def build_problem(X, y, **model):
    defaults = {"h": None, "tau": None, "omega": "auto", "offset": "auto", "priors": ps.Priors()}
    return build_sampling_problem(*optimize_model(*validate_inputs(X, y, **defaults | model)))
