"""Finding rows that would spoil a result: near-copies and outliers."""
