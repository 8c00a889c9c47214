"""The toolbox manual, transcribed plainly: one loop for each loop, and no shortcut.

It shares no code with the package. The benchmarks time it as the baseline.
"""

import numpy as np
from scipy import interpolate, stats
from sklearn.svm import SVC


def class_statistics(X, y):
    """The two mean vectors, the within-class sums of squares, and which features vary at all."""
    positive, negative = X[y], X[~y]
    m1, m2 = positive.mean(axis=0), negative.mean(axis=0)
    positive -= m1
    negative -= m2
    within = np.einsum("ij,ij->j", positive, positive) + np.einsum("ij,ij->j", negative, negative)
    rounding = 1e-20 * (m1**2 + m2**2)
    within[within <= rounding] = 0
    return m1, m2, within, (within > 0) | ((m1 - m2) ** 2 > rounding)


def soft(values, threshold):
    return np.sign(values) * np.maximum(np.abs(values) - threshold, 0)


def plda(m1, m2, s, lam, thresh=1e-7):
    """The direction v, and the number of iterations. Features with s = 0 get 0."""
    v, usable = np.zeros(len(s)), s > 0
    z = (m1 - m2)[usable] / np.sqrt(s[usable])
    if not z.any():
        return v, 0
    u, iteration = z / np.linalg.norm(z), 0
    while iteration < 1000:
        iteration += 1
        w = soft(z * (z @ u), lam)
        if not w.any():
            return v, iteration
        previous, u = u, w / np.linalg.norm(w)
        if abs(1 - abs(u @ previous)) < thresh:
            break
    v[usable] = u / np.sqrt(s[usable])
    return v, iteration


def plda_support(X, y, lam, thresh=1e-7):
    m1, m2, within, varies = class_statistics(X, y)
    return varies & ((plda(m1, m2, within * varies, lam, thresh)[0] != 0) | (within == 0))


def plda_lambda_max(X, y):
    """The highest tau (z.u(tau)), by brute force."""
    m1, m2, within, varies = class_statistics(X, y)
    usable = varies & (within > 0)
    z = np.abs(m1 - m2)[usable] / np.sqrt(within[usable])
    if not z.any():
        return 0.0
    taus = np.linspace(0, z.max(), 8192, endpoint=False)
    w = soft(z, taus[:, None])
    return max((taus * (w @ z) / np.linalg.norm(w, axis=1)).max(), z.max() ** 2)


def plr_products(X, y):
    mean = X.mean(axis=0)
    centred = X - mean
    sd = np.sqrt(np.einsum("ij,ij->j", centred, centred) / (len(y) - 1))
    return np.abs((y - y.mean()) @ centred) / np.where(sd > 1e-10 * np.abs(mean), sd, np.inf)


def plr_support(X, y, lam):
    return plr_products(X, y) > lam / 2 * (1 + 1e-9)


def plr_lambda_max(X, y):
    return 2 * plr_products(X, y).max()


def t_test(X, y, lost_dof=0):
    """|t| and p. A constant feature gets NaN."""
    m1, m2, within, varies = class_statistics(X, y)
    dof = len(y) - 2 - lost_dof
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.abs(m1 - m2) / np.sqrt(within / dof * (1 / y.sum() + 1 / (~y).sum()))
    t[~varies] = np.nan
    return t, 2 * stats.t.sf(t, dof)


def top_support(X, y, count):
    t = t_test(X, y)[0].round(9)
    support = np.zeros(len(t), bool)
    support[np.argsort(-t, kind="stable")[:count]] = True
    return support & ~np.isnan(t)


def fdr_support(X, y, alpha, lost_dof=0):
    p = t_test(X, y, lost_dof)[1]
    ordered = np.sort(p)
    passing = ordered[ordered <= alpha * np.arange(1, len(p) + 1) / len(p)]
    return p <= passing.max(initial=-1)


def adjust(X, train, confounds=None):
    """Fill with the training means, then remove the confounds by least squares on the training rows."""
    X = np.array(X, np.float64)
    for column in X.T if np.isnan(X).any() else ():
        present = column[train][~np.isnan(column[train])]
        column[np.isnan(column)] = (present.mean() if np.ptp(present) else present[0]) if len(present) else 0
    if confounds is not None:
        design = confounds - confounds[train].mean(axis=0)
        X -= design @ np.linalg.lstsq(design[train], X[train] - X[train[0]], rcond=1e-10)[0]
    return X


def natural_spline(values, training_values):
    """SciPy's natural cubic splines, with knots at four quantiles of the training values."""
    knots = np.quantile(training_values, [0.05, 0.35, 0.65, 0.95])
    spline = interpolate.CubicSpline(knots, np.eye(4)[:, 1:], bc_type="natural")
    inside = np.clip(values, knots[0], knots[-1])
    return spline(inside) + spline(inside, 1) * (values - inside)[:, None]


def draw_halves(y, count, random):
    """Half of each group's rows, `count` times."""
    groups = np.flatnonzero(y), np.flatnonzero(~y)
    return [
        np.concatenate([random.permutation(rows)[: len(rows) // 2] for rows in groups]) for _ in range(count)
    ]


def selection_counts(X, y, halves, support, confounds=None):
    """How many of the halves select each feature; `support(X, y)` is the base selector."""
    counts = np.zeros(X.shape[1], int)
    plain = confounds is None and X.dtype == np.float64 and not np.isnan(X).any()
    for rows in halves:
        counts += support((X if plain else adjust(X, rows, confounds))[rows], y[rows])
    return counts


def ispca(X, m=0):
    """The projection matrix, the share of variance kept, and the mean."""
    mean = X.mean(axis=0)
    centred = X - mean
    values, vectors = np.linalg.eigh(centred @ centred.T / (len(X) - 1))
    order = np.argsort(-values)
    order = order[values[order] > 1e-10 * values.max()]
    kept = order[: len(order) - m] if m >= 0 else order[-m:]
    V = centred.T @ vectors[:, kept] / np.sqrt(values[kept] * (len(X) - 1))
    return V, values[kept].sum() / values[order].sum(), mean


def lda_decisions(test, train, y):
    m1, m2, within, varies = class_statistics(train, y)
    floor = 1e-9 * (m1 - m2) ** 2 * y.sum() * (~y).sum() / len(y)
    variance = np.where(varies, np.maximum(within, floor), np.inf) / (len(y) - 2)
    return (((test - m2) ** 2 - (test - m1) ** 2) / variance).sum(axis=1) / 2


def svm_decisions(test, train, y, C=1.0, common_scale=False, tol=1e-6):
    """LIBSVM's weights, with the intercept in the middle of the interval that minimises the loss."""
    varies = (train[0] != train).any(axis=0)
    if not varies.any():
        return np.zeros(len(test))
    sd = train.std(axis=0, ddof=1)
    sd = np.where(varies, np.sqrt(np.mean(sd[varies] ** 2)) if common_scale else sd, np.inf)
    mean = train.mean(axis=0)
    scaled = (train - mean) / sd
    weights = SVC(kernel="linear", C=C, class_weight="balanced", tol=tol).fit(scaled, y).coef_[0]
    return (test - mean) / sd @ weights + middle_intercept(scaled @ weights, y)


def middle_intercept(outputs, y):
    sign, cost = np.where(y, 1, -1), np.where(y, 1 / y.sum(), 1 / (~y).sum())
    kinks = sign - outputs
    losses = np.array([cost @ np.maximum(0, 1 - sign * (outputs + intercept)) for intercept in kinks])
    best = kinks[losses <= losses.min() + 1e-12]
    return (best.min() + best.max()) / 2
