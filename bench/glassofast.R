# Run glassoFast once for each line of standard input, so that it can take turns with its rivals.
# Arguments: a file of doubles with a table's rows, its number of columns, and the penalty.
library(glassoFast)
arguments <- commandArgs(trailingOnly = TRUE)
n <- as.integer(arguments[2])
X <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), ncol = n, byrow = TRUE)
rho <- matrix(as.numeric(arguments[3]), n, n)
diag(rho) <- 0

input <- file("stdin", "r")
while (length(command <- readLines(input, 1))) {
  if (command == "solve") {
    J <- glassoFast(crossprod(scale(X)) / (nrow(X) - 1), rho)$wi
  } else if (command == "clear") {
    J <- NULL
    gc()
  } else if (command == "save") {
    entries <- which(J != 0)
    writeBin(c(entries - 1, J[entries]), paste0(arguments[1], ".J"))
  }
  cat(Sys.getpid(), "\n")
  flush(stdout())
}
