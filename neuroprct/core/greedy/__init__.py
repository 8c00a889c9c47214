"""Greedy forward selection, and the ensemble of its models."""
