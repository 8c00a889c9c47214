"""Limits and levels that the command and the report need without loading anything large."""

MOST_SOURCES = 12
"""More values of --images than this are a list of files, given by mistake."""

RELATED_AT = 0.1
"""The level of the test that one of several sources must pass to get its full weight; see `joined_fits`."""

FEWEST_UNITS_TO_CENTRE = 5
"""A left-out site of fewer units is not centred: its mean would hold too much of each one's signal."""
