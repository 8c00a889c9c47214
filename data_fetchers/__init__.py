"""Scripts that turn a public data set into a folder that `neuroprct run` reads."""
