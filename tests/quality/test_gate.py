import math

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenmatch.errors import InputError
from evenmatch.inputs.documents import read_document
from evenmatch.quality import CHECKS, MEASURES, Gate, compliance, read_ofiq, vendor_checks
from evenmatch.quality.gate import Check


def gate_from(tmp_path, text):
    (tmp_path / "gate.yaml").write_text(text)
    return read_document(tmp_path / "gate.yaml", Gate)


def test_bounds_include_their_ends_and_nan_is_not_assessed():
    checks = Gate().judge(pd.DataFrame({"yaw": [20, 20.01, math.nan]}, index=[7, 8, 9]))
    assert checks["pose_yaw"].to_dict() == {7: True, 8: False, 9: None}
    assert (checks.dtypes == "boolean").all()
    assert checks.drop(columns="pose_yaw").isna().all(axis=None)


def test_no_profile_judges_a_measure_that_tracks_skin_tone():
    judged = {check.measure for checks in CHECKS.values() for check in checks.values()}
    assert not [name for name in judged if "skin tone" in MEASURES[name]]


def test_limits_move_add_and_remove_checks(tmp_path):
    gate = gate_from(
        tmp_path,
        "limits:\n  pose_yaw: 10\n  inter_eye_distance: 60\n  eyes_open: off\n"
        "  head_size: {max: 0.6}\n  luminance_mean: {min: 0.2}",
    )
    wanted = {name: check for name, check in Gate().checks.items() if name != "eyes_open"} | {
        "pose_yaw": Check("yaw", max=10),
        "resolution": Check("inter_eye_distance", min=60),
        "head_size": Check("head_size", min=0.3, max=0.6),
        "luminance_mean": Check("luminance_mean", min=0.2),
    }
    assert gate.checks == wanted
    assert Gate.model_validate_json(gate.model_dump_json()) == gate


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("sharpnes: 1", "Did you mean 'sharpness'"),
        ("head_size: 0.4", "say which bound"),
        ("head_size: {min: 0.6}", "min 0.6 is above max 0.5"),
        ("pose_yaw: wide", "valid number"),
        ("pose_yaw: nan", "finite number"),
        ("pose_yaw: {maks: 3}", "unknown key"),
    ],
)
def test_a_bad_limit_names_its_line(tmp_path, limit, cause):
    with pytest.raises(InputError, match=f"line 3.*{cause}"):
        gate_from(tmp_path, f"profile: icao\nlimits:\n  {limit}")


@given(st.lists(st.tuples(*[st.sampled_from([True, False, None])] * 2), max_size=5))
def test_only_a_background_assessed_for_nobody_is_excused(rows):
    checks = pd.DataFrame(rows, columns=["sharpness", "background"], dtype="boolean")
    has_segmenter = any(background is not None for _, background in rows)
    wanted = [bool(sharp and (background or not has_segmenter)) for sharp, background in rows]
    assert compliance(checks).tolist() == wanted


def test_ofiq_conformance_table(data):
    path = data / "ofiq/expected_results.csv"
    table = pd.read_csv(path, sep=";", index_col=False)[::-1]
    labels = pd.DataFrame({"path": "photos/" + table["Filename"].str.split("/").str[-1]})
    checks = read_ofiq(path, labels, Gate(profile="icao", limits={"pose_roll": 5}))
    assert checks["pose_roll"].tolist() == (table["HeadPoseRoll"].abs() <= 5).tolist()
    assert checks["sharpness"].tolist() == (table["Sharpness.scalar"] >= 50).tolist()
    assert checks["mouth_closed"].tolist() == (table["MouthClosed"] <= 0.1).tolist()
    assert 0 < compliance(read_ofiq(path, labels)).sum() < len(labels)


@pytest.fixture
def yaw_checks(tmp_path):
    gate = Gate(limits={name: "off" for name in Gate().checks if name != "pose_yaw"})

    def read(rows, **labels):
        lines = ["Filename;HeadPoseYaw;HeadPoseYaw.scalar;", *rows]
        (tmp_path / "ofiq.csv").write_text("\n".join(lines))
        checks = read_ofiq(tmp_path / "ofiq.csv", pd.DataFrame(labels), gate)
        return list(checks["pose_yaw"].to_dict().values())

    return read


def test_ofiq_rows_join_by_the_longest_common_ending(yaw_checks):
    rows = [r"C:\rally\a\1.jpg;3;99", r"C:\rally\b\1.jpg;-30;75", "a/2.jpg;0;100", "3.jpg;0;-1"]
    paths = ["b/1.jpg", "a/1.jpg", "a/2.jpg", "b/2.jpg", "x/3.jpg", "absent.jpg"]
    assert yaw_checks(rows, path=paths) == [False, True, True, None, None, None]
    assert yaw_checks(["x/007.png;1;99", "x/7.png;50;9"], sample=["7", "007"]) == [False, True]


@pytest.mark.parametrize(
    ("rows", "paths", "cause"),
    [
        (["a/1.jpg;0;99", "b/1.jpg;0;99"], ["1.jpg"], "rows 2 and 3: both could be"),
        (["1.jpg;0;99"], ["a/1.jpg", "b/1.jpg"], "row 2: its file name fits several"),
        (["1.jpg;0;99"], ["2.jpg"], "no Filename matches"),
        (["1.jpg;level;99"], ["1.jpg"], "row 2, column HeadPoseYaw"),
    ],
)
def test_ofiq_rows_are_never_guessed(yaw_checks, rows, paths, cause):
    with pytest.raises(InputError, match=cause):
        yaw_checks(rows, path=paths)


def test_what_ofiq_lacks_is_named(data, tmp_path):
    labels = pd.DataFrame({"sample": ["b-01-smile"]})
    (tmp_path / "ofiq.csv").write_text("Filename;Sharpness\nb-01-smile.png;3")
    with pytest.raises(InputError, match="`single_face: off`"):
        read_ofiq(tmp_path / "ofiq.csv", labels)
    with pytest.raises(InputError, match="Remove the limit on sharpness"):
        read_ofiq(data / "ofiq/expected_results.csv", labels, Gate(limits={"sharpness": 0.3}))


def test_a_vendors_column():
    labels = pd.DataFrame({"icao": ["Yes", "FAIL", "1", "false", "", "maybe"]}, index=range(2, 8))
    checks = vendor_checks(labels[:5], "ICAO")
    assert checks["icao"].to_dict() == {2: True, 3: False, 4: True, 5: False, 6: None}
    assert compliance(checks).tolist() == [True, False, True, False, False]
    with pytest.raises(InputError, match="row 7, column icao: 'maybe'"):
        vendor_checks(labels, "icao")
