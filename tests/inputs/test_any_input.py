import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenmatch.errors import InputError
from evenmatch.inputs.embeddings import read_embeddings
from evenmatch.inputs.manifests import read_manifest
from evenmatch.inputs.pairs import read_pairs
from evenmatch.inputs.scores import read_scores

LABELS = pd.DataFrame({"sample": ["a", "1"], "subject": ["a", "b"]})
HEADERS = ["", "probe,reference,score", "probe_subject;reference_subject;score", "mated,score"]
HEADERS += ["sample,e0,e1", "subject", "probe,reference,fold", "a b x 1", "1 1", ",0,1"]
PIECES = [*',,,; \t\n\n\r"#\0', "a", "1", "0.5", "nan", "é", "score", "a,1,1\n", "1,1\n"]


def count_scores(source, labels):
    with read_scores(source, labels) as comparisons:
        return sum(len(chunk.score) for chunk in comparisons.chunks())


READERS = {
    "manifest": lambda path: len(read_manifest(path)),
    "embeddings": lambda path: read_embeddings(path, LABELS).values.size,
    "pairs": lambda path: len(read_pairs(path, LABELS)),
    "joined scores": lambda path: count_scores(path, LABELS),
    "scores": lambda path: count_scores(path, None),
    "lists": lambda path: count_scores((path, path), None),
}


@pytest.mark.parametrize("reader", READERS)
@settings(max_examples=150)
@given(header=st.sampled_from(HEADERS), pieces=st.lists(st.sampled_from(PIECES), max_size=12))
def test_any_text_is_read_or_refused_by_name(tmp_path_factory, reader, header, pieces):
    path = tmp_path_factory.getbasetemp() / "scrambled.csv"
    path.write_bytes("".join([header, "\n", *pieces]).encode())
    try:
        assert READERS[reader](path) > 0
    except InputError as error:
        assert str(path) in str(error)
