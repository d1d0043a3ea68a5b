"""`to_sql` against `predict` on real databases. GAMKIT_POSTGRES may name a server to use too."""

import os
import sqlite3
from contextlib import closing
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot

import gamkit
from gamkit import GamError, gam
from gamkit.smoothers.local.lattice import Lattice, LatticeSurface

ODD = 'it\'s "odd"; `a` -- :a {0} %s \\'
LEVELS = ["plain", "O'Neil\\", "'); DROP TABLE t; --", "naïve ? :b"]
SERVER = os.environ.get("GAMKIT_POSTGRES")
DIALECTS = ["duckdb", "sqlite", *["postgres"] * bool(SERVER)]
POSTGRES_TYPES = {"f": "float8", "i": "bigint", "b": "boolean", "M": "timestamp"}


def rows(n, seed, reach=1.0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": 3 + reach * rng.uniform(-3, 3, n),
            "z": reach * rng.normal(size=n),
            "dose": rng.lognormal(0, reach, n),
            "k": rng.integers(1, 5, n),
            "g": rng.choice(LEVELS, n),
            "id": rng.integers(0, round(12 * reach), n) + 2**60,
            "flag": rng.random(n) < 0.4,
            "day": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, reach * 9e7, n), "s"),
            "grade": pd.Categorical.from_codes(rng.integers(0, 3, n), ["low", "mid", "high"], True),
        }
    )
    eta = np.sin(frame.x) * (1 + frame.z / 2) + frame.id % 3 / 3 + frame.g.str.len() / 20
    y = eta + rng.normal(0, 0.4, n)
    return frame.assign(**{ODD: frame.z}, y=y, n=rng.poisson(np.exp(eta / 3)), event=y > 0.7)


def with_gaps(frame):
    columns, rng = ["x", "dose", "g", "day", "k"], np.random.default_rng(2)
    frame = frame.assign(**{c: frame[c].mask(rng.random(len(frame)) < 0.06) for c in columns})
    frame.loc[0, "g"] = " "
    return frame


TRAINING = rows(120, 0)
NEW = with_gaps(pd.concat([rows(150, 1, reach=1.6), TRAINING], ignore_index=True))


def scored(sql, dialect, frame):
    query = f"SELECT {sql} FROM t"
    if dialect == "duckdb":
        with duckdb.connect(config={"threads": 1}) as database:
            database.register("t", frame)
            found = database.execute(query).fetchall()
    elif dialect == "sqlite":
        with closing(sqlite3.connect(":memory:")) as database:
            frame.to_sql("t", database)
            found = database.execute(query).fetchall()
    else:
        found = on_postgres(query, frame)
    return np.array(found, float).ravel()


def on_postgres(query, frame):
    import psycopg
    from psycopg import sql

    columns = sql.SQL(", ").join(
        sql.Identifier(name) + sql.SQL(" " + POSTGRES_TYPES.get(dtype.kind, "text"))
        for name, dtype in frame.dtypes.items()
    )
    with psycopg.connect(SERVER) as database, database.cursor() as cursor:
        cursor.execute(sql.SQL("CREATE TEMPORARY TABLE t ({})").format(columns))
        with cursor.copy("COPY t FROM STDIN") as copy:
            for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False):
                copy.write_row(row)
        return cursor.execute(query).fetchall()


def check(fit, frame=NEW, **options):
    with gamkit.errors.muting([gamkit.ExtrapolationWarning]):
        expected = fit.predict(frame, **options)
    assert expected.notna().mean(axis=None) > 0.5
    for dialect in DIALECTS:
        sql = fit.to_sql(dialect, keep_noise=True, **options)
        if isinstance(sql, dict):
            assert list(sql) == list(expected)
            sql = ", ".join(sql.values())
        found = scored(sql, dialect, frame).reshape(expected.shape)
        np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-10, err_msg=dialect)


@pytest.mark.parametrize(
    "terms",
    [
        "1",
        "s(x) + s(log(dose)) + g + C(k) + flag + offset(z / 2)",
        f"s(Q({ODD!r}), by=g) + s(x, by=dose) + re(id) + re(g, k)",
        "day + s(day, period=365.25) + I(day > '2021-03-01')",
        "s(x, z)",
        "ar1(x, by=flag) + tied(np.log(k))",
        "re(id, slope=[x, z]) + s(log(dose), by=g, random=True)",
        "ti(x, z, shrink=3) + ti(day, g, shrink=3) + ti(flag, C(id), shrink=3)",
        "ti(x, z) + ti(day, dose, period=(365.25, None))",
        "lo(x) + s(z, kind='bin') + s(dose, kind='running_mean')",
        "0 + C(g, Sum) * x * flag + C(k, Poly):grade + standardize(z) + center(dose)",
        "bs(x, df=5) * g + ns(z, df=3):cr(dose, df=3) + cc(day, df=4, constraints='center')",
        "poly(x, 3) + poly(z, 2, raw=True) + bs(dose, df=3, degree=0)",
        "I(x // 2 + k / 3 - z % 1.5) + np.clip(z, None, 1) + np.round(k / 2) + np.round(x, 1)"
        " + np.log1p(dose) + np.arcsinh(z) + np.maximum(x, 2) + I(np.sqrt(k) ** -1.5)",
        "I((x > 2) & ~flag) + np.isin(g, ['plain', 'other']) + I(grade >= 'mid')"
        " + np.where(z > 0, 'up', 'down') + C(k % 2) + I(g != 'plain'):z",
    ],
)
@pytest.mark.filterwarnings("ignore::gamkit.AliasingWarning")
def test_every_kind_of_term_scores_as_it_predicts(terms):
    check(gam(f"y ~ {terms}", TRAINING))


