"""Figures, drawn from arrays, images and DataFrames. Importing a module here loads matplotlib."""
