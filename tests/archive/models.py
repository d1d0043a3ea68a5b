"""A small model of each type, for the round trips and the fixtures."""

import numpy as np
import pandas as pd

TERM_TYPES = {
    "parametric": "y ~ np.log(t) + C(g, Sum) * z + I(x > 0.5) + offset(z / 10)",
    "bases": "y ~ bs(x, df=4) + ns(z, df=2) + poly(t, 2)",
    "spline": "y ~ s(x) + s(day, 3) + g",
    "loess": "y ~ lo(x, span=0.6)",
    "loess_by_df": "y ~ lo(x, df=3, degree=2)",
    "loess_wide": "y ~ lo(x, span=2)",
    "loess_surface": "y ~ lo(x, z, span=0.8)",
    "kernel": "y ~ s(x, kind='kernel', bandwidth=0.4)",
    "nadaraya_watson": "y ~ s(x, kind='nadaraya_watson', bandwidth=0.3, boundary='reflect')",
    "gasser_muller": "y ~ s(x, kind='gasser_muller', bandwidth=0.3, boundary='kernel')",
    "priestley_chao": "y ~ s(x, kind='priestley_chao', bandwidth=0.3)",
    "bin": "y ~ s(x, kind='bin', bins=4)",
    "running_mean": "y ~ s(x, kind='running_mean', span=0.5, neighbors='nearest')",
    "running_line": "y ~ s(x, kind='running_line', span=0.5)",
    "bspline": "y ~ s(x, kind='bspline', df=4)",
    "natural": "y ~ s(x, kind='natural', df=3)",
    "truncated_power": "y ~ s(x, kind='truncated_power', df=4)",
    "pspline": "y ~ s(x, kind='pspline', n_knots=5)",
    "tensor": "y ~ s(few, other, df=5)",
    "interaction": "y ~ few + other + ti(few, other, df=2)",
    "shrunken": "y ~ few + other + ti(few, other, shrink=1.0)",
    "cyclic_surface": "y ~ s(few, other, period=(5, None), df=5)",
    "thin_plate": "y ~ s(few, other, isotropic=True, df=5)",
    "cyclic": "y ~ s(x, period=1.2)",
    "shaped": "y ~ s(x, shape='concave')",
    "by": "y ~ s(x, by=g) + s(t, by=z)",
    "re": "y ~ x + re(site)",
    "ar1": "y ~ x + ar1(day, by=g)",
    "tied": "y ~ x + tied(site)",
    "slopes": "y ~ x + re(site, slope=[x, z])",
    "random_curves": "y ~ s(x, by=site, random=True, n_knots=4)",
}

FAMILIES = {
    "location_scale": {"formula": "y ~ s(x)", "scale": "~ z"},
    "gamma_scale": {"formula": "size ~ x", "family": "gamma", "scale": "~ s(z)"},
    "box_cox_normal": {"formula": "size ~ x", "family": "box_cox_normal", "shape": "~ z"},
    "t": {"formula": "y ~ s(x)", "family": "t"},
    "beta": {"formula": "I(size / (1 + size)) ~ s(x)", "family": "beta"},
    "tweedie": {"formula": "count ~ x", "family": "tweedie"},
    "counts_scale": {"formula": "count ~ x", "family": "negative_binomial", "scale": "~ z"},
    "zeros": {"formula": "I(count * event) ~ x", "family": "zero_inflated_poisson", "zero": "~ z"},
    "zeros_dispersed": {
        "formula": "I(count * event) ~ x",
        "family": "zero_inflated_negative_binomial",
    },
    "multinomial": {"formula": "I(few % 3) ~ s(x)", "family": "multinomial"},
    "ordinal": {"formula": "few ~ s(x)", "family": "ordinal"},
    "cox": {"formula": "Surv(size, event) ~ s(x) + strata(g)", "family": "cox"},
    "quantile": {"formula": "y ~ s(x)", "family": "quantile", "quantile": 0.75},
    "quantiles": {"formula": "y ~ s(x)", "family": "quantile", "quantile": [0.25, 0.75]},
}


def family_predictions(fit, rows):
    """Every estimate and limit, as one list."""
    frames = [fit.get_prediction(rows).summary_frame()]
    if hasattr(fit, "survival"):
        frames.append(fit.survival(rows, times=[2, 4]))
    return np.concatenate([each.to_numpy(float).ravel() for each in frames]).tolist()


def make_data(n=80, seed=0, digits=1):
    """Few distinct values keep the files small."""
    rng = np.random.default_rng(seed)
    x, z, t = rng.uniform(size=(3, n)).round(digits)
    site = rng.integers(0, 6, n)
    eta = np.sin(3 * x) + z / 2 + site / 5
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "t": t + 1,
            "few": rng.integers(0, 5, n),
            "other": rng.integers(0, 5, n),
            "g": rng.choice(["a", "b"], n),
            "site": site,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 9, n), unit="D"),
            "y": rng.normal(eta, 0.3),
            "size": rng.gamma(5, np.exp(eta) / 5),
            "count": rng.negative_binomial(3, 3 / (3 + np.exp(eta))),
            "event": rng.uniform(size=n) < 0.2 + eta / 4,
        }
    )
