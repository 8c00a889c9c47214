"""The cross-validation loop, tuning, permutations and scores, for any method."""
