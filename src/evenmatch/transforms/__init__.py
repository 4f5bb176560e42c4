"""Corrections: fitted on one set of people, judged on another, applied to new embeddings."""

from evenmatch.transforms.fitting import METHODS, fit_transform
from evenmatch.transforms.leakage import check_held_out, returning_subjects
from evenmatch.transforms.transform import Transform, load_transform

__all__ = [
    "METHODS",
    "Transform",
    "check_held_out",
    "fit_transform",
    "load_transform",
    "returning_subjects",
]
