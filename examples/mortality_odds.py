"""A risk model: how do the odds of death vary with body mass among smokers?

The data are NHEFS, from the US National Center for Health Statistics; see `load_nhefs`. The
cohort is observational, so these are associations: illness lowers weight as well as survival.
"""

from gamkit import gam
from gamkit.datasets import load_nhefs

smokers = load_nhefs()
adjustments = "s(age) + s(cigarettes_per_day) + years_of_school + sex + exercise"

fit = gam(f"death ~ s(bmi) + {adjustments}", smokers, family="binomial")
print(fit.summary())

# If both ends of the range carry a risk, a straight line averages them away.
straight = gam(f"death ~ bmi + {adjustments}", smokers, family="binomial")
print(f"\nBMI as a line: p = {straight.pvalues['bmi']:.2f}, AIC {straight.aic:.1f}")
print(f"BMI as a curve: AIC {fit.aic:.1f}")

print("\nAdjusted odds ratios against a BMI of 25, with 95% limits")
ratios = fit.partial_effect("bmi", at=[17, 20, 25, 30, 35, 40], reference=25, exponentiate=True)
print(ratios.drop(columns="se").round(2).to_string(index=False))

# Odds ratios overstate risk ratios when the outcome is common, so give absolute risks too.
print("\nRisk of death by 1992 for a man of 55 who smokes 20 a day")
man = {"age": 55, "sex": "male", "cigarettes_per_day": 20, "years_of_school": 12}
men = ratios[["bmi"]].assign(**man, exercise="moderate").set_index("bmi", drop=False)
risks = fit.get_prediction(men).summary_frame()
print(risks[["mean", "mean_ci_lower", "mean_ci_upper"]].round(2))

reference = {"bmi": 25, "age": 50, "cigarettes_per_day": 20, "sex": "female"}
figure = fit.plot(list(reference), reference=reference, exponentiate=True, sharey=False)
figure.savefig("mortality_odds.png", dpi=150)
print("\nSaved the plot as mortality_odds.png")
