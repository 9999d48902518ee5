"""Support vector machines as probability models.

Every name loads on first use, so importing the package is instant and changes no global state.
"""

lazy from probsvm.data.io.libsvm import read_libsvm
lazy from probsvm.data.io.tables import read_table
lazy from probsvm.diagnostics.check import check_model
lazy from probsvm.diagnostics.report import ModelCheck
lazy from probsvm.diagnostics.tables.comparison import TableComparison, compare_tables
lazy from probsvm.estimators.bayesian_svc import BayesianSVC
lazy from probsvm.estimators.clustering import MaxMarginClustering
lazy from probsvm.estimators.gp_regressor import GPRegressor
lazy from probsvm.estimators.kernel_features import KernelFeatures
lazy from probsvm.estimators.probabilistic_svc import ProbabilisticSVC
lazy from probsvm.estimators.probabilistic_svr import ProbabilisticSVR
lazy from probsvm.estimators.semi_supervised import SemiSupervisedSVC
lazy from probsvm.inference.fitting.clustering.cml import CMLFit, fit_cml
lazy from probsvm.inference.fitting.clustering.options import ClusteringOptions
lazy from probsvm.inference.fitting.generative.numpyro_model import svm_model
lazy from probsvm.inference.fitting.generative.point import fit_map, fit_ml
lazy from probsvm.inference.fitting.generative.posterior import sample_posterior
lazy from probsvm.inference.fitting.svm.linear import SVMFit, fit_svm
lazy from probsvm.inference.fitting.svm.path import SVMPath, svm_path
lazy from probsvm.inference.fitting.svm.selection import Selection, select_C, select_tau
lazy from probsvm.inference.results.comparison import Loo, compare, loo
lazy from probsvm.inference.results.fit import Fit
lazy from probsvm.inference.results.implied import (
    bayes_error,
    class_integrals,
    class_prior,
    offset_for_prior,
    omega_for_prior,
    tau_for_bayes_error,
)
lazy from probsvm.inference.results.implied_posterior import sample_implied_prior
lazy from probsvm.inference.results.prediction import posterior_intervals, predict_posterior
lazy from probsvm.inference.samplers.options import SamplerOptions
lazy from probsvm.inference.solvers.options import SolverOptions
lazy from probsvm.inference.solvers.search_options import SearchOptions
lazy from probsvm.models.base_density import RadialDensity
lazy from probsvm.models.elliptical import Elliptical
lazy from probsvm.models.gaussian_scale_mixture import GaussianScaleMixture
lazy from probsvm.models.joint import SVMJoint
lazy from probsvm.models.noise import EpsilonInsensitive
lazy from probsvm.models.packing import pack, unpack
lazy from probsvm.models.priors import Isotropic, Priors
lazy from probsvm.models.radial_densities import Ball, Gaussian, Radial
lazy from probsvm.models.student_t import StudentT
lazy from probsvm.plots.diagnostics import plot_reliability, plot_scores, plot_weights
lazy from probsvm.plots.export import save_figures
lazy from probsvm.plots.plane import plot_boundary, plot_posterior_boundary
lazy from probsvm.plots.tables import plot_table_comparison
lazy from probsvm.plots.theory import plot_model, plot_path, plot_prior_by_omega, plot_prior_by_tau
lazy from probsvm.row_model.options import RowModelOptions
lazy from probsvm.serialization.archive import load, save
lazy from probsvm.synthesis.datasets import sample_dataset
lazy from probsvm.utils.exceptions import FitWarning
lazy from probsvm.utils.options import use_options

__all__ = [
    "Ball",
    "BayesianSVC",
    "CMLFit",
    "ClusteringOptions",
    "Elliptical",
    "EpsilonInsensitive",
    "Fit",
    "FitWarning",
    "GPRegressor",
    "Gaussian",
    "GaussianScaleMixture",
    "Isotropic",
    "KernelFeatures",
    "Loo",
    "MaxMarginClustering",
    "ModelCheck",
    "Priors",
    "ProbabilisticSVC",
    "ProbabilisticSVR",
    "Radial",
    "RadialDensity",
    "RowModelOptions",
    "SVMFit",
    "SVMJoint",
    "SVMPath",
    "SamplerOptions",
    "SearchOptions",
    "Selection",
    "SemiSupervisedSVC",
    "SolverOptions",
    "StudentT",
    "TableComparison",
    "bayes_error",
    "check_model",
    "class_integrals",
    "class_prior",
    "compare",
    "compare_tables",
    "fit_cml",
    "fit_map",
    "fit_ml",
    "fit_svm",
    "load",
    "loo",
    "offset_for_prior",
    "omega_for_prior",
    "pack",
    "plot_boundary",
    "plot_model",
    "plot_path",
    "plot_posterior_boundary",
    "plot_prior_by_omega",
    "plot_prior_by_tau",
    "plot_reliability",
    "plot_scores",
    "plot_table_comparison",
    "plot_weights",
    "posterior_intervals",
    "predict_posterior",
    "read_libsvm",
    "read_table",
    "sample_dataset",
    "sample_implied_prior",
    "sample_posterior",
    "save",
    "save_figures",
    "select_C",
    "select_tau",
    "svm_model",
    "svm_path",
    "tau_for_bayes_error",
    "unpack",
    "use_options",
]
