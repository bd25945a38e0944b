# Prints the seconds of a default cv.glmnet. Arguments: file, family, alpha, n, a list of others.
# The file holds y and then X's columns, as doubles.
suppressMessages(library(glmnet))

arguments <- commandArgs(trailingOnly = TRUE)
family <- if (arguments[2] == "Gamma") Gamma("log") else arguments[2]
alpha <- as.numeric(arguments[3])
table <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), as.integer(arguments[4]))
outcome <- if (arguments[2] == "cox") 1:2 else 1
y <- if (arguments[2] == "cox") survival::Surv(table[, 1], table[, 2]) else table[, 1]
x <- table[, -outcome]
if (mean(x != 0) < 0.1) x <- Matrix(x, sparse = TRUE)

others <- eval(parse(text = arguments[5]))
call <- as.call(c(quote(cv.glmnet), quote(x), quote(y), list(family = quote(family), alpha = alpha), others))

set.seed(1)
cat(system.time(eval(call))[["elapsed"]], "\n")
