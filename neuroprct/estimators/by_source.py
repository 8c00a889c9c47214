"""Any method, run within each of several sources."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Self

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.fold_fit import FoldFit
from neuroprct.core.folds import Fold
from neuroprct.core.joined_fits import is_related, join_fits
from neuroprct.core.run import Run
from neuroprct.core.source_views import source_view
from neuroprct.estimators.all_features import AllFeatures
from neuroprct.estimators.base import Method
from neuroprct.estimators.source_extras import by_title, joined_extras, of_source, shared_value
from neuroprct.estimators.step import Extras, Notes, Setting

FEW_COLUMNS = 10
"""A table of at most this many columns was chosen by hand. A share or a count of them would mean little."""

ALONE = "source alone"
"""In a grid, the entry {ALONE: name} stands for that source's part of the last setting before it."""


class BySource(Method):
    """Fits a method within each source, and joins the fits; see `core.joined_fits`.

    Its parameters and settings are those of the method.

    Parameters
    ----------
    method : Method
    within : dict of Method or None
        By source, in the order of the columns: the method as it runs there, or None for a table whose columns
        are all handed on.
    """

    def __init__(self, method: Method, within: Mapping[str, Method | None]) -> None:
        self.method = method
        self.within = within
        self.takes = method.takes
        self.reduces = method.reduces
        self.fits_half_samples = method.fits_half_samples

    @classmethod
    def of(cls, method: Method, cohort: Cohort) -> BySource:
        """Decide how the method runs in each source of a cohort.

        A table is handed on whole if it has few columns, or does not suit the method, as with a searchlight.
        That is never done to every source, since the method would then not run at all.
        """
        within: dict[str, Method | None] = {}
        whole = []
        for name in cohort.layout.sources:
            source = source_view(cohort, name)
            is_table = not (source.layout.has_neighbours or source.layout.why_no_neighbours)
            within[name] = method.for_table(source) if is_table else method
            if is_table and _is_handed_on(source, method):
                whole.append(name)
        if method.reduces and len(whole) < len(within):
            within |= dict.fromkeys(whole)
        return cls(method, within)

    def alone(self, name: str) -> BySource:
        """The same method, for one of the sources."""
        return BySource(self.method, {name: self.within[name]})

    @property
    def whole_sources(self) -> list[str]:
        """The names of the tables whose columns are all handed on."""
        return [name for name, method in self.within.items() if method is None]

    @property
    def _fitted(self) -> dict[str, Method]:
        """By name, the method of each of the other sources."""
        return {name: method for name, method in self.within.items() if method is not None}

    def _each(self, cohort: Cohort) -> Iterator[tuple[Method, Cohort]]:
        """Each source's method and view."""
        for name, method in self.within.items():
            yield AllFeatures() if method is None else method, source_view(cohort, name)

    # Fitting

    def announce(self, grid: Sequence[Setting], cohort: Cohort) -> None:
        for name, method in self._fitted.items():
            method.announce(grid, source_view(cohort, name))

    def prepare(self, cohort: Cohort, run: Run) -> None:
        for (method, source), step in run.in_turn(list(self._each(cohort))):
            method.prepare(source, step)

    def fit_folds(self, cohort: Cohort, folds: Sequence[Fold], run: Run) -> Iterator[FoldFit]:
        return iter(next(self.fit_grid([{}], cohort, folds, run)))

    def fit_grid(
        self, grid: Sequence[Setting], cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> Iterator[Iterable[FoldFit]]:
        """Each setting is fitted once in each source, for the union and for any entries with `ALONE`."""
        settings = [setting for setting in grid if ALONE not in setting]
        times = [1 + method.expected_time(source, len(folds)) for method, source in self._each(cohort)]
        by_setting = {}
        for name, (method, source), step in zip(
            self.within, self._each(cohort), run.split(*times), strict=True
        ):
            own_settings = [{} for _ in settings] if name in self.whole_sources else settings
            by_setting[name] = method.fit_grid(own_settings, source, folds, step)

        @cache
        def related(name: str) -> np.ndarray:
            return is_related(source_view(cohort, name), folds, run.silent())

        def join(fits: Mapping[str, list[FoldFit]], index: int) -> FoldFit:
            own = {name: by_fold[index] for name, by_fold in fits.items()}
            joined = join_fits(cohort, own, lambda name: related(name)[index])
            notes = {name: _notes_of(fit) for name, fit in own.items()}
            return replace(joined, notes=joined.notes | {"sources": notes})

        fits: dict[str, list[FoldFit]] = {}
        for setting in grid:
            if ALONE not in setting:
                fits = {name: list(next(own)) for name, own in by_setting.items()}
            chosen = {setting[ALONE]: fits[setting[ALONE]]} if ALONE in setting else fits
            yield map(join, [chosen] * len(folds), range(len(folds)))

    def expected_time_to_prepare(self, cohort: Cohort) -> float:
        return sum(method.expected_time_to_prepare(source) for method, source in self._each(cohort))

    def expected_time(self, cohort: Cohort, n_folds: int) -> float:
        return sum(method.expected_time(source, n_folds) for method, source in self._each(cohort))

    def expected_features(self, cohort: Cohort) -> int:
        return sum(method.expected_features(source) for method, source in self._each(cohort))

    def limits(self, cohort: Cohort, fewest_rows: int) -> list[str]:
        """The method's limits. One that does not hold for every source names those that it holds for."""
        sources_by_limit: dict[str, list[str]] = {}
        for name, method in self._fitted.items():
            for limit in method.limits(source_view(cohort, name), fewest_rows):
                sources_by_limit.setdefault(limit, []).append(name)
        return [
            limit if len(names) == len(self.within) else f"In {', '.join(names)}: {limit}"
            for limit, names in sources_by_limit.items()
        ]

    # Parameters

    def parameters(self) -> Setting:
        return self.method.parameters()

    def with_setting(self, setting: Setting) -> Self:
        changed = {name: method.with_setting(setting) for name, method in self._fitted.items()}
        return type(self)(self.method.with_setting(setting), {**self.within, **changed})

    def alternatives(self) -> list[Setting]:
        return self.method.alternatives()

    def effective_parameters(self, seed: int, chosen: Notes) -> Setting:
        """A value that the sources chose differently, such as a threshold, is a dict by source."""
        by_source = {}
        for name in self._fitted:
            own = {key: of_source(fact, name) for key, fact in chosen.items()}
            by_source[name] = self.method.effective_parameters(seed, chosen["sources"][name] | own)
        return {key: shared_value(values) for key, values in by_title(by_source).items()}

    # Results

    def merge_notes(self, subsets: Sequence[Notes]) -> Notes:
        merged = {}
        for name, method in self._fitted.items():
            own = [notes["sources"][name] for notes in subsets]
            merged[name] = dict(method.merge_notes(own))
            if "kept" in own[0]:  # the final model keeps what any subset kept
                merged[name]["nsel"] = len(np.unique(np.concatenate([notes["kept"] for notes in own])))
        return {"sources": merged}

    def summarise(self, cohort: Cohort, folds: Sequence[Notes], final: Notes) -> Extras:
        by_source = {}
        for name, method in self._fitted.items():
            own_final = final["sources"][name] | {"n_subsets": final["n_subsets"]}
            own_folds = [notes["sources"][name] for notes in folds]
            by_source[name] = method.summarise(source_view(cohort, name), own_folds, own_final)
            if "note" in own_final:
                by_source[name].facts.setdefault("note", own_final["note"])
        extras = joined_extras(cohort, by_source)
        if self.whole_sources:
            extras.facts["whole_sources"] = self.whole_sources
        return extras

    @property
    def references(self) -> tuple[str, ...]:
        return self.method.references

    def describe_on(self, cohort: Cohort) -> str:
        """The method's description, and what differs in some of the sources."""
        texts: dict[str, list[str]] = {}
        for name, method in self._fitted.items():
            texts.setdefault(method.describe_on(source_view(cohort, name)), []).append(name)
        first, *others = texts
        sentences = [first]
        if self.reduces:
            sentences.append(f"This was done within {_sources(texts[first])}.")
        sentences += [f"Within {_sources(texts[text])}, {text[0].lower()}{text[1:]}" for text in others]
        if self.whole_sources:
            sentences.append(f"Every column of {_sources(self.whole_sources)} was used, without selection.")
        return " ".join(sentences)


def _is_handed_on(table: Cohort, method: Method) -> bool:
    """Whether a table has too few columns to select among, or does not suit the method."""
    if table.n_features <= FEW_COLUMNS or method.needs_neighbours:
        return True
    return bool(method.limits(table, table.n_rows))


def _notes_of(fit: FoldFit) -> Notes:
    """A source's notes, with what `merge_notes` needs to count its selection."""
    notes = fit.notes | {"nsel": fit.nsel}
    if fit.fold.final and fit.kept is not None:
        notes["kept"] = np.flatnonzero(np.unpackbits(fit.kept))
    return notes


def _sources(names: Sequence[str]) -> str:
    """Such as "the source “gm”", or "each of the sources “gm” and “wm”"."""
    *most, last = (f"“{name}”" for name in names)
    return f"each of the sources {', '.join(most)} and {last}" if most else f"the source {last}"
