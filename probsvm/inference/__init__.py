"""Objectives, solvers, samplers, results and the fitting entry points."""
