"""A Dask frame, with the formula that was learnt from it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gamkit.errors import DataError
from gamkit.formula import Design, ModelSpec, learn_partitioned
from gamkit.formula.clusters import Clusters, labels_in, read_clusters
from gamkit.formula.partitioned import is_dask_series, narrowed, one_pass, with_weights
from gamkit.formula.tables import Table
from gamkit.partitioned.checksum import Checksum
from gamkit.partitioned.partitions import OnDask


@dataclass
class Source:
    spec: ModelSpec
    frame: Any
    columns: frozenset[str]
    """The columns that training reads."""
    checksum: Checksum | None = None
    """The checksum of the first pass."""
    clusters: Clusters | None = None
    others: tuple[ModelSpec, ...] = ()
    """The model's other formulas."""
    reader: Callable[[Any], Design] | None = None
    """What stands in for `spec.training_design` once the model is fitted."""

    @classmethod
    def learn(cls, formula: str, frame: Any, *, weights: Any, **options: Any) -> Source:
        """The `options` are those of `learn_partitioned`."""
        if is_dask_series(weights):
            frame, weights = with_weights(frame, weights)
        elif not (weights is None or isinstance(weights, str)):
            raise DataError(
                "With a Dask frame, weights must be the name of a column or a Dask Series, "
                f"not {type(weights).__name__}."
            )
        spec = learn_partitioned(formula, frame, weights=weights, **options)
        assert spec.response is not None
        expressions = spec.response.also.values()
        names = {*spec.variables, *(name for each in expressions for name in each.columns)}
        return cls(spec, frame, frozenset(names if weights is None else {*names, weights}))

    def with_clusters(self, groups: Any) -> Source:
        """Number the clusters, in one pass. `groups` is a column's name or a Dask Series."""
        if groups is None:
            return self
        frame, name, spec = self.frame, groups, self.spec
        if is_dask_series(groups):
            name = groups.name if groups.name and groups.name not in self.columns else "(groups)"
            frame = frame.assign(**{str(name): groups})
        elif not isinstance(groups, str):
            raise DataError("With a Dask frame, groups must be a column's name or a Dask Series.")
        name = Table(frame._meta)[str(name)].name
        columns = self.columns | {name}

        def labels(partition: Any, _: int) -> dict[Any, None]:
            return labels_in(read_clusters(spec.training_design(partition), partition, name))

        found = one_pass(narrowed(frame, columns).to_delayed(), labels, operator.or_)
        return replace(self, frame=frame, columns=columns, clusters=Clusters.of(name, found))

    def designs(self, on_pass: Callable[[], None]) -> OnDask[Design]:
        def note(checksum: Checksum) -> None:
            self.checksum = self.checksum or checksum
            self.checksum.check_same(checksum)
            on_pass()

        partitions = narrowed(self.frame, self.columns).to_delayed()
        return OnDask(partitions, partial(_read, self.spec, self.others, self.clusters), note)

    @property
    def has_rising_labels(self) -> bool:
        """Whether the labels increase throughout, so that each always names one row."""
        return self.checksum is not None and self.checksum.ends is not None

    def sample(self, share: float) -> Design:
        """Bring a seeded share of each partition's rows to this process."""
        frame = narrowed(self.frame, self.columns)
        chosen = frame.sample(frac=share, random_state=0) if share < 1 else frame
        return self.read(chosen.compute())

    @property
    def read(self) -> Callable[[Any], Design]:
        """Gives the design of some training rows."""
        return self.reader or self.spec.training_design


def _read(
    spec: ModelSpec, others: Sequence[ModelSpec], clusters: Clusters | None, partition: Any
) -> Design:
    design = spec.training_design(partition)
    design = replace(design, others=tuple(each.training_design(partition) for each in others))
    if clusters is None:
        return design
    return clusters.added_to(design, read_clusters(design, partition, clusters.name))