@pytest.mark.parametrize(
    ("response", "family", "link"),
    [
        ("event", "binomial", "logit"),
        ("event", "binomial", "cloglog"),
        ("event", "binomial", "cauchy"),
        ("n", "poisson", "log"),
        ("dose", "gamma", "inverse"),
    ],
)
def test_links_are_applied_even_to_wild_rows(response, family, link):
    fit = gam(f"{response} ~ z + g", TRAINING, family, link=link)
    check(fit, NEW.assign(z=NEW.z * np.where(NEW.index < 9, 1e6, 1)))
    check(fit, which="linear")


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("grade ~ x + g", "multinomial", {}),
        ("grade ~ x + g", "ordinal", {}),
        ("I(n * (z < 0.3 * x)) ~ x", "zero_inflated_poisson", {"zero": "~ dose"}),
        ("y ~ x", "t", {"scale": "~ dose"}),
        ("Surv(dose, event) ~ s(x, df=3) + g + strata(flag)", "cox", {}),
    ],
)
def test_other_families(formula, family, options):
    fit = gam(formula, TRAINING, family, **options)
    check(fit)
    check(fit, which="linear")


def test_a_loess_surface():
    """On a coarser lattice than its own, whose SQL a database takes half a minute to plan."""
    model = (fit := gam("y ~ lo(x, z, span=0.7)", TRAINING))._model
    (function,), (fine,) = model.predictor.smooths, model.predictor.smooths[0].curves
    lattice = Lattice(tuple(map(np.linspace, function.low[0], function.high[0], [5, 6])))
    slopes = tuple(fine.slope(lattice.faces(axis).points, axis) for axis in (0, 1))
    coarse = replace(function, curves=(LatticeSurface(lattice, fine(lattice.points), slopes),))
    model = replace(model, predictor=replace(model.predictor, smooths=(coarse,)))
    check(gamkit.GAMResults(model, fit._derived))


def test_options_and_a_loaded_model(tmp_path):
    gam("y ~ lo(x) + s(z, dose) + re(id)", TRAINING).save(tmp_path / "model")
    check(gamkit.load(tmp_path / "model"), extrapolate="constant", exclude="random")


def test_missing_values_and_unseen_levels_have_their_stand_ins():
    formula = "y ~ s(x, by=g) + g + log(dose) + s(day) + re(k)"
    fit = gam(formula, with_gaps(TRAINING.assign(y=TRAINING.y + 1)), missing="level")
    check(fit, NEW.assign(g=NEW.g.mask(NEW.index == 3, "new"), k=NEW.k.mask(NEW.index == 4, 9)))
    own = "y ~ x.fillna(3) + np.isnan(x) + np.where(np.isnan(dose) | (dose > 2), 0, dose)"
    check(gam(own, with_gaps(TRAINING)))


def test_a_level_that_predict_refuses_is_null():
    fit, new = gam("n ~ g", TRAINING, "poisson"), pd.DataFrame({"g": ["new", "plain "]})
    for dialect in DIALECTS:
        found = scored(fit.to_sql(dialect), dialect, new)
        np.testing.assert_allclose(found, [np.nan, fit.predict({"g": "plain"}).item()])


def test_an_absent_column_is_an_error_in_sqlite_too():
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        scored(gam("y ~ x", TRAINING).to_sql("sqlite"), "sqlite", NEW[["z"]])


@pytest.mark.parametrize("dialect", ["bigquery", "mysql", "snowflake", "spark"])
def test_other_dialects_keep_names_and_levels_as_text(dialect):
    sql = gam("y ~ np.log(dose) + g", TRAINING).to_sql(dialect)
    tree = sqlglot.parse_one(sql, dialect)
    assert {each.name for each in tree.find_all(sqlglot.exp.Column)} == {"dose", "g"}
    assert set(LEVELS) <= {each.name for each in tree.find_all(sqlglot.exp.Literal)}


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ C(day.dt.month)", {}, r"day\.dt\.month cannot be written"),
        ("event ~ x", {"family": "binomial", "link": "probit"}, "probit link cannot be written"),
        ("y ~ x + X", {}, "takes them for one column"),
    ],
)
def test_what_cannot_be_written_is_refused_by_name(formula, options, message):
    fit = gam(formula, TRAINING.assign(X=TRAINING.z), **options)
    with pytest.raises(GamError, match=message):
        fit.to_sql()
    with pytest.raises(GamError, match="Did you mean 'duckdb'"):
        fit.to_sql("duckbd")
