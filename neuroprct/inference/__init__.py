"""Tests against chance: permutations, and comparisons of pipelines."""
