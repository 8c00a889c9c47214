"""Penalised LDA as a loop over one number.

With z = d / sqrt(W), each step is u <- soft(z (z.u), lam), normalised. Every such u is proportional to
soft(z, tau), so only tau = lam / (z.u) has to be iterated, and the support is |z| > tau.

With e = soft(|z|, tau), `first` is the sum of e and `second` the sum of e^2. Since |z| = e + tau on the
support, z.u = (second + tau first) / sqrt(second).

The functions take rows of |z|. Constant features (-1) and perfect ones (infinite) stay out of the norms.
"""

import numpy as np

from neuroprct.core.compiled import kernel, summing_kernel

MAX_ITERATIONS = 1000
BINS = 2048
INFINITY = np.float32(np.inf)
"""In float32, so that scores can be compared with it as they are."""


@summing_kernel
def _excess(scores: np.ndarray, tau: float) -> tuple[float, float]:
    """The sum and the sum of squares of soft(|z|, tau)."""
    first = second = 0.0
    for j in range(len(scores)):
        score = scores[j] if scores[j] < INFINITY else -scores[j]
        excess = score - tau
        excess = excess if excess > 0 else 0.0
        first += excess
        second += excess * excess
    return first, second


@kernel
def cutoffs(scores: np.ndarray, lam: np.ndarray, thresh: float) -> tuple[np.ndarray, np.ndarray]:
    """Iterate pLDA on each row of scores.

    Parameters
    ----------
    scores : ndarray of shape (n_sets, n_features)
    lam : ndarray of shape (n_sets,)
    thresh : float
        It stops when the cosine between successive directions is within this of 1.

    Returns
    -------
    taus, iterations : ndarray of shape (n_sets,)
        The final tau, and the number of steps that led to it.
    """
    taus = np.zeros(len(scores))
    iterations = np.zeros(len(scores), np.int64)
    spare = np.empty(scores.shape[1], scores.dtype)
    for row in range(len(scores)):
        tau = 0.0
        active = scores[row]
        first, second = _excess(active, tau)
        while second > 0 and iterations[row] < MAX_ITERATIONS:
            iterations[row] += 1
            previous_tau = tau
            previous_norm = np.sqrt(second)
            tau = lam[row] * previous_norm / (second + tau * first)
            if iterations[row] == 1:  # tau only rises, so what it has passed can be dropped
                count = 0
                for score in active:
                    spare[np.uint64(count)] = score
                    count += score > tau
                active = spare[:count]
            first, second = _excess(active, tau)
            # On the new support, the previous excess is the new one plus the rise in tau.
            cosine = (second + (tau - previous_tau) * first) / (np.sqrt(second) * previous_norm)
            if abs(1 - cosine) < thresh:
                break
        taus[row] = tau
    return taus, iterations


@kernel
def lambda_at(scores: np.ndarray, taus: np.ndarray) -> np.ndarray:
    """For each row, the lam whose fixed point is its tau: tau (z.u(tau)). Infinite beyond every score."""
    lam = np.full(len(scores), np.inf)
    for row in range(len(scores)):
        tau = taus[row]
        first, second = _excess(scores[row], tau)
        if second > 0:
            lam[row] = tau * (second + tau * first) / np.sqrt(second)
    return lam


def lambda_max(scores: np.ndarray, top: np.ndarray | None = None) -> np.ndarray:
    """For each row, the smallest lam that selects nothing: the maximum of tau (z.u(tau)).

    The curve can have several peaks, so it is evaluated at 2048 even steps up to the largest score, from
    a histogram. That finds the maximum to within 0.05%. `top` is each row's largest score, if it is known.
    """
    top = (scores.max(axis=1) if top is None else top).astype(np.float64)
    for row in np.flatnonzero(np.isinf(top)):
        top[row] = scores[row].max(initial=0, where=np.isfinite(scores[row]))
    return _highest_peaks(scores, top)


@kernel
def _highest_peaks(scores: np.ndarray, top: np.ndarray) -> np.ndarray:
    """The largest tau (z.u(tau)) of each row, in units of a bin's width until the last line."""
    peaks = np.zeros(len(scores))
    places = np.empty(512, np.uint32)
    additions = np.empty(512, np.int64)
    for row in range(len(scores)):
        if not top[row] > 0:
            continue
        # A bin is 2^16 ticks wide. One word holds its count (from bit 39 up) and the sum of its scores'
        # ticks above its lower edge, so that a score costs one addition.
        bins = np.zeros(BINS + 1, np.int64)
        own = scores[row]
        bins_per_unit = BINS / top[row]
        for start in range(0, len(own), len(places)):
            some = own[start : start + len(places)]
            for j in range(len(some)):  # apart from the next loop, this one can be vectorised
                score = some[j] if (some[j] > 0) & (some[j] < INFINITY) else np.float32(0)
                ticks = np.int32(score * (65536 * bins_per_unit))
                places[j] = ticks >> 16
                additions[j] = (1 << 39) + (ticks & 65535)
            for j in range(len(some)):
                bins[places[j]] += additions[j]

        # Lowering tau by one bin adds 1 to every excess e = |z| - tau, and (e + 1)^2 = e^2 + 2e + 1.
        count = first = second = 0.0
        highest = float(BINS) ** 4  # the square of the curve at the top score, where z.u = z
        for tau in range(BINS, 0, -1):
            n_new = bins[tau] >> 39
            new_excess = (bins[tau] & ((1 << 39) - 1)) / 65536
            new_squares = new_excess * new_excess
            if n_new > 1:  # the bin's scores count as if all were at their mean
                new_squares /= n_new
            second += 2 * first + count + new_squares
            first += count + new_excess
            count += n_new
            height = (tau * (second + tau * first)) ** 2 / second
            highest = height if height > highest else highest  # not so for NaN, where nothing exceeds tau
        peaks[row] = np.sqrt(highest) / bins_per_unit**2
    return peaks
