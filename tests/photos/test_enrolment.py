import pickle
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from evenmatch.matchers import load_matcher
from evenmatch.photos import enrol
from evenmatch.photos.decoding import decode
from evenmatch.photos.warping import square_view, template_view, through, warp
from evenmatch.quality import MEASURES, load_assessor
from photos.pictures import cosine, portraits, read_photos, saved


@pytest.fixture(scope="module")
def matcher(models):
    return load_matcher(models / "matcher.yaml")


@pytest.fixture(scope="module")
def portrait(data):
    return portraits(data, "black", 1)[0].crop((150, 120, 530, 560))


def templates(matcher, *photos):
    return [one.template for one in enrol(photos, matcher=matcher, assessor=None)]


def status(matcher, photo):
    (one,) = enrol([photo], matcher=matcher, assessor=load_assessor(matcher))
    assert (one.template is None) == (one.status != "enrolled")
    assert list(one.measures) == list(MEASURES)
    return one.status


def test_lfw_agrees_with_opencv_and_verifies_its_pairs(data, matcher):
    labels, photos = read_photos(data / "lfw/fold1_images.csv")
    ours = np.array(templates(matcher, *photos))
    agreement = cosine(ours, np.load(data / "lfw/all.sface.npy")[labels["sample"].astype(int)])
    assert ours.dtype == np.float32
    assert np.median(agreement) > 0.9999
    assert agreement.min() > 0.99  # the same face wherever there are several

    pairs = pd.read_csv(data / "lfw/pairs.csv", dtype=str).query("fold == '1'")
    probe, reference = (
        pd.Index(labels["sample"]).get_indexer(pairs[side]) for side in ("probe", "reference")
    )
    subject = labels["subject"].to_numpy()
    is_match = cosine(ours[probe], ours[reference]) > 0.363
    assert len(pairs) == 600
    assert (is_match == (subject[probe] == subject[reference])).mean() >= 0.985


@pytest.mark.parametrize("step", [10, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["fit", "validate"])
def test_tight_crops_enrol_as_they_do_with_a_border(data, matcher, name, step):
    labels, photos = read_photos(data / f"utkface/{name}_images.csv")
    subjects = pd.Index(pd.read_csv(data / f"utkface/{name}.csv", dtype=str)["subject"])
    known = np.load(data / f"utkface/{name}.sface.npy")[subjects.get_indexer(labels["subject"])]
    ours = templates(matcher, *photos[::step])
    agreement = [cosine(a, b) for a, b in zip(ours, known[::step], strict=True) if a is not None]
    assert len(agreement) >= 0.99 * len(ours)
    assert np.median(agreement) > 0.99


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        ("RGB", "PNG", {}),
        ("RGB", "TIFF", {"compression": "tiff_lzw"}),
        ("RGB", "WEBP", {"lossless": True, "method": 0}),
        ("RGB", "JPEG2000", {}),
        ("RGB", "PPM", {}),
        ("RGB", "HEIF", {"quality": -1, "chroma": 444, "matrix_coefficients": 0}),
        ("RGBA", "PNG", {}),
        ("CMYK", "TIFF", {}),
        ("CMYK", "JPEG", {"quality": 100}),
    ],
)
def test_colour_forms_give_one_embedding(matcher, portrait, mode, kind, options):
    form = saved(portrait.convert(mode), kind, **options)
    assert cosine(*templates(matcher, saved(portrait), form)) > 0.99


