"""Leave-one-out on `pain`, each row its own unit, with both classifiers; and the whole command.

Slow baselines are timed on two folds and scaled to all of them. They get every core, through BLAS.
"""

import subprocess
import sys
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks import peers
from benchmarks.timing import data_folder, overhead, peak_memory, seconds, speedup
from neuroprct import IsPCA, StabilityPLDA, StabilityPLR, TTestSelector, VoxelMasker, evaluate
from tests import oracle

STABILITY = {
    "pLDA, defaults": StabilityPLDA(),
    "pLDA, lam 0.3, prob 0.99": StabilityPLDA(lam=0.3, prob=0.99),
    "pLR, defaults": StabilityPLR(),
    "pLR, lam 0.3, prob 0.99": StabilityPLR(lam=0.3, prob=0.99),
    "pLR, lam 0.3, prob 0.5": StabilityPLR(lam=0.3, prob=0.5),
}


@cache
def pain() -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    folder = data_folder() / "pain"
    table = pd.read_csv(folder / "labels.tsv", sep="\t")
    table["image"] = [str(folder / name) for name in table.image]
    X = VoxelMasker(folder / "mask.nii.gz").fit_transform(list(table.image))
    return X, (table.condition == "heat").to_numpy(), table


def scaled(fold, n_folds: int, timed: int = 2) -> float:
    return seconds(lambda: [fold(held) for held in range(timed)]) * n_folds / timed


def manual_loops(selector: StabilityPLDA | StabilityPLR, timed: int = 2) -> float:
    """The manual has no relative penalty, so for those its loops are handed a lam that selects as much."""
    X, y, _ = pain()
    X, random = X.astype(np.float64), np.random.default_rng(0)
    is_lda = isinstance(selector, StabilityPLDA)
    support, lam = (oracle.plda_support if is_lda else oracle.plr_support), selector.lam
    if lam is None:
        lam = 0.9 if is_lda else 15.0

    def fold(held: int) -> None:
        train, labels = np.delete(X, held, axis=0), np.delete(y, held)
        halves = oracle.draw_halves(labels, 100, random)
        counts = oracle.selection_counts(train, labels, halves, lambda X, y: support(X, y, lam))
        kept = counts >= min(round(100 * selector.prob), counts.max())
        oracle.lda_decisions(X[[held]][:, kept], train[:, kept], labels)
        oracle.svm_decisions(X[[held]][:, kept], train[:, kept], labels, tol=1e-3)

    return scaled(fold, len(y), timed)


def scikit_learn(*steps, timed: int) -> float:
    X, y, _ = pain()
    pipeline = make_pipeline(*steps, SVC(kernel="linear", class_weight="balanced"))

    def fold(held: int) -> None:
        pipeline.fit(np.delete(X, held, axis=0), np.delete(y, held)).predict(X[[held]])

    return scaled(fold, len(y), timed)


def ours(method) -> float:
    X, y, _ = pain()
    return seconds(lambda: evaluate(X, y, groups="none", methods=[method]), repeats=3)


def whole_command() -> None:
    from nilearn.decoding import Decoder

    _, y, table = pain()
    people = table.participant_id.unique()

    def fold(held: int, n_jobs: int) -> None:
        train = (table.participant_id != people[held]).to_numpy()
        decoder = Decoder(mask=str(data_folder() / "pain" / "mask.nii.gz"), n_jobs=n_jobs)
        decoder.fit(list(table.image[train]), y[train]).predict(list(table.image[~train]))

    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "neuroprct", "run", str(data_folder() / "pain" / "labels.tsv")]
        command += ["--target", "condition", "--positive", "heat", "--permutations", "0"]
        command += ["--out", str(Path(scratch) / "out"), "--overwrite"]
        ours = seconds(lambda: subprocess.run(command, check=True, capture_output=True), repeats=2)
        baseline = min(scaled(partial(fold, n_jobs=n_jobs), len(people), 1) for n_jobs in (1, -1))
        speedup("the whole command, untested / nilearn's Decoder", ours, baseline, 50)
        print(
            f"| the whole command's peak memory | {peak_memory(command, 'VmHWM'):.2f} GB | | | under 1 GB |"
        )


def matrix_products() -> float:
    """Default pLDA's arithmetic in float64: 200 halves' sums and squares, and a Gram matrix for each fold."""
    X, y, _ = pain()
    kept = evaluate(X, y, groups="none", methods="plda", classifiers="lda")["plda"].nsel.mean()
    return peers.arithmetic("plda", *X.shape, len(y) + 1, 1, kept, joblib.cpu_count())


def main() -> None:
    warnings.filterwarnings("ignore", ".*selects .nearly. everything")
    overhead("pLDA, defaults / its matrix products alone", ours(StabilityPLDA()), matrix_products(), 2)
    for name, selector in STABILITY.items():
        speedup(f"{name} / the manual's loops", ours(selector), manual_loops(selector), 500)
    baseline = scikit_learn(SelectKBest(k=2000), StandardScaler(), timed=10)
    speedup("t-test, 2,000 features / SelectKBest + SVC", ours(TTestSelector(n_features=2000)), baseline, 20)
    speedup("isPCA / PCA + SVC", ours(IsPCA()), scikit_learn(PCA(), timed=2), 500)
    whole_command()


if __name__ == "__main__":
    main()
