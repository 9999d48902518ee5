"""Support vector classification and regression, with hyperparameter selection."""
