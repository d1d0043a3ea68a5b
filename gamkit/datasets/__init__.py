"""Example data that ships with gamkit."""

from importlib.resources import files

import pandas as pd

__all__ = ["load_nhefs"]


def load_nhefs() -> pd.DataFrame:
    """Load 1,629 cigarette smokers from a US cohort, examined in 1971 and again in 1982.

    Returns
    -------
    pandas.DataFrame
        A new frame, with a row per person:

        - ``death``: 1 if the person had died by 1992, otherwise 0
        - ``age``: years, in 1971
        - ``sex``: female or male
        - ``bmi``: body mass index in 1971, kg/m²
        - ``cholesterol``: serum cholesterol in 1971, mg/100 ml (16 missing)
        - ``cigarettes_per_day``: in 1971
        - ``years_smoked``: by 1971
        - ``exercise``: little, moderate or much recreational exercise, in 1971
        - ``years_of_school``: highest grade reached by 1971
        - ``quit_smoking``: 1 if the person had quit by 1982, otherwise 0
        - ``weight_change``: kg gained from 1971 to 1982 (63 missing)
        - ``systolic_bp``: systolic blood pressure in 1982, mmHg (77 missing)

    Notes
    -----
    The data are from the NHANES I Epidemiologic Follow-up Study (NHEFS), a public data set of the
    US National Center for Health Statistics, https://wwwn.cdc.gov/nchs/nhanes/nhefs/. Hernán and
    Robins prepared this extract for *Causal Inference: What If* (2020), and the R package
    causaldata distributes it. Here columns are renamed, codes are spelled out, and ``bmi`` is
    computed from weight and height.

    Examples
    --------
    >>> from gamkit.datasets import load_nhefs
    >>> load_nhefs().shape
    (1629, 12)
    """
    with files(__name__).joinpath("nhefs.csv").open("rb") as file:
        return pd.read_csv(file, dtype={"sex": "category", "exercise": "category"})
