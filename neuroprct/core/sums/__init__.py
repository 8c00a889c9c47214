"""Sums and products over sets of rows, from which the statistics are made."""
