"""Ridge regression, for numbers and for classes."""
