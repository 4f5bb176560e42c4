"""Photos as they come, to templates and quality measures."""

from evenmatch.photos.enrolment import ENROLLED, Enrolment, enrol

__all__ = ["ENROLLED", "Enrolment", "enrol"]
