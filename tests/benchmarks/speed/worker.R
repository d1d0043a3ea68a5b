# Times one R function on one job, as worker.py does. Usage: Rscript worker.R JOB.json RESULT.json
args <- commandArgs(trailingOnly = TRUE)
job <- jsonlite::fromJSON(args[1])
factors <- names(job$factors)

column <- function(name) {
  path <- file.path(job$folder, name)
  if (name %in% factors) factor(readLines(path)) else readBin(path, "double", job$rows)
}
data <- as.data.frame(sapply(c(job$smooths, factors, "y"), column, simplify = FALSE))

formula <- job$formulas[[job$contender]]
if (is.null(formula)) {
  formula <- reformulate(c(sprintf("s(%s, bs='cr', k=20)", job$smooths), factors), "y")
}
formula <- as.formula(formula)

# Threads only slow bam down on small data.
threads <- if (job$rows > 10000) parallel::detectCores() else 1
contender <- switch(job$contender,
  bam = list(
    fit = function(d) {
      mgcv::bam(formula, job$family, d, discrete = TRUE, nthreads = threads, knots = job$knots)
    },
    predict = function(m, d, se = FALSE) {
      predict(m, d, type = "response", se.fit = se, n.threads = threads)
    }
  ),
  "R-gam" = {
    suppressMessages(library(gam))
    list(
      fit = function(d) gam(formula, job$family, d),
      predict = function(m, d) head(fitted(m), nrow(d))
    )
  },
  lowess = list(
    fit = function(d) lowess(d$x0, d$y, f = 0.05, iter = 0),
    predict = function(m, d) approx(m$x, m$y, d$x0, ties = "ordered")$y
  ),
  smooth.spline = list(
    fit = function(d) smooth.spline(d$x0, d$y, keep.data = FALSE),
    predict = function(m, d) predict(m, d$x0)$y
  )
)

megabytes <- function(field) {
  line <- grep(field, readLines("/proc/self/status"), value = TRUE)
  as.numeric(gsub("\\D", "", line)) * 1024 / 1e6
}

timed <- function(work) {
  start <- Sys.time()
  result <- work()
  list(seconds = as.numeric(Sys.time() - start, units = "secs"), result = result)
}

if (job$task == "fit") {
  # R compiles nothing worth a second fit; loading the package is its only warm-up.
  if (job$contender == "bam") invisible(loadNamespace("mgcv"))
  work <- function() contender$fit(data)
} else {
  model <- contender$fit(head(data, job$training_rows))
  work <- function() contender$predict(model, data, job$task == "predict-se")
}

invisible(gc())
cat("5", file = "/proc/self/clear_refs") # Restarts this process's peak from now.
before <- megabytes("VmRSS")
first <- timed(work)
peak <- megabytes("VmHWM")
times <- first$seconds
while (sum(times) < job$repeat_for) times <- c(times, timed(work)$seconds)

if (job$task == "fit") model <- first$result
result <- list(
  seconds = min(times), extra_mb = peak - before, process_mb = peak,
  mean = as.vector(contender$predict(model, head(data, job$checked_rows)))
)
jsonlite::write_json(result, args[2], auto_unbox = TRUE, digits = 8)
