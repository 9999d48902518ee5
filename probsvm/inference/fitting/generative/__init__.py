"""Point fits and posteriors of the generative model."""
