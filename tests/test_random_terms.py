import numpy as np
import pandas as pd

import gamkit


def test_variance_components_of_a_balanced_design_are_the_anova_estimates(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.normal(size=(12, 1)) * 2 + rng.normal(size=(12, 5))
    fit = gamkit.gam("y ~ re(g)", pd.DataFrame({"y": y.ravel(), "g": np.arange(60) // 5}))
    within = y.var(axis=1, ddof=1).mean()
    between = y.mean(axis=1).var(ddof=1) - within / 5
    components = fit.variance_components()
    assert components["term"].tolist() == ["re(g)", "Residual"]
    assert components["name"].tolist() == ["sd(Intercept)", "sd(Residual)"]
    np.testing.assert_allclose(components["estimate"] ** 2, [between, within], rtol=2e-3)
    fit.save(tmp_path / "fit.gam", keep_noise=True)
    pd.testing.assert_frame_equal(
        gamkit.load(tmp_path / "fit.gam").variance_components(), components
    )
