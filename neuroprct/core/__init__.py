"""Arrays in, arrays out. Knows nothing of files, images, pandas or estimators."""
