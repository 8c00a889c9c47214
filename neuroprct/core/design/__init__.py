"""What is known of the rows, apart from their features: the target, units, confounds and sites."""

from neuroprct.core.design.classes import Classes, ManyClasses, TwoClasses
from neuroprct.core.design.design import Design
from neuroprct.core.design.number import Number
from neuroprct.core.design.targets import EVERY_KIND, MANY_CLASSES, NUMBER, TWO_CLASSES, Target, kind_of

__all__ = [
    "EVERY_KIND",
    "MANY_CLASSES",
    "NUMBER",
    "TWO_CLASSES",
    "Classes",
    "Design",
    "ManyClasses",
    "Number",
    "Target",
    "TwoClasses",
    "kind_of",
]