def test_grey_forms_give_one_embedding(matcher, portrait):
    grey = portrait.convert("L")
    levels = np.asarray(grey)
    deep = Image.fromarray(levels.astype(np.uint16) * 257)
    big_endian = Image.frombytes("I;16B", grey.size, (levels.astype(int) * 257).astype(">u2"))
    forms = [
        *(saved(grey.convert(mode), "PNG") for mode in ("L", "LA", "P")),
        *(saved(deep, kind) for kind in ("PNG", "TIFF", "PPM", "JPEG2000")),
        saved(big_endian, "TIFF"),
        saved(Image.fromarray(levels / np.float32(255)), "TIFF"),
    ]
    original, *others = templates(matcher, saved(grey.convert("RGB")), *forms)
    assert all(np.array_equal(original, other) for other in others)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_deep_levels_span_their_own_bits(portrait, bits):
    for image in (portrait.convert("L"), portrait):
        pixels = np.asarray(image)
        levels = (pixels * ((2**bits - 1) / 255)).round().astype(np.uint16)
        bgr = levels if levels.ndim == 2 else levels[..., ::-1]
        forms = [cv2.imencode(kind, bgr)[1].tobytes() for kind in (".png", ".tif")]
        forms += (
            [saved(Image.fromarray(levels.astype(np.float32)), "TIFF")] if levels.ndim == 2 else []
        )
        for form in forms:
            np.testing.assert_allclose(decode(form), np.asarray(image.convert("RGB"), int), atol=1)


@pytest.mark.parametrize("kind", ["GIF", "AVIF"])
def test_gif_and_avif(matcher, portrait, kind):
    assert cosine(*templates(matcher, saved(portrait), saved(portrait, kind))) > 0.9


