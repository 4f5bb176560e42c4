"""Image quality: what is measured, and the gate that judges it."""

from evenmatch.quality.assessor import Assessor, load_assessor
from evenmatch.quality.external import read_ofiq, vendor_checks
from evenmatch.quality.gate import CHECKS, MEASURES, Gate, compliance, left_out

__all__ = ["CHECKS", "MEASURES", "Assessor", "Gate", "compliance", "left_out", "load_assessor"]
__all__ += ["read_ofiq", "vendor_checks"]
