"""Principal components of the rows, shared between folds."""
