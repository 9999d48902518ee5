"""Solvers that find an objective's minimum or a Gaussian approximation to its posterior."""
