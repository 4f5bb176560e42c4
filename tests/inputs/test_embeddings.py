import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

from evenmatch.errors import InputError
from evenmatch.inputs.embeddings import enrolment, read_embeddings

IDS = ["007", "7", "1e3", "NA", "b"]
LABELS = pd.DataFrame({"sample": IDS, "subject": [1, 1, 2, 3, 4], "age": 30})
VALUES = np.random.default_rng(0).normal(size=(5, 12))
ORDER = [3, 0, 4, 2, 1]
SHUFFLED = pd.DataFrame(VALUES, pd.Index(IDS, name="sample")).add_prefix("e").iloc[ORDER]
LABELLED = xr.DataArray(
    VALUES[ORDER], {"sample": SHUFFLED.index.to_numpy(object)}, ("sample", "feature")
)
AS_LISTS = pd.DataFrame({"sample": SHUFFLED.index, "embedding": list(VALUES[ORDER])})

WRITERS = {
    "a.npy": lambda path: np.save(path, np.asfortranarray(VALUES).astype(">f8")),
    "a.npz": lambda path: np.savez(path, ids=np.array(IDS)[ORDER], x=VALUES[ORDER]),
    "a.zarr": lambda path: zarr.save_array(path, VALUES),
    "group.zarr": lambda path: LABELLED.to_dataset(name="x").to_zarr(path, consolidated=False),
    "wide.parquet": SHUFFLED.to_parquet,
    "lists.parquet": AS_LISTS.to_parquet,
    "ids.csv": SHUFFLED.to_csv,
    "german.csv": lambda path: SHUFFLED.to_csv(path, sep=";", decimal=",", encoding="utf-16"),
    "unnamed.csv": SHUFFLED.rename_axis(None).to_csv,
    "extras.csv": SHUFFLED.assign(note="checked", quality=0.5).sort_index(axis=1).to_csv,
    "pandas.csv": pd.DataFrame(VALUES).to_csv,
    "no_index.csv": lambda path: pd.DataFrame(VALUES).to_csv(path, index=False),
    "no_header.csv": lambda path: SHUFFLED.to_csv(path, header=False),
    "bare.csv": lambda path: np.savetxt(path, VALUES, delimiter=","),
    "spaces.txt": lambda path: np.savetxt(path, VALUES),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_file_format_gives_the_manifests_order(tmp_path, name):
    WRITERS[name](tmp_path / name)
    embeddings = read_embeddings(tmp_path / name, LABELS).values
    np.testing.assert_array_equal(embeddings, VALUES, strict=True)
    assert embeddings.flags.c_contiguous


@pytest.mark.parametrize(
    "source",
    [VALUES.tolist(), da.from_array(VALUES, 2), SHUFFLED, AS_LISTS, LABELLED, LABELLED.T.chunk(2)],
    ids=["list", "dask", "pandas", "lists", "xarray", "transposed"],
)
def test_every_array_type_gives_the_manifests_order(source):
    np.testing.assert_array_equal(read_embeddings(source, LABELS).values, VALUES, strict=True)


def test_float32_is_not_copied_and_other_types_are_widened():
    single = VALUES.astype(np.float32)
    assert read_embeddings(single, LABELS).values is single
    assert read_embeddings(VALUES.astype(np.float16), LABELS).values.dtype == np.float32
    assert read_embeddings(VALUES.astype(np.int8), LABELS).values.dtype == np.float64


def test_a_sample_with_no_row_fails_to_enrol():
    embeddings = read_embeddings(SHUFFLED.drop("1e3"), LABELS).values
    assert enrolment(embeddings)[0].tolist() == [True, True, False, True, True]


def test_enrolment_tells_failures_from_damage():
    rows = [[3e30, 4e30], [0, 0], [np.nan, np.nan], [np.nan, 1], [np.inf, 1]]
    is_enrolled, norms = enrolment(np.array(rows, np.float32))
    assert is_enrolled.tolist() == [True, False, False, True, True]
    np.testing.assert_allclose(norms, [5e30, 0, np.nan, np.nan, np.inf], rtol=1e-6)


def numbered(ids):
    return pd.DataFrame(VALUES).assign(sample=ids)


@pytest.mark.parametrize(
    ("source", "labels", "message"),
    [
        (VALUES[:4], LABELS, "has 4 rows, but labels has 5"),
        (VALUES[0], LABELS, "shape"),
        (VALUES.astype(complex), LABELS, "real numbers"),
        (np.zeros((5, 20_000)), LABELS, "20,000 dimensions is past the limit"),
        (SHUFFLED.rename({"b": "7"}), LABELS, "'7' has several embeddings"),
        (SHUFFLED.rename({"1e3": "1000"}), LABELS, "'1000' is not a sample"),
        (numbered(list("vwxyz")), LABELS, "'v' is not a sample"),
        (numbered(range(1, 6)), LABELS[["subject"]], "'5' is not a sample"),
        (numbered(range(8, 13)), LABELS.assign(sample=["08", "09", "10", "11", "12"]), "'08'"),
        (pd.DataFrame(VALUES).assign(subject=[1, 2, 1, 3, 4]), LABELS, "subjects are not those"),
        ("absent.npy", LABELS, "absent.npy: cannot be read"),
    ],
)
def test_what_cannot_be_lined_up_is_refused(source, labels, message):
    with pytest.raises(InputError, match=message):
        read_embeddings(source, labels)


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", VALUES.astype(object))
    np.savez(tmp_path / "a.npz", x=VALUES.astype(object))
    SHUFFLED.to_pickle(tmp_path / "a.pkl")
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=r"(?i)pickle|objects"):
            read_embeddings(path, LABELS)


def test_a_zarr_store_that_lost_a_chunk_is_refused(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=VALUES, chunks=(2, 12))
    (tmp_path / "a.zarr/c/1/0").unlink()
    with pytest.raises(InputError, match="chunks are missing"):
        read_embeddings(tmp_path / "a.zarr", LABELS)
