"""The linear support vector machine, for many folds at once, and recursive feature elimination."""
