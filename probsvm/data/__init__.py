"""Conversion of files, arrays and data frames to validated numeric data."""
