"""Real portraits, and ways to save them, for the tests of photos, matchers and quality."""

from io import BytesIO

import numpy as np
import pandas as pd
from PIL import Image


def saved(image, kind="BMP", **options):
    buffer = BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def read_photos(manifest):
    labels = pd.read_csv(manifest, dtype=str)
    return labels, [(manifest.parent / path).read_bytes() for path in labels["path"]]


def portraits(data, ethnicity, count):
    labels = pd.read_csv(data / "london/manifest.csv", dtype=str)
    is_wanted = labels["path"].str.startswith("neutral_front") & (labels["ethnicity"] == ethnicity)
    paths = labels["path"][is_wanted][:count]
    return [Image.open(data / "london" / path).convert("RGB") for path in paths]


def cosine(one, other):
    one, other = np.asarray(one, float), np.asarray(other, float)
    return (one * other).sum(-1) / np.linalg.norm(one, axis=-1) / np.linalg.norm(other, axis=-1)
