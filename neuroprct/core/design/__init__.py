"""What is known of the rows, apart from their features: the target, units, confounds and sites."""

from neuroprct.core.design.design import Design
from neuroprct.core.design.targets import TwoClasses

__all__ = ["Design", "TwoClasses"]
