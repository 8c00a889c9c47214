"""The results of an analysis, in memory and as a saved folder."""
