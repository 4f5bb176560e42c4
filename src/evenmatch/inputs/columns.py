"""What each column of a score table means, in our own naming, bob's and BFW's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from evenmatch.errors import InputError, suggest
from evenmatch.inputs.text import column_name

Sides = tuple[str, str]  # the probe's column and the reference's

_AFFIXES = [
    ("probe_{}", "reference_{}"),
    ("probe {}", "reference {}"),
    ("probe_{}", "bio_ref_{}"),
    ("probe_{}", "ref_{}"),
    ("probe_{}", "gallery_{}"),
    ("{}_probe", "{}_reference"),
    ("{}1", "{}2"),
    ("{}_1", "{}_2"),
    ("{}_a", "{}_b"),
]
_BFW_STEMS = {"gender": "g", "ethnicity": "e", "race": "e", "subgroup": "att"}


def _both_sides(*stems: str) -> list[Sides]:
    return [(one.format(stem), other.format(stem)) for stem in stems for one, other in _AFFIXES]


SAMPLE_COLUMNS = [
    ("probe", "reference"),
    ("probe", "gallery"),
    ("p1", "p2"),
    *_both_sides("sample", "sample_id", "key", "template_id", "path", "image"),
    ("probe_key", "bio_ref_reference_id"),  # older bob, whose probe_reference_id is no sample
    ("probe_id", "reference_id"),
    ("probe_id", "gallery_id"),
]
SUBJECT_COLUMNS = [*_both_sides("subject", "subject_id"), ("id1", "id2")]
MATED_COLUMNS = ["mated", "is_mated", "genuine", "is_genuine", "same", "label"]
SCORE_COLUMNS = ["score", "similarity", "distance"]
KNOWN_COLUMNS = {*chain(*SAMPLE_COLUMNS, *SUBJECT_COLUMNS), *MATED_COLUMNS, *SCORE_COLUMNS}


@dataclass(frozen=True)
class ScoreColumns:
    score: str
    # For each of `sample`, `subject` and the labels that the table carries, its two columns.
    fields: Mapping[str, Sides]
    mated: str | None

    @property
    def is_bob(self) -> bool:
        return self.fields.get("subject", ("", ""))[1].startswith("bio_ref")

    @property
    def text_columns(self) -> list[str]:
        return [*dict.fromkeys(chain(*self.fields.values(), filter(None, [self.mated])))]


def find_columns(
    source: str,
    names: Sequence[str],
    *,
    score: str,
    by: Sequence[str],
    columns: Mapping[str, str],
    has_manifest: bool,
) -> ScoreColumns:
    """Find the columns to read. `columns` maps our names, or labels' stems, to the table's."""
    own = {name: name for name in names if name}
    own |= {ours: its for ours, its in columns.items() if its in own}

    def first(choices: Sequence[Sides]) -> Sides | None:
        return next(((own[a], own[b]) for a, b in choices if a in own and b in own), None)

    def stems(name: str) -> list[str]:
        return [columns.get(name, name), name]

    found = {
        "sample": first([*_both_sides(*stems("sample")[: "sample" in columns]), *SAMPLE_COLUMNS]),
        "subject": first([*_both_sides(*stems("subject")), *SUBJECT_COLUMNS]),
    }
    fields = {field: sides for field, sides in found.items() if sides}
    is_joined = has_manifest and bool(fields)
    mated = None
    if "subject" not in fields and not is_joined:
        mated = next((own[name] for name in MATED_COLUMNS if name in own), None)
        if mated is None:
            raise InputError(
                f"{source}: nothing tells mated from non-mated comparisons. Give a manifest and "
                "the columns 'probe' and 'reference', or the columns 'probe_subject' and "
                f"'reference_subject', or a column 'mated'. Found: {', '.join(own)}."
            )
    for label in [] if is_joined else map(column_name, by):
        choices = _both_sides(*stems(label), _BFW_STEMS.get(label, label))
        if not (sides := first([*choices, (label, label)])) and label not in fields:
            raise InputError(
                f"{source}: no columns 'probe_{label}' and 'reference_{label}'. Add them, or give "
                f"a manifest and sample ids. {suggest(f'probe_{label}', own)}"
            )
        fields.setdefault(label, sides or fields[label])
    return ScoreColumns(score, fields, mated)


def matcher_columns(names: Sequence[str], numeric: Sequence[str]) -> list[str]:
    """Return the columns that may hold scores: numbers that describe neither side of a pair."""
    if named := [name for name in SCORE_COLUMNS if name in names]:
        return named[:1]
    described = KNOWN_COLUMNS | {"", "fold", "index", "unnamed: 0"}
    for name in names:
        for affix, _ in _AFFIXES:
            before, after = affix.split("{}")
            stem = name.removeprefix(before).removesuffix(after)
            # matcher1 and matcher2 are two matchers, but g1 and g2 are two sides.
            if before or after == "_probe" or stem in ("a", "age", *_BFW_STEMS.values()):
                described.update(*(sides for sides in _both_sides(stem) if name in sides))
    return [name for name in numeric if name not in described]


def choose_score(
    source: str, names: Sequence[str], matchers: Sequence[str], asked: str | None
) -> str:
    if asked is not None:
        if (name := column_name(asked)) not in names:
            raise InputError(f"{source}: no column {asked!r}. {suggest(name, matchers or names)}")
        return name
    if len(matchers) != 1:
        raise InputError(
            f"{source}: no column is called 'score'. Name the one that holds the scores with "
            f"--score-column (in Python, column=): {', '.join(matchers or filter(None, names))}."
        )
    return matchers[0]
