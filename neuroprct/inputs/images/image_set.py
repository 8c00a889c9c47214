"""The images of a cohort: checked together, and read in one orientation."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.core.run import Run
from neuroprct.inputs.images.sources import Source, header_notes, open_source
from neuroprct.inputs.kinds import is_image, is_path
from neuroprct.layouts.geometry import Geometry

Result = TypeVar("Result")

_OPERATIONS_BY_VOXEL = 40


@dataclass(eq=False)
class ImageSet:
    """The images to read. A "position" counts among them, and a "row" among all that were given.

    Attributes
    ----------
    rows : (n,) int
        The row at each position.
    names : list of str
        What messages call each image.
    named_by_file : bool
    sources : dict of int to Source
        Those with sound headers, by position. A 4-D series is the only source.
    geometry : Geometry
        The grid, and the storage order, in which all are read.
    problems : list of str
    units : dict of int to str
        By position, the unit of each image that must not be a copy of another unit's.
    """

    rows: np.ndarray
    names: list[str]
    named_by_file: bool
    sources: dict[int, Source]
    geometry: Geometry
    problems: list[str]
    units: dict[int, str] = field(default_factory=dict)

    @classmethod
    def open(cls, data: Any, wanted: np.ndarray, like: Geometry | None = None) -> ImageSet:
        """Check the headers. What is wrong goes into `problems`.

        Parameters
        ----------
        data : images or their paths, or one 4-D image
        wanted : (n_rows,) bool
        like : Geometry, optional
            The grid that all must have; by default, the commonest.

        Returns
        -------
        ImageSet
        """
        items = [data] if is_image(data) else list(data)
        rows = np.flatnonzero(wanted)
        series = len(items) < len(wanted)
        if series:
            width = len(str(len(wanted) - 1))
            stem = f"{items[0]} volume" if is_path(items[0]) else "volume"
            names = [f"{stem} {row:0{width}}" for row in rows]
        else:
            items = [items[row] for row in rows]
            names = [str(i) if is_path(i) else f"Image {row}" for i, row in zip(items, rows, strict=True)]
        sources = {}
        problems = []
        for position, item in enumerate(items):
            try:
                source = open_source(item, names[position])
            except InputError as error:
                problems.append(str(error) if series else f"{str(error).rstrip('.')}, or leave the row out.")
                continue
            if source.count > 1 and not series:
                problems.append(
                    f"{source.name} is a series of {source.count} volumes, but each row takes one. "
                    "Give a 3-D map for each row, or one 4-D file for all of them."
                )
            else:
                sources[position] = source
        geometry = like or _commonest_grid(list(sources.values()))
        for position, source in list(sources.items()):
            if not source.geometry.matches(geometry):
                problems.append(_other_grid(sources.pop(position), geometry, trained=like is not None))
        return cls(rows, names, all(map(is_path, items)), sources, geometry, problems)

    def read(self, function: Callable[[int, np.ndarray], Result], run: Run) -> Iterator[tuple[int, Result]]:
        """Yield each position with `function(position, volume)`, file by file.

        Volumes are uint8, float32 or, if the file holds more digits, float64. Files that turn out to be
        damaged are skipped, and join `problems`; a damaged series raises.
        """

        def apply(position: int, source: Source, volume: np.ndarray) -> tuple[int, Result]:
            volume = source.geometry.reorder(volume, self.geometry)
            if volume.dtype != np.uint8:  # lesion maps are scanned faster as bytes
                with np.errstate(all="ignore"):
                    volume = volume.astype(np.float32 if source.fits_float32 else np.float64, copy=False)
            return position, function(position, volume)

        def read_file(position: int) -> tuple[int, Result] | InputError:
            try:
                volume = self.sources[position].volume()
            except InputError as error:
                return error
            return apply(position, self.sources[position], volume)

        in_series: set[int] = set()
        for series, positions in self._series():
            for frame, volume in enumerate(series.volumes()):
                for position in positions.get(frame, []):
                    yield apply(position, series, volume)
                    in_series.add(position)
                    run.report(len(in_series) / len(self.rows))
        alone = [p for p, source in self.sources.items() if source.count == 1 and p not in in_series]
        _, rest = run.split(len(in_series), max(1, len(alone)))
        for outcome in self.paced(rest).map(read_file, alone):
            if isinstance(outcome, InputError):
                self.problems.append(str(outcome))
            else:
                yield outcome

    def _series(self) -> list[tuple[Source, dict[int, list[int]]]]:
        """The sources that several rows draw on, each with the rows' positions by frame."""
        first = self.sources.get(0)
        if first and first.count > 1:
            return [(first, {row: [position] for position, row in enumerate(self.rows.tolist())})]
        shared: dict[str, Source] = {}
        positions: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for position, source in self.sources.items():
            if source.frame is not None:
                shared.setdefault(source.paths[0], source)
                positions[source.paths[0]][source.frame].append(position)
        return [(source, positions[path]) for path, source in shared.items() if len(positions[path]) > 1]

    @property
    def fit_float32(self) -> bool:
        """Whether no file can hold more digits than float32."""
        return all(source.fits_float32 for source in self.sources.values())

    def paced(self, run: Run) -> Run:
        """`run`, on one thread if the images are too small to gain from more."""
        return run.for_items_of(_OPERATIONS_BY_VOXEL * self.geometry.size)

    @property
    def checksums(self) -> dict[str, str]:
        """The SHA-256 of each file, once `read` has run."""
        read = {path: value for source in self.sources.values() for path, value in source.checksums.items()}
        return {path: read[path] for source in self.sources.values() for path in source.paths}

    @property
    def notes(self) -> list[str]:
        """What the headers leave in doubt."""
        return header_notes(self.sources.values())


def _commonest_grid(sources: list[Source]) -> Geometry:
    """The first of the grids that most images share, so that the odd one out gets the blame."""
    votes: dict[Geometry, int] = {}
    for source in sources:
        # A few candidates are enough; a cohort in native space has as many grids as images.
        same = next((grid for grid in list(votes)[:8] if source.geometry.matches(grid)), source.geometry)
        votes[same] = votes.get(same, 0) + 1
    return max(votes, key=votes.__getitem__, default=Geometry.of_picture((0, 0)))


def _other_grid(source: Source, geometry: Geometry, trained: bool) -> str:
    others = "the training images" if trained else "the other images"
    advice = (
        "Register it to the same template, or, if it is already, use nilearn.image.resample_to_img."
        if geometry.is_volume and source.geometry.is_volume
        else "Give images of one kind and size."
    )
    return f"{source.name} is on another grid: it has {source.geometry}; {others} have {geometry}. {advice}"
