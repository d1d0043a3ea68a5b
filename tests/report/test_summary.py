import csv
import io
import pickle
import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
import statsmodels.formula.api as smf
from statsmodels.iolib.summary import Summary

import gamkit
from gamkit import gam
from gamkit.errors import AliasingWarning, ConvergenceWarning

AWKWARD = r"<script>&_%$~^\#{"


def rows(summary, table):
    return {row[0]: row[1:] for row in summary.tables[table].data}


def header(summary):
    return {k: v for row in summary.tables[0].data for k, v in (row[:2], row[2:])}


def test_the_header_names_the_event_and_the_measures_of_fit(nhefs_fit):
    summary = nhefs_fit.summary()
    shown = header(summary)
    assert isinstance(summary, Summary)
    assert (shown["Event:"], shown["Link:"], shown["Rows:"]) == ("1", "logit", "1,629")
    assert shown["AIC:"] == f"{nhefs_fit.aic:,.2f}"
    assert max(map(len, str(summary).splitlines())) <= 78
    assert str(pickle.loads(pickle.dumps(summary))) == str(summary)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_coefficients_of_any_size_keep_their_digits(data, unit):
    expected = smf.ols("y ~ x", data).fit()
    summary = gam("y ~ x", data.assign(x=data.x * unit)).summary(alpha=0.1)
    coef, se, _, _, *limits = rows(summary, 1)["x"]
    wanted = [expected.params["x"], expected.bse["x"], *expected.conf_int(0.1).loc["x"]]
    assert [float(each) * unit for each in (coef, se, *limits)] == pytest.approx(wanted, rel=6e-4)
    assert len(summary.tables) == 2


def test_the_limits_of_a_precise_coefficient_can_be_told_apart(data):
    coef, *_, lower, upper = rows(gam("I(y + 1e6) ~ 1", data).summary(), 1)["Intercept"]
    assert float(lower) < float(coef) < float(upper)


def test_each_kind_of_term_has_its_null_hypothesis(data):
    notes = gam("y ~ s(x, by=g) + s(z, by=w) + s(w, period=1) + re(h)", data).summary().extra_txt
    assert "s(x, by=g), each level's curve is constant" in notes
    assert "s(z, by=w), the coefficient is zero" in notes
    assert "s(w, period=1), the same as no effect" in notes
    assert "re(h), the variance of the intercepts is zero" in notes


def test_random_intercepts_show_their_standard_deviation(data):
    expected = smf.mixedlm("y ~ x", data, groups="h").fit().cov_re.iloc[0, 0] ** 0.5
    name, value, how = rows(gam("y ~ x + re(h)", data).summary(), 2)["re(h)"][2].split()
    assert (name, float(value), how) == ("sd", pytest.approx(expected, rel=0.06), "(chosen)")


def test_aliasing_and_concurvity_are_noted(data):
    with pytest.warns(AliasingWarning):
        summary = gam("y ~ s(x) + s(I(x + z / 50)) + w + I(2 * w)", data).summary()
    assert rows(summary, 1)["I(2 * w)"][0] == "aliased"
    assert "High concurvity" in summary.extra_txt
    assert "nan" not in str(summary)


def test_a_fit_that_stopped_early_says_so(data):
    with pytest.warns(ConvergenceWarning):
        summary = gam("I(y > 0) ~ s(x)", data, "binomial", max_iter=1).summary()
    assert header(summary)["Converged:"] == "NO"
    assert "Not converged" in summary.extra_txt


def test_names_stay_text_in_every_format(data):
    data = data.assign(g=data.g.replace({"a": "0", "b": AWKWARD})).rename(columns={"z": "<b>$"})
    summary = gam("y ~ g + s(x, by=Q('<b>$'))", data).summary()
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(summary.as_html() + summary.tables[1].as_html())
    assert not tags & {"script", "b"}
    assert "<b>$" in summary.extra_txt
    escaped = r"\textless{}script\textgreater{}\&\_\%\$\textasciitilde{}\textasciicircum{}"
    assert f"g[T.{AWKWARD}]" in texts
    assert escaped + r"\textbackslash{}\#\{" in summary.as_latex()
    assert not re.search(r"<b>|~|(?<!\\)[%_#]", summary.as_latex())
    assert f"g[T.{AWKWARD}]" in [row[0] for row in csv.reader(io.StringIO(summary.as_csv())) if row]


@pytest.mark.parametrize("text", ["=1+1", "+1+1", "-1+1", "@SUM(1)", " =1+1", "a;=1+1"])
def test_no_cell_of_the_csv_is_a_spreadsheet_formula(text):
    outcomes = ["!" if k in (0, 1, 2, 4) else text for k in range(6)]
    data = {"x": range(6, 0, -1), "o": outcomes}
    fit = gamkit.gam(f"C(o, levels=['!', {text!r}]) ~ x", data, "binomial")
    written = fit.summary().as_csv()
    assert text.rpartition(";")[2] in written
    for delimiter in ",;":
        cells = [
            cell for row in csv.reader(io.StringIO(written), delimiter=delimiter) for cell in row
        ]
        risky = [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))]
        assert all(float(cell) < 0 for cell in risky)
    slope = next(row for row in csv.reader(io.StringIO(written)) if row[:1] == ["x"])
    assert float(slope[1]) == pytest.approx(fit.params["x"], abs=1e-3)


def test_a_loaded_model_has_the_same_summary(nhefs_fit, tmp_path):
    nhefs_fit.save(tmp_path / "model")
    assert str(gamkit.load(tmp_path / "model").summary()) == str(nhefs_fit.summary())


def test_the_summary_does_not_import_matplotlib():
    script = "import sys, gamkit.report.summary; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_separation_is_noted_also_in_a_loaded_model(tmp_path):
    data = {"g": list("aabb") * 10, "y": [0, 0, 0, 1] * 10}
    with pytest.warns(gamkit.SeparationWarning):
        fit = gam("y ~ g", data, "binomial")
    fit.save(tmp_path / "model")
    assert "Perfect separation" in str(gamkit.load(tmp_path / "model").summary())
    assert "separation" not in str(gam("y ~ 1", data, "binomial").summary())


def test_overdispersed_counts_are_noted_unless_the_errors_allow_for_them():
    rng = np.random.default_rng(0)
    data = {"y": rng.negative_binomial(1, 0.1, 300), "fair": rng.poisson(9, 300)}
    ratio = np.var(data["y"], ddof=1) / np.mean(data["y"])
    assert f"is {ratio:.1f} times" in str(gam("y ~ 1", data, "poisson").summary())
    others = (
        gam("fair ~ 1", data, "poisson"),
        gam("y ~ 1", data, "poisson", cov_type="HC1"),
        gam("y ~ 1", data, "quasipoisson"),
        gam("y ~ 1", data, "negative_binomial"),
    )
    assert not any("Overdispersion" in str(fit.summary()) for fit in others)
