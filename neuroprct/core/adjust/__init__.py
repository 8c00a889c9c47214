"""Filling missing cells and removing confounds, as each fit's own rows dictate."""
