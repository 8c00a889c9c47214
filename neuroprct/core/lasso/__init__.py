"""The lasso on half-samples and on random subspaces."""
