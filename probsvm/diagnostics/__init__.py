"""Goodness-of-fit tests of the generative model."""
