"""The covariance form: dense Gaussians."""
