"""Figures. Importing any module here loads matplotlib, so do that only when drawing."""
