# Averages on the NHEFS cohort, by the delta method on mgcv's lpmatrix.
# From the project's root: Rscript tests/inference/mgcv_averages.R
library(mgcv)

cohort <- na.omit(read.csv("gamkit/datasets/nhefs.csv", stringsAsFactors = TRUE))
right <- "quit_smoking + sex + exercise + s(age) + s(bmi) + s(cigarettes_per_day)"
families <- list(death = binomial(), weight_change = gaussian(), systolic_bp = Gamma("log"))
names_in_gamkit <- c(death = "binomial", weight_change = "gaussian", systolic_bp = "gamma")

# The average mean with one column changed, followed by its gradient in the coefficients.
average <- function(fit, column, values) {
  cohort[[column]] <- values
  design <- predict(fit, cohort, type = "lpmatrix")
  eta <- drop(design %*% coef(fit))
  c(mean(fit$family$linkinv(eta)), colMeans(design * fit$family$mu.eta(eta)))
}

answers <- function(response) {
  formula <- paste(response, "~", right)
  fit <- gam(as.formula(formula), families[[response]], cohort, method = "REML")
  at <- function(column, value) average(fit, column, value)
  slope <- function(x) (at(x, cohort[[x]] + 1e-4) - at(x, cohort[[x]] - 1e-4)) / 2e-4
  ratio <- function(a, b) b[1] / a[1] * c(1, b[-1] / b[1] - a[-1] / a[1])
  row <- function(kind, column, values, both) {
    se <- sqrt(drop(both[-1] %*% vcov(fit) %*% both[-1]))
    list(formula = formula, family = names_in_gamkit[[response]], kind = kind, column = column,
         values = I(values), estimate = unname(both[1]), se = se)
  }
  list(
    row("prediction", "quit_smoking", 1, at("quit_smoking", 1)),
    row("difference", "quit_smoking", 0:1, at("quit_smoking", 1) - at("quit_smoking", 0)),
    row("ratio", "quit_smoking", 0:1, ratio(at("quit_smoking", 0), at("quit_smoking", 1))),
    row("prediction", "age", 50, at("age", 50)),
    row("difference", "age", c(35, 55), at("age", 55) - at("age", 35)),
    row("slope", "age", numeric(), slope("age")),
    row("difference", "bmi", c(22, 30), at("bmi", 30) - at("bmi", 22)),
    row("slope", "bmi", numeric(), slope("bmi"))
  )
}

versions <- paste0(R.version.string, ", mgcv ", packageVersion("mgcv"))
rows <- do.call(c, lapply(names(families), answers))
jsonlite::write_json(list(versions = versions, averages = rows), "tests/inference/mgcv_averages.json",
                     auto_unbox = TRUE, digits = I(8))
