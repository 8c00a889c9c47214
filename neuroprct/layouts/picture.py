"""The pixels of a picture."""

import numpy as np

from neuroprct.layouts.grid import GridLayout


class PictureLayout(GridLayout):
    """The pixels of a 2-D mask. Its images are plain arrays of shape (height, width)."""

    kind = "picture"
    feature_noun = "pixel"
    row_noun = "picture"
    neighbours_share = "a side"
    axis_names = ("row", "column")

    @property
    def mask_img(self) -> np.ndarray:
        return self.mask

    def _image(self, array: np.ndarray) -> np.ndarray:
        return array
