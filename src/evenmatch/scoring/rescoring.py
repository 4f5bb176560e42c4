"""A transform's scores, told in terms of the original cosines."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Rescoring:
    """score[i, j] = (cosine[i, j] + left[i] @ right[j]) * scale[i] * scale[j], in float64.

    A tile of transformed scores then costs a thin product on top of the original tile.
    """

    left: np.ndarray
    right: np.ndarray
    scale: np.ndarray
