"""Writing and reading a whole model."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gamkit.errors import GamError
from gamkit.formula.columns import brief
from gamkit.inference.disclosure import for_export
from gamkit.inference.fitted import FittedModel, Precomputed
from gamkit.io.checks import check_predictors, check_whole
from gamkit.io.container import Arrays, read_zip, require, write_zip
from gamkit.io.model import Inference, Model
from gamkit.io.records import dump, load

FORMAT = "gamkit"
VERSION = 2
Part: TypeAlias = tuple[FittedModel, Precomputed]
"""One linear predictor."""


class _Newer(GamError):
    """The file may be sound, but is in a later format."""


def _exported(model: FittedModel, derived: Precomputed, keep_noise: bool | None) -> Part:
    model, posterior = for_export(model, derived.analysis.posterior, keep_noise)
    return model, replace(derived, analysis=replace(derived.analysis, posterior=posterior))


def write_archive(
    path: str | os.PathLike[str],
    model: FittedModel,
    derived: Precomputed,
    others: Sequence[Part] = (),
    keep_noise: bool | None = None,
) -> None:
    """`others` are the linear predictors after the first."""
    parts = (_exported(*part, keep_noise) for part in ((model, derived), *others))
    (model, derived), *others = parts
    arrays = Arrays()
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": version("gamkit"),
        "model": dump(Model, model, arrays),
        "inference": dump(Inference, derived, arrays),
    }
    if others:
        document["others"] = [
            {"model": dump(Model, own, arrays), "inference": dump(Inference, derived, arrays)}
            for own, derived in others
        ]
    try:
        _read(document, arrays)
    except GamError as error:
        raise GamError(f"This model would not load again: {error}. Use pickle.") from error
    write_zip(Path(path).expanduser().resolve(), document, arrays)


def read_archive(path: str | os.PathLike[str]) -> list[Part]:
    with Path(path).expanduser().open("rb") as file:
        try:
            return _read(*read_zip(file))
        except _Newer as error:
            raise GamError(f"{path} {error}") from None
        # Bad bytes can make zipfile, zlib, json and NumPy raise almost anything.
        except Exception as error:
            problem = str(error).rstrip(".") if isinstance(error, GamError) else brief(error)
            raise GamError(
                f"{path} is damaged, or is not a model that save() wrote: {problem}."
            ) from error


def _read(document: Any, arrays: Arrays) -> list[Part]:
    require(type(document) is dict and document.get("format") == FORMAT, "it has another format")
    written = document.get("version")
    require(type(written) is int and written >= 1, "it has no valid version")
    if written > VERSION:
        raise _Newer(
            f"has format version {brief(written)}, which is newer than the version {VERSION} that "
            "this gamkit reads. Upgrade gamkit."
        )
    with np.errstate(all="ignore"):
        if written == 1:
            from gamkit.io.version1 import migrate

            migrate(document, arrays)
        parts = [
            (load(Model, own.get("model"), arrays), load(Inference, own.get("inference"), arrays))
            for own in (document, *document.get("others", ()))
        ]
        for part in parts:
            check_whole(*part)
        check_predictors(parts)
    return parts
