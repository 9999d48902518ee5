"""Maximum-margin clustering and semi-supervised classification."""
