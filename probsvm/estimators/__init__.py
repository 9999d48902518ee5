"""Thin scikit-learn classes over `probsvm.inference`."""
