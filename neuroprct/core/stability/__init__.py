"""Stability selection: half-samples, the rules that select in each, and the count of their votes."""
