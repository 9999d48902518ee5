"""Losses, likelihoods and priors: the functions that are minimized or sampled."""
