"""The nested ensemble on the gastric cancer table, against the same protocol on LinearSVC."""

import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from benchmarks.timing import data_folder, own_peak_memory, seconds, speedup
from neuroprct import evaluate_table
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Design
from neuroprct.core.greedy.ensemble import member_folds
from neuroprct.core.run import Run
from neuroprct.validation.schemes import Stratified
from tests.oracle import adjust

CORES = 2
TIMED_SPLITS = 12
"""Of the protocol's 900, each from another outer fold."""


def analyse(**options):
    table = data_folder() / "tables/gastric.csv"
    return evaluate_table(table, target="Class", positive="GC", features="M*", methods="greedy", **options)


def time_ours():
    """Seconds from the file to the results, and the process's peak memory in GB."""
    analyse(cv="2", settings={"greedy.n_repeats": 1})
    took = seconds(lambda: analyse(n_jobs=CORES), 3)
    peak = own_peak_memory()
    return took, peak


def time_plain_split(number):
    """Seconds for one inner split at all nine values of C, with LinearSVC's default tolerance and limit."""
    from benchmarks.peers_multivariate import greedy_split  # its imports would count in our peak memory

    warnings.simplefilter("ignore", ConvergenceWarning)
    study = analyse(dry_run=True)
    cohort = Cohort.of(study.dataset.matrix, Design.of(study.y))
    fold = Stratified(3, 10).folds(cohort.design, Run())[number]
    X, split = adjust(cohort.matrix, fold.train), member_folds(cohort, fold.train, 3, 10, Run())[number]
    return greedy_split(X, cohort.design.y, split.train, split.test)


def main():
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # so that the peak is the analysis's own
        ours, peak = fresh.submit(time_ours).result()
    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:
        plain = np.mean(list(pool.map(time_plain_split, range(TIMED_SPLITS)))) * 900 / CORES
    speedup("`greedy` on `gastric`, 900 models at nine values of C, against LinearSVC", ours, plain, 100)
    print(f"| the same, peak memory | {peak:.2f} GB | | | under 1 GB{' MISSED' * (peak >= 1)} |")


if __name__ == "__main__":
    main()
