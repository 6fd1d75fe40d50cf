"""The Kalman filter and smoother, in covariance form and in square-root form."""

COMPACT = True  # see support.jit
