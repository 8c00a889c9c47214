"""Where features lie: in a volume, a picture, a table, or the regions of an atlas.

To add a layout, subclass `Layout` and call `register_layout` on the class. The layouts of images are
imported from their own modules (`volume`, `picture`, `region_means`), so that tables need not load nibabel.
"""

from neuroprct.layouts.base import Layout
from neuroprct.layouts.registry import load_layout, register_layout

__all__ = ["Layout", "load_layout", "register_layout"]
