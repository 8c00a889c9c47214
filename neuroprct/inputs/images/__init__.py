"""Volumes and pictures to rows of features: reading, masking and preprocessing."""
