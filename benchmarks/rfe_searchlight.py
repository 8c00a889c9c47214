"""RFE and the searchlight on the pain cohort, against scikit-learn and nilearn with every core."""

import warnings

import joblib
import nibabel as nib
import numpy as np
import pandas as pd
from sklearn.feature_selection import RFE
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.peers_multivariate import spheres, svc
from benchmarks.timing import data_folder, own_peak_memory, seconds, speedup
from neuroprct import SVMRFE, Searchlight, VoxelMasker

KEPT = 2000


def rfe(X: np.ndarray, y: np.ndarray) -> None:
    ours, theirs = SVMRFE(KEPT, step=0.1), RFE(svc(), n_features_to_select=KEPT, step=0.1)
    z = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    speedup("RFE", seconds(lambda: ours.fit(X, y), 4), seconds(lambda: theirs.fit(z, y)), 10)
    print(f"Both keep {np.count_nonzero(ours.support_ & theirs.support_)} of the same {KEPT} voxels.")


def main() -> None:
    warnings.filterwarnings("ignore", "Use a custom estimator")
    folder = data_folder() / "pain"
    table = pd.read_csv(folder / "labels.tsv", sep="\t")
    masker = VoxelMasker(folder / "mask.nii.gz")
    X = masker.fit_transform([folder / name for name in table["image"]])
    y = (table["condition"] == "heat").to_numpy(int)
    coords = nib.affines.apply_affine(masker.mask_img_.affine, np.argwhere(masker.mask_img_.get_fdata()))
    splits = list(GroupKFold(5).split(X, y, table["participant_id"]))

    lda, ours = (Searchlight(coords, radius=6, classifier=name, cv=splits) for name in ("lda", "svm"))
    Searchlight(coords[:50], classifier="svm", cv=splits).fit(X[:, :50], y)  # compiles
    with_lda, with_svm = seconds(lambda: lda.fit(X, y), 3), seconds(lambda: ours.fit(X, y))
    SVMRFE(KEPT).fit(X, y)
    peak = own_peak_memory()
    print(f"Peak memory of this process before any baseline: {peak:.2f} GB (at most 2).")

    centres = np.sort(np.random.default_rng(0).choice(len(coords), 300, replace=False))
    svm = make_pipeline(StandardScaler(), svc())
    per_sphere, scores = spheres(X, y, masker.mask_img_, centres, svm, splits, joblib.cpu_count())
    speedup("searchlight, 6 mm, 5 folds, SVM", with_svm, per_sphere * len(coords), 30)
    speedup("the same with diagonal LDA", with_lda, per_sphere * len(coords), 1000)
    # nilearn's pipeline divides by the SD over n, and LIBSVM stops at 1e-3, so rows near the boundary differ.
    difference = np.abs(scores - ours.scores_[centres]).mean()
    print(
        f"On {len(centres)} spheres, the SVM accuracies differ from nilearn's by {difference:.4f} on average."
    )
    rfe(X, y)


if __name__ == "__main__":
    main()
