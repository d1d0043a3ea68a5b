# Fits one peer to every replicate in a CSV file, and writes a row of figures for each.
# Usage: Rscript peers.R PEER FORMULA FAMILY CHECKED_ROWS IN OUT
args <- commandArgs(trailingOnly = TRUE)
peer <- args[1]
formula <- as.formula(args[2])
family <- args[3]
checked <- seq_len(as.integer(args[4]))
suppressMessages(library(if (peer == "R-gam") "gam" else "mgcv", character.only = TRUE))

labelled <- function(figure, values, terms) setNames(as.list(values), paste0(figure, ":", terms))
terms <- all.vars(formula)[-1]

concurvity_figures <- function(data) {
  fit <- gam(formula, family = family, data = data)
  list(estimate = coef(fit)[["z"]], se = sqrt(vcov(fit)["z", "z"]))
}

selection_figures <- function(data) {
  fit <- bam(formula, data = data, method = "fREML", select = TRUE)
  labelled("edf", summary(fit)$edf, terms)
}

curve_figures <- function(data) {
  fit <- gam(formula, family = family, data = data, method = "REML")
  bands <- predict(fit, data[checked, ], type = "terms", se.fit = TRUE)
  truth <- scale(data[paste0("f_", terms)], scale = FALSE)[checked, ]
  c(
    list(error = sqrt(mean((fit$linear.predictors - data$eta)^2))),
    labelled("pvalue", summary(fit)$s.pv, terms),
    labelled("coverage", colMeans(abs(bands$fit - truth) <= qnorm(0.975) * bands$se.fit), terms)
  )
}

figures <- switch(peer, "R-gam" = concurvity_figures, "mgcv-select" = selection_figures, curve_figures)
data <- data.table::fread(args[5], data.table = FALSE)
rows <- lapply(split(data, data$replicate), function(one) {
  c(list(replicate = one$replicate[1]), figures(one))
})
data.table::fwrite(data.table::rbindlist(rows), args[6])
