"""Numbers, classes, sites, surfaces and `spatial`, each as our options, our steps and a peer's steps."""

from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from neuroCombat import neuroCombat
from nilearn.decoding import FREMClassifier
from nilearn.maskers import SurfaceMasker
from nilearn.masking import unmask
from nilearn.surface import InMemoryMesh, SurfaceImage
from sklearn.feature_selection import SelectFpr, f_classif, f_regression
from sklearn.linear_model import Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.peers_multivariate import VOXEL, grid
from benchmarks.surfaces import subdivided
from neuroprct import (
    ComBat,
    LinearSVM,
    ScaledRidgeClassifier,
    ScaledRidgeRegressor,
    SpatialStability,
    TTestSelector,
)
from neuroprct.layouts.mesh import SIDES, fsaverage5

N_SITES = 4


@dataclass(frozen=True)
class People:
    """A simulated cohort. Its first columns are also the vertices of two hemispheres."""

    n_rows: int
    n_voxels: int
    n_subdivisions: int

    @cached_property
    def table(self) -> pd.DataFrame:
        random = np.random.default_rng(3)
        number = random.normal(size=self.n_rows)
        quarter = 4 * number.argsort().argsort() // self.n_rows
        return pd.DataFrame(
            {
                "participant_id": np.arange(self.n_rows),
                "number": number,
                "two": quarter // 2,
                "four": np.array(list("abcd"))[quarter],
                "site": [f"site{row % N_SITES}" for row in range(self.n_rows)],
                "age": random.uniform(20, 80, self.n_rows),
            }
        )

    @cached_property
    def X(self) -> np.ndarray:
        random = np.random.default_rng(4)
        X = random.standard_normal((self.n_rows, self.n_voxels), np.float32)
        X[:, : self.n_voxels // 50] += 0.3 * self.table.number.to_numpy()[:, None]
        shifts = 0.3 * random.standard_normal((N_SITES, self.n_voxels), np.float32)
        return X + shifts[np.arange(self.n_rows) % N_SITES]

    @cached_property
    def mask(self) -> nib.Nifti1Image:
        places = (grid(self.n_voxels) / VOXEL).astype(int)
        inside = np.zeros(places.max(axis=0) + 1, np.uint8)
        inside[tuple(places.T)] = 1
        return nib.Nifti1Image(inside, np.diag([VOXEL, VOXEL, VOXEL, 1]))

    @cached_property
    def surface(self) -> SurfaceImage:
        meshes = [fsaverage5(side) for side in SIDES]
        for _ in range(self.n_subdivisions):
            meshes = [subdivided(mesh) for mesh in meshes]
        halves = np.split(self.X[:, : 2 * meshes[0].n_vertices].T.copy(), 2)
        parts = [InMemoryMesh(mesh.coords, mesh.faces) for mesh in meshes]
        return SurfaceImage(dict(zip(SIDES, parts, strict=True)), dict(zip(SIDES, halves, strict=True)))

    def write(self, folder: Path) -> None:
        """The table, the mask and the meshes, and each person's volume and hemispheres."""
        self.table.to_csv(folder / "table.csv", index=False)
        self.mask.to_filename(folder / "mask.nii")
        inside = self.mask.get_fdata() > 0
        for person, values in enumerate(self.X):
            volume = np.zeros(inside.shape, np.float32)
            volume[inside] = values
            nib.Nifti1Image(volume, self.mask.affine).to_filename(folder / f"{person}.nii")
        for side in SIDES:
            mesh = self.surface.mesh.parts[side]
            nib.freesurfer.write_geometry(folder / f"{side[0]}h.white", mesh.coordinates, mesh.faces)
            for person, values in enumerate(self.surface.data.parts[side].T):
                nib.MGHImage(values[:, None, None], np.eye(4)).to_filename(
                    folder / f"{side[0]}h.{person}.mgh"
                )


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """LIBSVM makes its own products slowly, so the peer gets them from BLAS."""
    return left @ right.T


def peer_svm():
    svm = OneVsRestClassifier(SVC(kernel=_products, class_weight="balanced"))
    return make_pipeline(SelectFpr(f_classif), StandardScaler(), svm)


def peer_ridge():
    return make_pipeline(SelectFpr(f_regression), StandardScaler(), Ridge())


def less_site_means(X: np.ndarray, table: pd.DataFrame) -> np.ndarray:
    terms = site_terms(table).astype(np.float32)
    return X - terms @ (np.linalg.pinv(terms) @ X)


def site_terms(table: pd.DataFrame) -> np.ndarray:
    return np.column_stack([pd.get_dummies(table.site), table.age]).astype(float)


def after_neurocombat(X: np.ndarray, table: pd.DataFrame) -> np.ndarray:
    with redirect_stdout(None):
        return neuroCombat(X.T, table[["site", "age"]], "site", continuous_cols=["age"])["data"].T


@dataclass(frozen=True)
class Case:
    """`ours` and `peer` fit a `Pipeline` to some `People`. `options` go to `evaluate` and to the command."""

    target: str
    ours: Callable[[People, np.ndarray], object]
    peer: Callable[[People, np.ndarray], object]
    options: dict[str, str] = field(default_factory=dict)
    on_surface: bool = False
    peer_repeats: int = 1
    """How many times `peer` goes into one fit, where it does only a part."""


def _our_svm():
    return make_pipeline(TTestSelector(n_jobs=1), LinearSVM(n_jobs=1))


def _our_ridge():
    return make_pipeline(TTestSelector(n_jobs=1), ScaledRidgeRegressor(n_jobs=1))


def _plain(pipeline: Callable, people: People, y: np.ndarray) -> None:
    pipeline().fit(people.X, y)


def _on_surface(pipeline: Callable, people: People, y: np.ndarray) -> None:
    make_pipeline(SurfaceMasker(), pipeline()).fit(people.surface, y)


def _our_site_means(people: People, y: np.ndarray) -> None:
    terms = site_terms(people.table)
    _our_svm().fit(people.X, y, ttestselector__confounds=terms, linearsvm__confounds=terms)


def _our_combat(people: People, y: np.ndarray) -> None:
    pipeline = make_pipeline(ComBat(), _our_svm())
    pipeline.fit(people.X, y, combat__site=people.table.site, combat__covariates=people.table.age)


def _peer_after(adjust: Callable, people: People, y: np.ndarray) -> None:
    peer_svm().fit(adjust(people.X, people.table), y)


def _our_spatial(people: People, y: np.ndarray) -> None:
    selector = SpatialStability(people.mask, weighted_output=True, n_jobs=1)
    make_pipeline(selector, ScaledRidgeClassifier(scaling="common", n_jobs=1)).fit(people.X, y)


def _three_splits_of_frem(people: People, y: np.ndarray) -> None:
    """Of its default 30, each of which clusters the voxels and fits an SVM."""
    FREMClassifier(mask=people.mask, cv=3).fit(unmask(people.X, people.mask), y)


SITES = {"site": "site", "confounds": "age"}
CASES = {
    "two classes": Case("two", partial(_plain, _our_svm), partial(_plain, peer_svm)),
    "a number": Case(
        "number", partial(_plain, _our_ridge), partial(_plain, peer_ridge), {"classifiers": "ridge"}
    ),
    "four classes": Case("four", partial(_plain, _our_svm), partial(_plain, peer_svm)),
    "sites' means": Case("two", _our_site_means, partial(_peer_after, less_site_means), SITES),
    "ComBat": Case(
        "two", _our_combat, partial(_peer_after, after_neurocombat), SITES | {"harmonize": "combat"}
    ),
    "spatial": Case(
        "two",
        _our_spatial,
        _three_splits_of_frem,
        {"methods": "spatial", "classifiers": "ridge"},
        peer_repeats=10,
    ),
    "surfaces": Case("two", partial(_on_surface, _our_svm), partial(_on_surface, peer_svm), on_surface=True),
}
