# Writes loess.json: simulated data, and R's loess(surface = "direct") on them.
# Run from this directory with `Rscript loess.R`.
set.seed(1)
n <- 80
draw <- function(n) data.frame(
  a = round(rexp(n), 4), b = round(50 * rnorm(n), 2), c = round(runif(n), 4),
  tied = sample(20, n, replace = TRUE)
)
data <- draw(n)
data$y <- round(sin(2 * data$a) + data$b / 50 * data$c + sqrt(data$tied) + rt(n, 3) / 4, 4)
data$w <- round(runif(n, 0.2, 3), 2)
new <- (data[1:8, 1:4] + data[9:16, 1:4]) / 2

case <- function(x, span, degree, weighted = FALSE, robust = FALSE, normalize = TRUE) {
  data$prior <- if (weighted) data$w else 1
  fit <- loess(
    reformulate(x, "y"), data, weights = prior, span = span, degree = degree,
    normalize = normalize, family = if (robust) "symmetric" else "gaussian",
    surface = "direct", statistics = "exact"
  )
  list(
    x = I(x), weighted = weighted,
    options = list(span = span, degree = degree, robust = robust, normalize = normalize),
    fitted = unname(fitted(fit)), predicted = unname(predict(fit, new)), trace = fit$trace.hat
  )
}
cases <- list(
  case("a", 0.3, 1), case("a", 0.29, 2, weighted = TRUE), case("a", 0.4, 0), case("a", 2.5, 2),
  case("tied", 0.45, 2, weighted = TRUE), case("a", 0.5, 1, robust = TRUE),
  case(c("a", "b"), 0.5, 2, weighted = TRUE), case(c("a", "c"), 0.4, 1, normalize = FALSE),
  case(c("tied", "b"), 3, 1), case(c("a", "b"), 0.7, 1, robust = TRUE),
  case(c("a", "b", "c"), 0.6, 2), case(c("a", "tied", "c"), 1.5, 1, weighted = TRUE)
)
jsonlite::write_json(
  list(data = as.list(data), new = as.list(new), cases = cases), "loess.json",
  digits = 11, auto_unbox = TRUE
)
