"""Who died within two decades, among 1,629 American smokers examined in 1971?"""

from gamkit import gam
from gamkit.datasets import load_nhefs

fit = gam("death ~ s(age) + lo(bmi) + sex", data=load_nhefs(), family="binomial")
print(fit.summary())

fit.plot().savefig("nhefs.png", dpi=150)
print("\nSaved the plot as nhefs.png")
