"""A whole analysis: every method through the loop and the tests, gathered as results."""
