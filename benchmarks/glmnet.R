# Prints glmnet's seconds and its mean curve. Arguments: file, model, n, p, B, L, seconds to repeat for.
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1)  # finish the grid

arguments <- commandArgs(trailingOnly = TRUE)
model <- arguments[2]
family <- switch(model, ridge = , enet = , lasso = "gaussian", multinomial = , poisson = model, "binomial")
size <- setNames(as.list(as.integer(arguments[3:6])), c("n", "p", "B", "L"))
input <- file(arguments[1], "rb")
read <- function(count) readBin(input, "double", count)
x <- matrix(read(size$n * size$p), size$n)
y <- read(size$n)
train <- matrix(read(size$n * size$B), size$n)
grid <- read(size$L)
close(input)

errors <- function(counts) {
  used <- counts > 0
  # glmnet standardizes y, which changes the scale of a ridge penalty.
  unit <- if (model == "ridge") sqrt(cov.wt(cbind(y), counts, method = "ML")$cov[1]) else 1
  fit <- glmnet(x[used, ], y[used], family, weights = counts[used], lambda = grid * unit,
                alpha = switch(model, ridge = , "logistic-l2" = 0, enet = 0.5, 1), standardize = FALSE)
  fitted <- predict(fit, x[!used, ], type = "response")
  truth <- y[!used]
  colMeans(switch(family,
    gaussian = (fitted - truth)^2,
    binomial = -log(truth * fitted + (1 - truth) * (1 - fitted)),
    poisson = 2 * (truth * log(pmax(truth, 1) / fitted) - truth + fitted),
    multinomial = -log(apply(fitted, 3, function(p) p[cbind(seq_along(truth), truth + 1)]))
  ))
}

invisible(errors(train[, 1]))
seconds <- c()
while (length(seconds) < 3 && sum(seconds) <= as.numeric(arguments[7])) {
  seconds <- c(seconds, system.time(curve <- rowMeans(apply(train, 2, errors)))[["elapsed"]])
}
cat(format(c(min(seconds), curve), digits = 17), "\n")
