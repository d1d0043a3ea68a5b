"""Markdown tables for the benchmarks' reports."""

import math

import pandas as pd

MISS = "✗"


def judged(value, form, low=-math.inf, high=math.inf):
    """The value as text, marked when it lies outside its bounds."""
    if pd.isna(value):
        return ""
    text = format(value, form)
    return text if low <= value <= high else f"**{text}** {MISS}"


def table(rows):
    """A table from a list of dicts, whose keys are the headings."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    cells = [[str(row.get(heading, "")) for heading in headings] for row in rows]
    lines = [headings, ["---"] * len(headings), *cells]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def failure(error):
    """An exception in few enough words for a cell."""
    return " ".join(f"{type(error).__name__}: {error}".replace("|", "/").split())[:120]
