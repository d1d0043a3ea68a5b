"""A Dask frame, with the formula that was learnt from it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gamkit.errors import DataError
from gamkit.formula import Design, ModelSpec, learn_partitioned
from gamkit.formula.dask_frames import is_dask_series, narrowed, with_weights
from gamkit.partitioned.partitions import OnDask


@dataclass(frozen=True)
class Source:
    spec: ModelSpec
    frame: Any
    columns: frozenset[str]
    """Those that training reads."""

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
        expressions = [each for part in spec.response.variables for each in part.expressions]
        names = {*spec.variables, *(name for each in expressions for name in each.columns)}
        return cls(spec, frame, frozenset(names if weights is None else {*names, weights}))

    def designs(self, on_pass: Callable[[], None]) -> OnDask[Design]:
        partitions = narrowed(self.frame, self.columns).to_delayed()
        return OnDask[Any](partitions, on_pass).map(self.spec.training_design)

    def sample(self, share: float) -> Design:
        """Bring a seeded share of each partition's rows to this process."""
        frame = narrowed(self.frame, self.columns)
        chosen = frame.sample(frac=share, random_state=0) if share < 1 else frame
        return self.spec.training_design(chosen.compute())
