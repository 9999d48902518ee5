"""The entry points, which connect data, objectives, solvers and results."""
