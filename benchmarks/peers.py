"""What other code needs for one fit of each method and its SVM, and what bare arithmetic needs."""

from functools import partial

import numpy as np
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectFdr, SelectFpr, SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks import peers_multivariate
from benchmarks.timing import seconds
from neuroprct.core.run import single_threaded_blas
from tests import oracle


def one_fit(method: str, X, y, halves: int, repeats: int = 3) -> float:
    """Seconds on one thread. pLDA and pLR exist only as the manual's loops, over so many `halves`.

    Where a peer's selection is only timed in part, its SVM gets a hundredth of the features.
    """
    steps = {
        "ttest": [SelectFpr(), StandardScaler()],
        "ttest-top": [SelectKBest(k=min(400, X.shape[1])), StandardScaler()],
        "ttest-fdr": [SelectFdr()],
        "ispca": [PCA()],
        "none": [StandardScaler()],
    }
    with single_threaded_blas():
        if method == "greedy":
            return peers_multivariate.one_fit(method, X, y)
        if method not in steps:
            some = np.asarray(X)[:, : max(1, X.shape[1] // 100)]
            if method in ("plda", "plr"):
                selecting = _manual_halves(method, np.asarray(X, np.float64), y > 0) * halves
            else:
                selecting = peers_multivariate.one_fit(method, X, y)
            return selecting + one_fit("none", some, y, 0, repeats)
        if method.startswith("ttest") and not steps[method][0].fit(X, y).get_support().any():
            steps[method] = [SelectKBest(k=1), StandardScaler()]  # an empty selection would stop the pipeline
        # LIBSVM makes its own products slowly, so wide rows are quicker with a Gram matrix from BLAS.
        kernels = [lambda left, right: left @ right.T] + ["linear"] * (X.size < 10**7)
        pipelines = (make_pipeline(*steps[method], SVC(kernel=k, class_weight="balanced")) for k in kernels)
        return min(seconds(partial(pipeline.fit, X, y), repeats) for pipeline in pipelines)


def _manual_halves(method: str, X, y, timed: int = 5) -> float:
    support, lam = (oracle.plda_support, 0.3) if method == "plda" else (oracle.plr_support, 3.0)
    halves = oracle.draw_halves(y, timed, np.random.default_rng(0))
    return seconds(lambda: oracle.selection_counts(X, y, halves, lambda X, y: support(X, y, lam)), 2) / timed


def passes(method: str, n: int, p: int, fits: int, pools: int) -> float:
    """The products of a vector with the whole matrix that a method cannot do without.

    A set of rows needs two, for its sums and squares. The iterative methods get the least that checking
    their answers would take: a product for each penalty, for each step of a path or for each round.
    """
    return {
        "plda": 2 * 200 * pools,
        "plr": 2 * 200 * pools,
        "ispca": min(n, p) / 2 + fits * 4 * min(n, p) ** 2 / (n * p),
        "lasso": (2 + 10) * 200 * pools / 2,
        "randomized-lasso": (2 + 10) * 200 * pools / 2,
        "scors": (40 if p > 10 * n else 1) * min(n, p) * fits,
        "b-scors": 40 * min(n / 2, p) * pools,
        "rfe": (n / 2 + 10 / 2) * fits,
        "searchlight": 5 * 3 * fits,
        "greedy": 30 * 9 * 2 * fits,
    }.get(method, 2 * fits)


def arithmetic(method: str, n: int, p: int, fits: int, pools: int, kept: float, cores: int) -> float:
    """Seconds for `passes`, and each fit's Gram matrix of `kept` features, at BLAS's float64 rate."""
    square = np.ones((600, 600))
    with single_threaded_blas():
        rate = cores * 600**3 / seconds(lambda: square @ np.ones((600, 600)), 5)
    return (passes(method, n, p, fits, pools) * n * p + fits * n * kept * min(n, kept) / 2) / rate
