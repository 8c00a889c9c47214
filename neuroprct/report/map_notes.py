"""What one method's map holds, and how far it can be trusted, in plain sentences."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from neuroprct.inference.significance import ALPHA
from neuroprct.report import wording as w

if TYPE_CHECKING:
    from neuroprct.report.protocols import ReportedMethod

_BOUNDS = {"plain": "Meinshausen-Bühlmann", "unimodal": "unimodal", "r_concave": "r-concave"}


def map_notes(method: ReportedMethod) -> list[str]:
    noun, facts = w.feature_noun(method.space), method.facts
    if not method.selects:
        notes = [f"It used every {noun}, so there is no selection to show."]
    else:
        notes = _selection(method, noun)
    if facts.get("error_bounds") and method.selects and np.any(method.stable):
        notes.append(_error_bounds(facts["error_bounds"], noun))
    if (share := facts.get("false_positive_share")) is not None:
        notes.append(
            f"When some selected {noun}s were shuffled, {w.percent(share)} of them were selected again: "
            "a rough estimate of false selections."
        )
    return [note for note in (*notes, facts.get("note")) if note]


def _selection(method: ReportedMethod, noun: str) -> list[str]:
    assert method.stable is not None
    n = int(method.stable.sum())
    folds = f"Each fold kept {method.nsel.min():,} to {method.nsel.max():,}."
    if method.nsel.min() == method.nsel.max():
        folds = f"Each fold kept {method.nsel[0]:,}."
    if not n:
        return [f"No {noun} was selected on the whole cohort, so the map is empty. {folds}"]
    clusters = method.clusters
    grouped = "" if clusters is None else f", in {w.count(len(clusters), 'cluster')}"
    found = f"On the whole cohort it selects {w.count(n, noun)} of {method.space.n_features:,}{grouped}."
    if method.null_maxima is None:
        return [
            found,
            "This selection was not tested: a method can select something in pure noise too.",
            folds,
        ]
    tested, unit = (method.features[method.stable], noun) if clusters is None else (clusters, "cluster")
    passed = int((tested["p_value"] < ALPHA).sum())
    test = f"p < {ALPHA} by permutation, corrected over all {noun}s but not over methods"
    if len(tested) == 1:
        return [found, f"That {unit} {'reached' if passed else 'did not reach'} {test}.", folds]
    return [found, f"Of those {unit}s, {passed or 'none'} reached {test}.", folds]


def _error_bounds(bounds: dict[str, Any], noun: str) -> str:
    known = {title: bounds[key] for key, title in _BOUNDS.items() if bounds.get(key) is not None}
    if not known:
        return "No bound on false selections holds at this threshold."
    loose = {title: bound >= bounds["n_selected"] / 2 for title, bound in known.items()}
    some_inform = not all(loose.values())
    listed = w.listing(
        f"{w.number(bound)} ({title}{'; too loose to inform' if loose[title] and some_inform else ''})"
        for title, bound in known.items()
    )
    text = f"Bounds on the expected number of {noun}s selected falsely: {listed}. "
    if some_inform:
        return text + "The tighter a bound, the more it assumes." if len(known) > 1 else text.rstrip()
    return text + f"Beside {bounds['n_selected']:,} selected, that is too loose to inform."
