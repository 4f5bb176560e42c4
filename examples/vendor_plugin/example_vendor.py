"""A matcher with opaque templates. To wrap an SDK, put its calls in the two methods.

This one compares local binary patterns in the middle of the photo. It needs no weights, and
recognises people only in centred, frontal portraits.
"""

import numpy as np
from PIL import Image

_SIDE, _CELLS = 64, 4
_NEIGHBOURS = [(0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0)]


class TextureMatcher:
    version = "1"

    def make_template(self, photo: np.ndarray) -> bytes | None:
        height, width = photo.shape[:2]
        if min(height, width) < _SIDE:
            return None
        middle = (width / 4, height / 4, 3 * width / 4, 3 * height / 4)
        grey = np.asarray(Image.fromarray(photo).convert("L").resize((_SIDE + 2,) * 2, box=middle))
        patterns = sum(
            (grey[y : y + _SIDE, x : x + _SIDE] > grey[1:-1, 1:-1]) << bit
            for bit, (y, x) in enumerate(_NEIGHBOURS)
        )
        band = np.arange(_SIDE) * _CELLS // _SIDE
        bins = (band[:, None] * _CELLS + band) * 256 + patterns
        return np.bincount(bins.ravel(), minlength=_CELLS**2 * 256).astype("<u2").tobytes()

    def compare(self, probe: bytes, reference: bytes) -> float:
        """The histograms' overlap, from 0 to 100."""
        shared = np.minimum(np.frombuffer(probe, "<u2"), np.frombuffer(reference, "<u2"))
        return 100 * float(shared.sum()) / _SIDE**2
