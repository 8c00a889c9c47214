"""The columns of a table."""

from neuroprct.layouts.base import Layout


class TableLayout(Layout):
    """Features with no place and no neighbours: a table's columns, or a plain array's.

    Parameters
    ----------
    n_features : int
    feature_names : list of str, optional
    """

    kind = "table"
