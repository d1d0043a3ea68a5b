"""A model for any data set, drawn at random from the families and terms that its columns allow."""

import re
import zlib
from dataclasses import dataclass, field

import numpy as np

MOST_TERMS = 5
ROWS_PER_TERM = 12
ROWS_FOR_MORE = 60
"""The fewest rows for an interaction, a second formula or a choice among several classes."""
MOST_LEVELS = 12
MOST_CLASSES = 6
FEWEST_VALUES_TO_SMOOTH = 5
SHARE_OF_LOESS = 0.2
SHARE_WITH_EXTRA_TERM = 0.5
HAVE_SCALE = ("gaussian", "t", "gamma", "beta", "negative_binomial")
TIME = re.compile(r"time|dur|stop|week|days|months|surv|follow", re.IGNORECASE)
EVENT = re.compile(r"stat|event|cens|dead|death|died|delta|fail|relapse|arrest", re.IGNORECASE)


@dataclass
class Model:
    """An additive model, and the linear one that it is compared with."""

    family: str
    response: list[str]
    """One column, or a time and an event."""
    columns: list[str] = field(default_factory=list)
    terms: list[str] = field(default_factory=list)
    linear_terms: list[str] = field(default_factory=list)
    options: dict = field(default_factory=dict)
    linear_options: dict = field(default_factory=dict)
    extra: str = ""
    """The kind of term that it has beside curves and factors."""

    @property
    def label(self):
        return self.family + "".join(f", {key}=" for key in self.options if key != "quantile")

    def arguments(self, *, linear=False):
        """For `gam`, beside the data."""
        response = ", ".join(map(quoted, self.response))
        response = f"Surv({response})" if self.family == "cox" else response
        formula = f"{response} ~ {' + '.join(self.linear_terms if linear else self.terms)}"
        options = self.linear_options if linear else self.options
        return {"formula": formula, "family": self.family, **options}

    def add(self, columns, term, linear_term=None):
        self.columns += [each for each in columns if each not in self.columns]
        names = [quoted(each) for each in columns]
        self.terms.append(term.format(*names))
        if linear_term:
            self.linear_terms.append(linear_term.format(*names))


def quoted(name):
    return f"Q({name!r})"


def is_numeric(column):
    return column.dtype.kind in "fi"


def can_be_smoothed(column):
    return is_numeric(column) and column.nunique() >= FEWEST_VALUES_TO_SMOOTH


def is_usable(column):
    return is_numeric(column) or column.nunique() <= MOST_LEVELS


def can_group(column):
    """Labels or whole numbers, with five or more groups of three or more rows on average."""
    is_label = not is_numeric(column) or (column.dropna() % 1 == 0).all()
    return is_label and 5 <= column.nunique() <= len(column) / 3


def families_for(response):
    """Those that a statistician might try on this response."""
    values, is_long = response.dropna(), len(response) >= ROWS_FOR_MORE
    count = values.nunique()
    if count == 2 and (not is_numeric(values) or set(values) == {0, 1}):
        return ["binomial"]
    has_classes = is_long and 3 <= count <= MOST_CLASSES
    if not is_numeric(values):
        return ["multinomial"] * has_classes
    if has_classes and values.min() > 0:
        return ["ordinal"]
    is_skewed, has_zeros = values.skew() > 0.5, (values == 0).mean() > 0.1
    if values.min() >= 0 and (values % 1 == 0).all() and is_skewed:
        family = "poisson" if values.var() < 3 * values.mean() else "negative_binomial"
        return [family] + [f"zero_inflated_{family}"] * 2 * bool(has_zeros)
    if values.min() > 0 and values.max() < 1:
        return ["beta"]
    if values.min() == 0 and has_zeros and is_skewed:
        return ["tweedie"]
    plain = "gamma" if values.min() > 0 and values.skew() > 1 else "gaussian"
    return [plain] * 3 + ["t", "quantile"] * (count >= 10)


def _response(frame, names, random):
    """A survival time where the names suggest one, and otherwise the first column that will do."""
    times = [n for n in names if TIME.search(n) and can_be_smoothed(frame[n])]
    events = [n for n in names if EVENT.search(n) and set(frame[n].dropna()) in ({0, 1}, {1, 2})]
    if times and events and frame[times[0]].min() >= 0:
        return Model("cox", [times[0], events[0]])
    for name in names:
        if families := families_for(frame[name]):
            return Model(str(random.choice(families)), [name])
    return None


def _add_extra_term(model, frame, curves, factors, groups, random):
    choices = {}
    if len(curves) > 1:
        choices["ti(x, z)"] = curves[:2], "ti({}, {})", "{}:{}"
    if factors:
        choices["s(x, by=g)"] = [curves[0], factors[0]], "s({}, by={})", "{}:{}"
    if groups:
        choices["re(g)"] = groups[:1], "re({})", "re({})"
        choices["re(g, slope=x)"] = [groups[0], curves[0]], "re({}, slope={})", "re({})"
        own_curves = "s({1}, by=C({0}), random=True)"
        choices["s(x, by=g, random=True)"] = [groups[0], curves[0]], own_curves, "re({})"
    if choices:
        model.extra = str(random.choice(list(choices)))
        if model.extra == "s(x, by=g)":  # These curves take the place of the common one.
            del model.terms[0]
        model.add(*choices[model.extra])


def _add_options(model, curve, is_long, random):
    if model.family == "quantile":
        levels = [0.5, 0.9, [0.1, 0.5, 0.9]][random.integers(3) if is_long else 0]
        model.options = model.linear_options = {"quantile": levels}
    elif is_long and model.family.startswith("zero_inflated") and random.random() < 0.5:
        model.options, model.linear_options = {"zero": f"~ s({curve})"}, {"zero": f"~ {curve}"}
    elif is_long and model.family in HAVE_SCALE and random.random() < 0.35:
        model.options = {"scale": f"~ s({curve})"}
        model.linear_options = {"scale": f"~ {curve}"}


def model_for(name, frame, seed):
    """`None` if the data have no response, or nothing to smooth."""
    random = np.random.default_rng([zlib.crc32(name.encode()), seed])
    names = [str(each) for each in random.permutation(frame.columns)]
    names = [n for n in names if frame[n].isna().mean() < 0.2 and frame[n].nunique() > 1]
    smoothable = [n for n in names if can_be_smoothed(frame[n])]
    # The only column that can be smoothed must be a predictor.
    model = _response(frame, [n for n in names if [n] != smoothable], random)
    smoothable = [n for n in smoothable if model and n not in model.response]
    if not smoothable:
        return None
    others = [n for n in names if n not in (smoothable[0], *model.response)]
    usable = [smoothable[0], *(n for n in others if is_usable(frame[n]))]
    predictors = usable[: min(MOST_TERMS, len(frame) // ROWS_PER_TERM)]
    for each in predictors:
        curve = "lo({})" if random.random() < SHARE_OF_LOESS else "s({})"
        model.add([each], curve if each in smoothable else "{}", "{}")
    is_long = len(frame) >= ROWS_FOR_MORE
    if is_long and random.random() < SHARE_WITH_EXTRA_TERM:
        curves = [n for n in predictors if n in smoothable]
        factors = [n for n in predictors if not is_numeric(frame[n]) and frame[n].nunique() <= 5]
        groups = [n for n in others if n not in predictors and can_group(frame[n])]
        _add_extra_term(model, frame, curves, factors, groups, random)
    _add_options(model, quoted(smoothable[0]), is_long, random)
    return model
