"""A table of text, and what its columns say: labels, ids, confounds, features and paths."""
