"""Every estimator that the package exports, so that a new one is tested without being listed."""

from sklearn.base import BaseEstimator

import neuroprct

QUICK = {"n_jobs": 1, "n_pairs": 10, "n_iterations": 5}
"""Parameters that cost time and change no behaviour, for whichever estimator has them."""


def exported():
    classes = [getattr(neuroprct, name) for name in neuroprct.__all__]
    classes.remove(neuroprct.ComBat)  # it cannot run without sites, so test_combat.py supplies them
    estimators = [each() for each in classes if isinstance(each, type) and issubclass(each, BaseEstimator)]
    return [
        each.set_params(**{name: value for name, value in QUICK.items() if name in each.get_params()})
        for each in estimators
    ]
