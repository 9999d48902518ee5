"""Readers and writers of tables (CSV, xlsx, Parquet) and LIBSVM files."""
