"""Folds, the one cross-validation loop, and tuning, for any method."""