@pytest.mark.parametrize("manifest", ["london/manifest.csv", "utkface/fit_images.csv"])
def test_untagged_photos_are_turned_upright_and_fail_the_gate(data, matcher, manifest):
    _, photos = read_photos(data / manifest)
    for number, content in enumerate(photos[:: len(photos) // 24]):
        pixels, turns = decode(content), number % 3 + 1
        both = [saved(Image.fromarray(one)) for one in (pixels, np.rot90(pixels, turns))]
        upright, turned = enrol(both, matcher=matcher, assessor=load_assessor(matcher))
        np.testing.assert_allclose(turned.template, upright.template, atol=1e-4)
        assert turned.measures["roll"] == (180 if turns == 2 else 90)
        assert not upright.measures["roll"] > 45


def test_a_palette_gives_the_embedding_of_its_colours(matcher, portrait):
    indexed = portrait.quantize()
    assert np.array_equal(*templates(matcher, saved(indexed, "PNG"), saved(indexed.convert("RGB"))))


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientations(matcher, portrait, kind, orientation):
    upright = np.asarray(portrait)
    # EXIF names the sides on which the stored first row and first column are to be seen.
    is_row_reversed, is_column_reversed = orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)
    stored = upright[:: -1 if is_row_reversed else 1, :: -1 if is_column_reversed else 1]
    stored = stored.swapaxes(0, 1) if orientation > 4 else stored
    exif = Image.Exif()
    exif[0x0112] = orientation
    options = {"quality": 100, "subsampling": 0} if kind == "JPEG" else {}
    form = saved(Image.fromarray(stored), kind, exif=exif, **options)
    assert cosine(*templates(matcher, saved(portrait), form)) > 0.99


def test_fifty_megapixels(matcher, portrait):
    large = saved(portrait.resize((6650, 7700), Image.Resampling.BILINEAR), "JPEG", quality=95)
    assert cosine(*templates(matcher, saved(portrait), large)) > 0.97


@pytest.mark.parametrize("side", [1500, 6000])
def test_a_distant_subject_is_found_and_aligned(matcher, portrait, side):
    scene = Image.new("RGB", (side, side // 2), "grey")
    scene.paste(portrait, (side // 3, side // 8))
    assert cosine(*templates(matcher, saved(portrait), saved(scene))) > 0.9


@pytest.mark.parametrize(
    ("policy", "wanted"), [("large_and_central", 1), ("largest", 0), ("central", 2)]
)
def test_the_policy_picks_the_subject(data, models, tmp_path, policy, wanted):
    faces = [face.crop((190, 150, 490, 530)) for face in portraits(data, "white", 3)]
    scene = Image.new("RGB", (1100, 500), "grey")
    for face, width, left in zip(faces, (300, 260, 110), (0, 590, 485), strict=True):
        height = width * 38 // 30
        scene.paste(face.resize((width, height)), (left, 250 - height // 2))
    (tmp_path / "m.yaml").write_text(
        f"name: m\ndetector: {{kind: yunet, file: {models}/yunet.onnx, face: {policy}}}\n"
        f"recognizer: {{file: {models}/sface.onnx, size: 112, channels: rgb, mean: 0, std: 1}}"
    )
    picked, *alone = templates(load_matcher(tmp_path / "m.yaml"), *map(saved, [scene, *faces]))
    assert cosine(picked, alone).argmax() == wanted


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP", "WEBP", "JPEG2000", "PPM", "HEIF"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_truncated_file_is_not_enrolled(matcher, portrait, kind):
    whole = saved(portrait, kind)
    for share in (0.01, 0.5, 0.95):
        why = status(matcher, whole[: int(share * len(whole))])
        assert why in ("damaged or truncated image", "not an image")


def test_photos_without_a_face(matcher, portrait):
    hidden = portrait.convert("RGBA")
    hidden.putalpha(0)
    for blank in (hidden, *(Image.new("RGB", (200, 200), c) for c in ("black", "white", "tan"))):
        assert status(matcher, saved(blank, "PNG")) == "blank image"
    assert status(matcher, saved(Image.radial_gradient("L"))) == "no face found"
    assert status(matcher, b"") == status(matcher, b"subject,path") == "not an image"


@pytest.mark.parametrize("side", [11_000, 60_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_too_many_pixels_are_refused_from_the_header(matcher, side):
    small = saved(Image.new("L", (8, 8)), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    claimed = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    assert status(matcher, claimed) == "over 120 megapixels"


@pytest.mark.parametrize("shape", [(1, 2), (2, 1), (1, 70_000), (70_000, 3), (33, 900), (321, 321)])
def test_any_shape_of_noise_gets_a_status(matcher, shape):
    noise = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    assert status(matcher, saved(Image.fromarray(noise))) == "no face found"


@given(st.tuples(*[st.integers(0, 185)] * 4), st.integers(0, 90))
def test_any_part_of_a_face_gets_a_status(matcher, portrait, cut, angle):
    part = portrait.rotate(angle).crop((cut[0], cut[1], 380 - cut[2], 440 - cut[3]))
    assert status(matcher, saved(part)) in ("enrolled", "no face found", "blank image")


def test_results_depend_on_neither_batch_nor_thread(data, matcher):
    photos = [*read_photos(data / "lfw/fold1_images.csv")[1][:11], b"broken"]
    assessor = load_assessor(matcher)
    together = enrol(photos, matcher=matcher, assessor=assessor)
    matcher, assessor = pickle.loads(pickle.dumps((matcher, assessor)))
    with ThreadPoolExecutor(4) as pool:
        apart = pool.map(lambda one: enrol([one], matcher=matcher, assessor=assessor)[0], photos)
    measured = enrol(photos, matcher=matcher, assessor=assessor, wants_template=False)
    for one, other, bare in zip(together, apart, measured, strict=True):
        np.testing.assert_equal(vars(one), vars(other))
        np.testing.assert_equal(vars(one) | {"template": None}, vars(bare))


@given(st.floats(0.1, 30), st.floats(-3, 3), st.integers(64, 256))
def test_alignment_undoes_any_similarity(scale, angle, size):
    template = np.array(
        [38.2946, 51.6963, 73.5318, 51.5014, 56.0252, 71.7366, 41.5493, 92.3655, 70.7299, 92.2041]
    ).reshape(5, 2)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    points = scale * template @ turn + [400, -20]
    np.testing.assert_allclose(through(template_view(points, size), points), template * size / 112)


@given(st.floats(40, 400), st.floats(-3, 3))
def test_averaging_down_moves_nothing(side, angle):
    ramp = np.dstack(np.meshgrid(*[np.arange(800, dtype=np.float32)] * 2))
    view = square_view(np.array([390.3, 410.6]), side, 32, angle=angle)
    seen = through(view, warp(ramp, view, 32, 32))
    np.testing.assert_allclose(seen, np.dstack(np.meshgrid(range(32), range(32))), atol=0.05)
