"""The baseline: pipelines that see the confounds alone, against which the others are judged."""

BASELINE = "confounds"
"""The method name of the baseline's rows in every table."""
