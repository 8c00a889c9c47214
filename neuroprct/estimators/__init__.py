"""Thin scikit-learn classes over `core`, a file to a method."""
