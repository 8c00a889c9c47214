"""Names that tell the scans of one person apart, such as P01_visit1 and P01_visit2."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from neuroprct.inputs.tables.cells import fold

_BIDS_SCAN = re.compile(r"[_/ -](ses|run)-[a-z0-9]+")
_OCCASION = (
    r"ses|sess|session|run|tp|time|timepoint|visit|vis|wave|mri?|scan|rescan|test|retest|rep|repeat"
    r"|baseline|bl|follow[-_ ]?up|fu|pre|post|day|week|wk|month|year"
)
_DATE = r"(?<=[-_ .])(19|20)\d\d[-_.]?(0[1-9]|1[0-2])[-_.]?[0-3]\d"
# One word for the occasion with its number, or a date, anywhere in the name.
_OCCASION_PART = re.compile(rf"[-_ .]*((?<![a-z])({_OCCASION})([-_ ]?\d\d?)?|{_DATE})(?![a-z0-9])")
# All that follows the person's number, if it starts with such a word: OAS30001_MR_d0129.
_OCCASION_ONWARDS = re.compile(rf"(?<=\d)[-_ .]*({_OCCASION})(?![a-z]).*")
# Any short ending after a number: P01_T2, P01_2, P01_6m, P01b.
_SHORT_ENDING = re.compile(r"(.*\d)([-_ .]+[a-z]+[-_]?\d{0,3}|[-_ .]+\d\d?[a-z]*|[a-z]+\d{0,2})")
_SITE = re.compile(r"site|cent(re|er)|scanner|cohort|batch")


def person_with_several_scans(names: Iterable[str]) -> str | None:
    """The stem that several names share, if what sets them apart looks like a scan or a visit.

    Parameters
    ----------
    names : ids, or the names of rows or files. Equal names count once.

    Returns
    -------
    One such stem in lower case, such as "p01", or None.
    """
    distinct = {fold(name) for name in names}
    if person := _first_shared(Counter(_BIDS_SCAN.sub("", name) for name in distinct)):
        return person
    for occasion in (_OCCASION_PART, _OCCASION_ONWARDS):
        scans = Counter(occasion.sub("", name).strip("-_ .") for name in distinct)
        # People outnumber the scans of any one of them. In siteA_scan01 to siteB_scan40, they would not.
        if len(scans) >= max(scans.values(), default=0) and (person := _first_shared(scans)):
            return person
    return _stem_with_several_endings(distinct)


def _stem_with_several_endings(names: set[str]) -> str | None:
    """Endings of any wording mark scans if a few of them recur after many stems, or follow a whole id."""
    matches = (_SHORT_ENDING.fullmatch(name) for name in names if not _SITE.search(name))
    parts = [match.groups() for match in matches if match]
    scans = Counter(stem for stem, _ in parts)
    endings = {ending for _, ending in parts}
    if whole_ids := names & scans.keys():
        return min(whole_ids)
    return _first_shared(scans) if len(scans) > len(endings) else None


def _first_shared(scans: Counter[str]) -> str | None:
    return min((stem for stem, count in scans.items() if stem and count > 1), default=None)
