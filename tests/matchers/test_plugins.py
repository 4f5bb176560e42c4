import math
import pickle

import numpy as np
import pytest
from PIL import Image

from evenmatch.errors import InputError
from evenmatch.matchers import load_matcher
from evenmatch.photos import enrol
from evenmatch.quality import load_assessor
from matchers.vendor import declare, install_example
from photos.pictures import read_photos, saved

VENDOR = """
class Vectors:
    version = "1"
    def make_template(self, photo):
        if len(photo) == 10:
            raise OSError("/secret/path")
        return photo[-1, :3, 0] * (float("nan") if len(photo) == 20 else 1.0)

class Confused(Vectors):
    def compare(self, probe, reference):
        return 1

class Unlicensed(Vectors):
    def __init__(self):
        raise RuntimeError("no licence")

class Empty:
    pass
"""


def test_the_example_tells_people_apart(data, models, tmp_path, monkeypatch):
    install_example(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("EVENMATCH_MODELS", str(models))
    matcher = pickle.loads(pickle.dumps(load_matcher("example-vendor")))
    labels, photos = read_photos(data / "london/manifest.csv")
    neutral, smiling = (
        enrol([photos[row] for row in rows[:12]], matcher=matcher, assessor=load_assessor(matcher))
        for rows in labels.query("view == 'front'").groupby("expression").groups.values()
    )
    scores = np.array([[matcher.compare(a.template, b.template) for b in smiling] for a in neutral])
    assert matcher.is_opaque
    assert (scores.argmax(axis=1) == np.arange(12)).sum() >= 10
    assert all(one.measures["yaw"] < 10 for one in neutral)
    assert math.isnan(matcher.compare(neutral[0].template, b"odd"))

    unusable = [saved(Image.new("L", (99, 99))), saved(Image.linear_gradient("L").resize((9, 9)))]
    statuses = [one.status for one in enrol(unusable, matcher=matcher, assessor=None)]
    assert statuses == ["blank image", "the matcher made no template"]


@pytest.fixture
def vendor(tmp_path, monkeypatch):
    (tmp_path / "some_vendor.py").write_text(VENDOR)
    classes = ["Vectors", "Confused", "Unlicensed", "Empty", "Absent"]
    declare(tmp_path, {name.lower(): f"some_vendor:{name}" for name in classes})
    monkeypatch.syspath_prepend(tmp_path)
    photos = [saved(Image.linear_gradient("L").resize((n, n))) for n in (10, 20, 256)]
    return lambda name: enrol(photos, matcher=load_matcher(name), assessor=None)


def test_vectors_are_embeddings_and_failures_are_statuses(vendor):
    raised, not_finite, sound = vendor("vectors")
    assert not load_matcher("vectors").is_opaque
    assert raised.status == "the matcher raised OSError"
    assert not_finite.status == "the matcher made no template"
    np.testing.assert_array_equal(sound.template, np.full(3, 255, np.float32), strict=True)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("confused", "type ndarray"),
        ("unlicensed", "no licence"),
        ("empty", "lacks version and make_template"),
        ("absent", "cannot be imported"),
    ],
)
def test_a_faulty_plugin_is_refused(vendor, name, cause):
    with pytest.raises(InputError, match=cause):
        vendor(name)
