"""Methods that judge the same half-samples, as pLDA, pLR and `spatial` do, score them only once.

Each announces its rules before any is fitted. The first to score a pool's halves applies the later methods'
rules too, and leaves their votes with the cohort. The votes are the same as each would have found alone.
A later method that draws fewer halves is served by the first of them.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

from neuroprct.core.cohort import Cohort
from neuroprct.core.run import Run
from neuroprct.core.stability.half_samples import HalfSamples
from neuroprct.core.stability.rules import Rule, Votes, apply_rules

WAITING_BYTES = 2**27
"""About the most memory for votes that wait for their method. Beyond it, that method scores for itself."""


@dataclass(frozen=True)
class _Ledger:
    """What a cohort's methods have `announced` for each draw, and the votes that are `waiting` for them.

    Cohorts that are made from it keep their votes in the same ledger, each under its own `owner`.
    """

    announced: dict[Hashable, list[tuple[tuple[Rule, ...], int]]] = field(default_factory=dict)
    waiting: dict[tuple[object, ...], Votes] = field(default_factory=dict)
    owner: Hashable = None

    @classmethod
    def of(cls, cohort: Cohort) -> _Ledger:
        return cohort.shared.setdefault("votes", cls())


def inherit(derived: Cohort, cohort: Cohort, name: Hashable) -> None:
    """Let votes wait with `cohort`, for a cohort that is `derived` from it anew for each method.

    Only derived cohorts with the same matrix and design may have the same `name`.
    """
    derived.shared["votes"] = replace(_Ledger.of(cohort), owner=name)


def announce(cohort: Cohort, draw: Hashable, rules: Sequence[Rule], n_halves: int) -> None:
    """Say that a method will call `votes_of_halves`. Methods do so in the order in which they will run.

    Parameters
    ----------
    cohort : Cohort
    draw : hashable
        Equal for methods that draw from the same random numbers.
    rules : sequence of Rule
    n_halves : int
    """
    _Ledger.of(cohort).announced.setdefault(draw, []).append((tuple(rules), n_halves))


def n_rules_applied(cohort: Cohort, draw: Hashable, rule: Rule) -> int:
    """How many rules the method that has `rule` will usually apply: all if it is the first, and else none."""
    announced = [rules for rules, _ in _Ledger.of(cohort).announced.get(draw, [])]
    if not announced:
        return 1
    return sum(map(len, announced)) if rule in announced[0] else 0


def votes_of_halves(rules: Sequence[Rule], halves: HalfSamples, draw: Hashable, run: Run) -> Votes:
    """`apply_rules` on half-samples, unless an earlier method has done so already.

    Parameters
    ----------
    rules : sequence of Rule
    halves : HalfSamples
    draw : hashable
        As for `announce`.
    run : Run

    Returns
    -------
    Votes
    """
    pool = halves.pool
    n_halves = len(halves.members)
    ledger = _Ledger.of(pool.cohort)
    if (found := ledger.waiting.pop((ledger.owner, tuple(rules), halves.key), None)) is not None:
        return found

    own = tuple(rules), n_halves
    announced = ledger.announced.get(draw, [])
    after_this = announced[announced.index(own) + 1 :] if own in announced else []
    later = [(its_rules, its_halves) for its_rules, its_halves in after_this if its_halves <= n_halves]
    most_rules = max((len(its_rules) for its_rules, _ in later), default=0)
    bytes_per_method = most_rules * n_halves * pool.cohort.n_features / 8
    if (len(ledger.waiting) + len(later)) * bytes_per_method > WAITING_BYTES:
        later = []

    halves_of_rule: dict[Rule, int] = {}
    for its_rules, its_halves in [own, *later]:
        halves_of_rule |= {rule: max(its_halves, halves_of_rule.get(rule, 0)) for rule in its_rules}
    every_rule = list(halves_of_rule)
    votes = apply_rules(every_rule, pool, halves.members, run, list(halves_of_rule.values()))
    for its_rules, its_halves in later:
        numbers = [every_rule.index(rule) for rule in its_rules]
        key = ledger.owner, its_rules, halves.first(its_halves).key
        ledger.waiting[key] = votes.of_rules(numbers, its_halves)
    return votes.of_rules(range(len(rules)), n_halves) if later else votes
