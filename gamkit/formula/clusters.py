"""`cov_type` and `cov_kwds`, and the cluster that each row belongs to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gamkit.errors import DataError, GamError, require_choice, unknown
from gamkit.formula.columns import Column, brief
from gamkit.formula.design import Design
from gamkit.formula.levels import check_spelling, number_levels
from gamkit.formula.tables import Subset, Table

_OTHER_SPELLINGS = ("HC0", "HC2", "HC3", "hc1", "robust", "sandwich")


@dataclass(frozen=True)
class CovType:
    """Which covariance a fit's intervals and tests use."""

    name: str = "nonrobust"
    groups: str = ""
    """The name of the clusters' column."""
    n_clusters: int = 0

    @property
    def is_sandwich(self) -> bool:
        return self.name != "nonrobust"


def cluster_labels(cov_type: Any, cov_kwds: Any) -> Any:
    """Check the two options, and return the column's name or the labels; `None` if unclustered."""
    if isinstance(cov_type, str) and cov_type in _OTHER_SPELLINGS:
        raise GamError(f"cov_type={cov_type!r} is not offered. Use 'HC1' for independent rows.")
    if cov_type is not None:
        require_choice("cov_type", cov_type, ("nonrobust", "HC1", "cluster"))
    if not isinstance(cov_kwds, Mapping | None):
        raise GamError("cov_kwds must be a dict, such as {'groups': 'clinic'}.")
    if cov_type != "cluster":
        if cov_kwds:
            raise GamError("cov_kwds names the clusters, so it goes with cov_type='cluster'.")
        return None
    for key in set(cov_kwds or ()) - {"groups"}:
        raise GamError(unknown("key of cov_kwds", key, ["groups"]))
    groups = (cov_kwds or {}).get("groups")
    if groups is None:
        raise GamError(
            "cov_type='cluster' needs the clusters, as in cov_kwds={'groups': 'clinic'}."
        )
    is_pair = isinstance(groups, list | tuple) and len(groups) <= 2
    if is_pair or getattr(groups, "ndim", 1) > 1:
        raise GamError(
            "groups must be one column's name, or a label for each row. Clustering in two ways at "
            "once is not supported; of nested groups, give the larger."
        )
    return groups


def read_clusters(design: Design, data: Any, groups: Any) -> Column:
    """The labels of the rows that are used."""
    table = Table(data)
    name = str(getattr(groups, "name", None) or "groups")
    column = table[groups] if isinstance(groups, str) else table.read(groups, name)
    used = None if design.used is None else np.flatnonzero(design.used)
    column = Subset(table, used).restrict(column)
    if column.missing is not None:
        raise DataError(
            f"{column.name} is missing in row {column.rows[int(np.argmax(column.missing))]!r}, so "
            "its cluster is not known. Drop such rows, or give them labels."
        )
    return column.as_levels()


def labels_in(column: Column) -> dict[Any, None]:
    """Those that occur, as an ordered set."""
    return dict.fromkeys(column.levels[position] for position in column.used_levels.tolist())


@dataclass(frozen=True, eq=False)
class Clusters:
    name: str
    numbers: dict[Any, int]
    """By label."""

    @classmethod
    def of(cls, name: str, labels: Mapping[Any, None]) -> Clusters:
        if len(labels) < 2:
            raise DataError(
                f"{name} is always {brief(next(iter(labels)))}, and errors cannot be estimated "
                "from a single cluster. For independent rows, use cov_type='HC1'."
            )
        check_spelling(name, list(labels), case=False)
        return cls(name, {label: number for number, label in enumerate(labels)})

    @property
    def cov_type(self) -> CovType:
        return CovType("cluster", self.name, len(self.numbers))

    def added_to(self, design: Design, column: Column) -> Design:
        codes = number_levels(column, self.numbers).astype(np.uint32)
        return replace(design, rows=replace(design.rows, clusters=codes))


def with_clusters(
    design: Design, data: Any, cov_type: str | None, groups: Any
) -> tuple[Design, CovType]:
    """For rows in memory."""
    if groups is None:
        return design, CovType(cov_type or "nonrobust")
    column = read_clusters(design, data, groups)
    clusters = Clusters.of(column.name, labels_in(column))
    return clusters.added_to(design, column), clusters.cov_type
