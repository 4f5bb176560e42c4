import pandas as pd
import pytest

from evenmatch.errors import InputError
from evenmatch.inputs.manifests import read_manifest, read_roles
from evenmatch.inputs.pairs import read_pairs


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content, encoding="utf-8")
    return path


def test_samples_default_to_paths_or_else_positions(tmp_path):
    photos = read_manifest(write(tmp_path / "a.csv", "subject,path\na,day 1\\a.jpg\n"))
    assert photos[["sample", "path"]].to_numpy().tolist() == [["day 1/a.jpg"] * 2]
    bare = read_manifest(write(tmp_path / "b.csv", "subject\n007\n\n7\n"))
    assert bare["sample"].to_dict() == {2: "0", 4: "1"}


def test_columns_and_values_are_mapped(tmp_path):
    path = write(tmp_path / "m.csv", "Rally 3\nPerson,Sex\np1,F\nP1,f\np2,male\n")
    table = read_manifest(
        path, columns={"subject": "person", "gender": "SEX"}, values={"gender": {"F": "female"}}
    )
    assert table["subject"].tolist() == ["p1", "P1", "p2"]
    assert table["gender"].tolist() == ["female", "female", "male"]
    assert table.attrs["source"] == str(path)


def test_subjects_that_look_the_same_are_one(tmp_path):
    table = read_manifest(write(tmp_path / "m.csv", "subject\nJosé M\nJose\u0301\xa0M\n"))
    assert table["subject"].tolist() == ["José M"] * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [("subjcet,race\na,b\n", "no column 'subject'.*subjcet"), ("subject\n", "no rows")],
)
def test_unusable_manifests_are_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_manifest(write(tmp_path / "m.csv", content))


def test_a_folder_for_each_subject(tmp_path):
    for name in ["007/b.JPG", "007/day 2/a.png", "007/._b.JPG", "007/Thumbs.db", "7/c.jpg"]:
        write(tmp_path / "photos" / name, "")
    path = write(tmp_path / "people.csv", "subject,race\n007,Black\n7,White\nabsent,White\n")
    table = read_manifest(path, folders=tmp_path / "photos")
    assert list(zip(table.index, table["race"], table["path"], strict=True)) == [
        (2, "Black", "photos/007/b.JPG"),
        (2, "Black", "photos/007/day 2/a.png"),
        (3, "White", "photos/7/c.jpg"),
        (4, "White", ""),
    ]
    assert table["sample"].is_unique
    write(tmp_path / "photos/8/d.jpg", "")
    with pytest.raises(InputError, match="no row for the folder '8'"):
        read_manifest(path, folders=tmp_path / "photos")


def test_roles():
    labels = pd.DataFrame({"Set": ["Probe", "reference", "other"]})
    assert read_roles(labels[:2], "set").tolist() == [False, True]
    with pytest.raises(InputError, match="row 2, column Set: 'other'"):
        read_roles(labels, "set")


def test_the_standard_lfw_pairs(data):
    labels = read_manifest(data / "lfw/all.csv")
    pairs = read_pairs(data / "lfw/pairs.csv", labels)
    subject = labels["subject"].to_numpy()
    is_mated = subject[pairs["probe"]] == subject[pairs["reference"]]
    assert pairs[is_mated]["fold"].value_counts().to_dict() == dict.fromkeys(range(10), 300)
    assert len(pairs) == 6000


def test_lfw_format_finds_samples_by_file_name(tmp_path):
    names = ["Ann_Lee_0001", "Ann_Lee_0012", "Bo_0001", "Bo_0002"]
    labels = pd.DataFrame({"subject": list("aabb"), "path": [f"x/{n}.jpg" for n in names]})
    lines = "2\t1\nAnn_Lee\t1\t12\nAnn_Lee\t1\tBo\t2\nBo\t1\t2\nBo\t1\tAnn_Lee\t12\n"
    pairs = read_pairs(write(tmp_path / "pairs.txt", lines), labels)
    assert pairs.to_numpy().tolist() == [[0, 1, 0], [0, 3, 0], [2, 3, 1], [2, 1, 1]]
    with pytest.raises(InputError, match="promises 4 pairs, but 3"):
        read_pairs(write(tmp_path / "pairs.txt", lines.replace("Bo\t1\t2\n", "")), labels)


def test_a_pair_table_without_ids_in_the_labels_names_positions():
    pairs = pd.DataFrame({"Probe": [2, 0], "Reference": [1, 2]})
    found = read_pairs(pairs, pd.DataFrame({"subject": list("aab")}))
    assert found.to_numpy().tolist() == [[2, 1, 0], [0, 2, 0]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("01,02,1\n01,2,1\n", "row 3, column reference: '2' is not a sample.*'02'"),
        ("01,02,1\n02,01,\n", "row 3, column fold: is blank"),
        ("01,02,1\n02,01,about 1\n", "row 3, column fold: 'about 1' is not a number"),
    ],
)
def test_faulty_pairs_are_refused_by_row(tmp_path, rows, message):
    labels = pd.DataFrame({"subject": ["1", "2"], "sample": ["01", "02"]})
    with pytest.raises(InputError, match=message):
        read_pairs(write(tmp_path / "p.csv", "probe,reference,fold\n" + rows), labels)
