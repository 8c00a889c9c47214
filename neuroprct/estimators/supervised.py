"""From the arguments of scikit-learn's `fit` to the cohort that the loop's steps work on."""

from typing import Any

from sklearn.utils import Tags

from neuroprct.core.cohort import Cohort
from neuroprct.core.design import MANY_CLASSES, NUMBER, TWO_CLASSES, Design, kind_of
from neuroprct.core.errors import InputError, refuse
from neuroprct.core.run import Run
from neuroprct.estimators.arguments import as_confounds, as_groups, as_rows, as_target
from neuroprct.estimators.step import Step


class Supervised(Step):
    """A step that can also be fitted on its own, to `X` and a target `y`."""

    task: str | None = None
    """Whether `y` holds classes ("classify") or a number ("regress"). With None, `y` itself tells."""

    def _prepare(self, X: Any, y: Any, groups: Any, confounds: Any) -> tuple[Cohort, Run]:
        """Check the arguments of `fit`, and set `classes_` if `y` has any. Of two, the second is positive."""
        rows = as_rows(self, X, fitting=True, y=y)
        n_rows = len(rows)
        classes, values = as_target(y, n_rows, self.task)
        refuse(self.problems())
        self._check_kind(classes)
        if len(classes):
            self.classes_ = classes
        elif hasattr(self, "classes_"):
            del self.classes_  # those of an earlier fit
        groups = as_groups(groups, n_rows)
        design = Design.of(values, groups, labels=classes.tolist(), confounds=as_confounds(confounds, n_rows))
        return Cohort(rows, design), Run.start(0, getattr(self, "n_jobs", None))

    def _check_kind(self, classes: Any) -> None:
        kind = kind_of(classes)
        if kind in self.takes:
            return
        message = f"{type(self).__name__} takes {' or '.join(self.takes)}, but y is {kind}."
        if kind == NUMBER:
            message += ' If its values stand for classes, give task="classify".'
        elif kind == MANY_CLASSES and TWO_CLASSES in self.takes:
            message = f"Only binary classification is supported. {message}"  # scikit-learn's own words
        raise InputError(message)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
