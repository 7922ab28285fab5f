# Called by events.py with a command and a directory. "tables" writes public tables of R packages as CSV files.
# The name of a table writes the predictions of rpart, pruned by cross-validation, for each of its folds.
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[2])
library(survival)

write_table <- function(name, table, events, exposure, features) {
  rows <- cbind(events = as.numeric(events), exposure = exposure, table[features])
  write.csv(rows[!is.na(rows$events) & rows$exposure > 0, ], paste0(name, ".csv"), row.names = FALSE, na = "")
}

write_tables <- function() {
  write_columns <- function(name, table, events, exposure, features) {
    write_table(name, table, eval(substitute(events), table), eval(substitute(exposure), table), features)
  }
  write_columns("poisson-insurance", MASS::Insurance, Claims, Holders, 1:3)
  write_columns("poisson-ships", MASS::ships, incidents, service, 1:3)
  write_columns("poisson-quine", MASS::quine, Days, 1, 1:4)
  write_columns("poisson-epil", MASS::epil, y, 1, c("trt", "base", "age", "period"))
  write_columns("poisson-solder", survival::solder, skips, 1, 1:5)
  write_columns("poisson-quakes", datasets::quakes, stations, 1, 1:4)
  write_columns("poisson-bladder", subset(bladder1, !duplicated(id, fromLast = TRUE)), recur, stop, 2:4)
  write_columns("poisson-cgd", cgd0, rowSums(!is.na(cgd0[14:20])), futime, 4:12)
  data(NMES1988, DoctorVisits, RecreationDemand, package = "AER", envir = environment())
  data(bioChemists, package = "pscl", envir = environment())
  write_columns("poisson-nmes", NMES1988, visits, 1, 7:19)
  write_columns("poisson-doctor", DoctorVisits, visits, 1, 2:12)
  write_columns("poisson-recreation", RecreationDemand, trips, 1, 2:8)
  write_columns("poisson-articles", bioChemists, art, 1, 2:6)
  write_columns("survival-gbsg", gbsg, status, rfstime, 2:9)
  write_columns("survival-rotterdam", rotterdam, death, dtime, 2:11)
  write_columns("survival-flchain", flchain, death, futime, 1:8)
  write_columns("survival-pbc", pbc, status == 2, time, 4:20)
  write_columns("survival-colon", subset(colon, etype == 2), status, time, c(3:9, 11:14))
  write_columns("survival-nwtco", nwtco, rel, edrel, c(2:5, 8))
  write_columns("survival-mgus2", mgus2, death, futime, 2:7)
  write_columns("survival-veteran", veteran, status, time, c(1:2, 5:8))
  write_columns("survival-lung", lung, status == 2, time, 4:10)
  write_columns("survival-nafld", nafld1, status, futime, 2:6)
}

predict_folds <- function(name) {
  table <- read.csv(paste0(name, ".csv"), stringsAsFactors = TRUE, na.strings = "")
  is_survival <- startsWith(name, "survival")
  formula <- if (is_survival) Surv(exposure, events) ~ . else cbind(exposure, events) ~ .
  set.seed(0)
  results <- lapply(strsplit(readLines(paste0(name, ".folds")), " "), function(fold) {
    test <- as.integer(fold)
    method <- if (is_survival) "exp" else "poisson"
    times <- system.time(unpruned <- rpart::rpart(formula, table[-test, ], method = method, cp = 0.001))
    errors <- unpruned$cptable[, "xerror"]
    best <- which.min(errors)
    smallest <- which(errors <= errors[best] + unpruned$cptable[best, "xstd"])[1]
    trees <- lapply(c(best, smallest), function(row) rpart::prune(unpruned, cp = unpruned$cptable[row, "CP"]))
    leaves <- sapply(trees, function(tree) sum(tree$frame$var == "<leaf>"))
    data.frame(
      rate = predict(trees[[1]], table[test, ]), leaves = leaves[1], seconds = sum(times[1:2]),
      rate_1se = predict(trees[[2]], table[test, ]), leaves_1se = leaves[2], row.names = NULL
    )
  })
  write.csv(do.call(rbind, results), paste0(name, ".rpart"), row.names = FALSE)
}

if (arguments[1] == "tables") write_tables() else predict_folds(arguments[1])
