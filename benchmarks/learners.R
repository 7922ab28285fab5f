# Called by learners.py with a learner name and a directory. Writes one file of predictions per fold.
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[2])
table <- read.csv("table.csv", stringsAsFactors = TRUE)
table <- table[, sapply(table, function(column) !all(is.na(column)))]
# C5.0 rejects a factor with one level.
table[] <- lapply(table, function(x) if (nlevels(x) == 1) factor(x, c(levels(x), "unused")) else x)
set.seed(0)

fit_c50 <- function(train) {
  model <- C50::C5.0(train[, -1], train$y)
  list(model = model, leaves = model$size)
}

fit_pruned_rpart <- function(train) {
  # With more than two classes rpart tries every category subset, so drop high-cardinality features.
  if (nlevels(train$y) > 2) train <- train[, c(TRUE, sapply(train[, -1], nlevels) <= 22)]
  unpruned <- rpart::rpart(y ~ ., train, method = "class", cp = 0, minsplit = 5)
  model <- rpart::prune(unpruned, cp = unpruned$cptable[which.min(unpruned$cptable[, "xerror"]), "CP"])
  list(model = model, leaves = sum(model$frame$var == "<leaf>"))
}

is_c50 <- arguments[1] == "c50"
invisible(loadNamespace(if (is_c50) "C50" else "rpart"))
folds <- strsplit(readLines("folds.txt"), " ")
for (fold in seq_along(folds)) {
  test <- as.integer(folds[[fold]])
  train <- table[-test, ]
  train$y <- droplevels(train$y)
  seconds <- system.time(fitted <- if (is_c50) fit_c50(train) else fit_pruned_rpart(train), gcFirst = FALSE)[["elapsed"]]
  predictions <- as.data.frame(predict(fitted$model, table[test, -1], type = "prob"))
  for (absent_class in setdiff(levels(table$y), names(predictions))) predictions[[absent_class]] <- 0
  predictions$prediction <- predict(fitted$model, table[test, -1], type = "class")
  write.csv(cbind(predictions, leaves = fitted$leaves, seconds), paste0(fold, ".csv"), row.names = FALSE)
}
