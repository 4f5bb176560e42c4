"""Judging each sample's quality. The gate is a mask: nothing is dropped."""

from pathlib import Path

import pandas as pd
import xarray as xr

from evenmatch.quality import Gate, compliance, read_ofiq, vendor_checks
from evenmatch.quality.gate import order_by_failures, order_by_margin
from evenmatch.rally import labels_of, noted
from evenmatch.variables import QUALITY, described


def gate(
    rally: xr.Dataset,
    rules: Gate | None,
    *,
    measures: pd.DataFrame | None = None,
    ofiq: str | Path | None = None,
    compliant: str | None = None,
    encoding: str | None = None,
) -> xr.Dataset:
    """By a vendor's pass/fail column, by OFIQ's table, or by our own measures of the photos."""
    if rules and (ofiq or compliant):
        labels = labels_of(rally)
        if ofiq:
            checks = read_ofiq(ofiq, labels, rules, encoding)
            rally = noted(rally, "OFIQ's table", checks.attrs["notes"])
        else:
            checks = vendor_checks(labels, str(compliant))
        found = {"quality": order_by_failures(checks)}
    elif rules and measures is not None:
        checks = rules.judge(measures)
        found = {"quality": order_by_margin(rules, measures), **measures.to_dict("series")}
    else:
        return rally
    found |= {"check": checks.columns, "passed": checks.astype("Int8").to_numpy("i1", na_value=-1)}
    judged = described(QUALITY, is_compliant=compliance(checks), **found)
    return rally.drop_dims("check", errors="ignore").assign(judged)
