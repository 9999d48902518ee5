"""Fitted models, posterior data, predictions and implied class priors."""
