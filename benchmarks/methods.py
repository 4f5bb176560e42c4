"""The table of transforms on real faces.

    python benchmarks/methods.py

Fits on one half of UTKFace, and judges on the other at pooled FMR 1e-3. The cost is read on LFW,
where each variant has its own threshold for that FMR. Needs the test data (EVENMATCH_SHARED).
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import evenmatch as em
from evenmatch.transforms import Transform

DATA = Path(__file__).parent.parent / os.environ.get("EVENMATCH_SHARED", "../shared") / "data"
BY = ["race", "gender"]

Rally = tuple[np.ndarray, pd.DataFrame]


def load(name: str) -> Rally:
    return np.load(DATA / f"{name}.sface.npy"), pd.read_csv(DATA / f"{name}.csv", dtype=str)


def first(rally: Rally, count: int, *, of_each: str | list[str]) -> Rally:
    embeddings, labels = rally
    is_kept = (labels.groupby(of_each).cumcount() < count).to_numpy()
    return embeddings[is_kept], labels[is_kept]


def judge(transform: Transform | None, faces: Rally, mated: Rally) -> str:
    fairness, cost = (
        em.audit(*rally, by=by, target_fmr=1e-3, transform=transform)
        .sel(subset="all")
        .isel(variant=-1, operating_point=0)
        for rally, by in ((faces, BY), (mated, "gender"))
    )
    return " | ".join(
        [
            "{:.3f} | {:.1f} | {:.1f}".format(
                *(fairness[x] for x in ("garbe", "ineq", "ineq_within"))
            ),
            "{:.2%} | {:.2%}".format(*cost["fnmr"].sel(cohort=["female", "male"]).values),
            "{:.2f} ({:.2f} to {:.2f})".format(
                *(cost[f"fnmr_cost{x}"] for x in ("", "_low", "_high"))
            ),
        ]
    )


def main() -> None:
    fitting, faces = load("utkface/fit"), load("utkface/validate")
    mated = first(load("lfw/all"), 5, of_each="subject")
    print("| Method | Subjects | Choice | GARBE | INEQ | INEQ* | Women's FNMR | Men's | Cost |")
    print("|---" * 9 + "|")
    rows = [("none", "", None)]
    for method in ("svd", "auto", "equalize"):
        for size in (150, 500):
            transform = em.fit(*first(fitting, size, of_each=BY), by=BY, method=method)
            rows.append((f"`{method}`", f"{4 * size:,}", transform))
    for method, subjects, transform in rows:
        choice = transform.chosen if transform else ""
        print(f"| {method} | {subjects} | {choice} | {judge(transform, faces, mated)} |")


if __name__ == "__main__":
    main()
