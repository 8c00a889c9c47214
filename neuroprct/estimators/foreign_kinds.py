"""The kinds of target that a user's own scikit-learn estimator can work with.

scikit-learn does not always refuse the others. `SelectKBest()` takes each age for a class of its own, and
`Lasso` takes the codes of three classes for amounts. Both then give results that mean nothing.
"""

from collections.abc import Iterator
from typing import Any

from sklearn import feature_selection
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import get_tags

from neuroprct.core.design import EVERY_KIND, MANY_CLASSES, NUMBER, TWO_CLASSES
from neuroprct.estimators.step import Step

CLASSES = (TWO_CLASSES, MANY_CLASSES)
AMOUNTS = (TWO_CLASSES, NUMBER)
"""Two classes are coded 0 and 1, which a regressor can fit."""

BY_SCORE_FUNCTION = {
    feature_selection.chi2: CLASSES,
    feature_selection.f_classif: CLASSES,
    feature_selection.mutual_info_classif: CLASSES,
    feature_selection.f_regression: AMOUNTS,
    feature_selection.r_regression: AMOUNTS,
    feature_selection.mutual_info_regression: AMOUNTS,
}


def kinds_taken(estimator: Any) -> tuple[str, ...]:
    """The kinds that suit `estimator`, and every part of it that is given the target."""
    if not hasattr(estimator, "__sklearn_tags__"):  # such as "passthrough"
        return EVERY_KIND
    limits = [_own_kinds(estimator), *map(kinds_taken, _parts_given_the_target(estimator))]
    return tuple(kind for kind in EVERY_KIND if all(kind in limit for limit in limits))


def _own_kinds(estimator: Any) -> tuple[str, ...]:
    if is_regressor(estimator):
        return AMOUNTS
    if isinstance(estimator, Step):
        return estimator.takes
    if is_classifier(estimator):
        tags = get_tags(estimator).classifier_tags
        return CLASSES if tags is None or tags.multi_class else (TWO_CLASSES,)
    score_function = getattr(estimator, "score_func", None)
    unwrapped = getattr(score_function, "func", score_function)  # from `functools.partial`
    return next((kinds for known, kinds in BY_SCORE_FUNCTION.items() if known is unwrapped), EVERY_KIND)


def _parts_given_the_target(estimator: Any) -> Iterator[Any]:
    """The steps of a pipeline or union, and the model inside a selector or a search.

    Other wrappers give their model a target of their own making, as one against the rest or an imputer does.
    """
    for attribute in "steps", "transformer_list", "transformers":
        for _, part, *_ in getattr(estimator, attribute, ()):
            yield part
    if hasattr(estimator, "get_support") or hasattr(estimator, "refit"):
        yield getattr(estimator, "estimator", None)
