"""General-purpose helpers that depend on no other part of probsvm."""
