"""From an objective to posterior draws."""
