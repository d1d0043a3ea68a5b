# Writes r_bases.json: R's bs, ns and poly at the training values and at new ones, some beyond them.
# Run from this folder: Rscript r_bases.R
library(splines)
x <- c(0.3, 0.9, 1.1, 1.8, 2.2, 2.9, 3.5, 4.4, 4.6, 5.8, 7.1, 9.5)
tied <- c(0, 0, 0, 0, 0, 0, 1, 2, 3, 5, 6, 9)
new <- c(-2, 0.3, 3.3, 9.5, 13)
bases <- list(
  "bs(x)" = bs(x),
  "bs(x, df=6)" = bs(x, df = 6),
  "bs(x, df=4, degree=1)" = bs(x, df = 4, degree = 1),
  "bs(x, knots=[5, 2], degree=2, include_intercept=True)" =
    bs(x, knots = c(2, 5), degree = 2, intercept = TRUE),
  "bs(x, df=5, lower_bound=1, upper_bound=8)" = bs(x, df = 5, Boundary.knots = c(1, 8)),
  "bs(tied, df=5)" = bs(tied, df = 5),
  "ns(x, df=1)" = ns(x, df = 1),
  "ns(x, df=2)" = ns(x, df = 2),
  "ns(x, df=3)" = ns(x, df = 3),
  "ns(x, 6)" = ns(x, 6),
  "ns(x, knots=[2, 5])" = ns(x, knots = c(2, 5)),
  "ns(x, df=4, include_intercept=True)" = ns(x, df = 4, intercept = TRUE),
  "ns(x, df=3, lower_bound=1, upper_bound=8)" = ns(x, df = 3, Boundary.knots = c(1, 8)),
  "ns(tied, df=3)" = ns(tied, df = 3),
  "poly(x, 1)" = poly(x, 1),
  "poly(x, 4)" = poly(x, 4),
  "poly(tied, degree=3)" = poly(tied, degree = 3),
  "poly(x, 2, raw=True)" = poly(x, 2, raw = TRUE)
)
plain <- function(basis) matrix(basis, nrow(basis))
values <- lapply(bases, function(b) list(training = plain(b), new = plain(predict(b, new))))
jsonlite::write_json(list(x = x, tied = tied, new = new, bases = values), "r_bases.json", digits = NA)
