"""The dense NumPy oracle that every test compares with. It shares no code with the package."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse, special

LOG_2PI = np.log(2 * np.pi)


def dense(M):
    return M.toarray() if sparse.issparse(M) else np.asarray(M, float)


def random_precision(n, rng, density=0.3):
    """Return a well-conditioned dense J whose edges have generic values of either sign."""
    rng = np.random.default_rng(rng)
    upper = np.triu(rng.random((n, n)) < density, 1) * rng.uniform(0.3, 1, (n, n))
    upper *= rng.choice([-1, 1], (n, n))
    J = upper + upper.T
    return J + np.diag(np.abs(J).sum(axis=1) + rng.uniform(0.2, 1, n))


def laplacian(adjacency):
    W = dense(adjacency)
    return np.diag(W.sum(axis=1)) - W


def path_laplacian(n):
    return laplacian(np.eye(n, k=1) + np.eye(n, k=-1))


def schur_complement(M, keep):
    M, keep = dense(M), list(keep)
    drop = [i for i in range(len(M)) if i not in keep]
    inner = np.linalg.solve(M[np.ix_(drop, drop)], M[np.ix_(drop, keep)])
    return M[np.ix_(keep, keep)] - M[np.ix_(keep, drop)] @ inner


def log_pseudo_determinant(M):
    values = np.linalg.eigvalsh(dense(M))
    return np.log(values[values > 1e-10 * values.max(initial=1e-3)]).sum()


class Moments(NamedTuple):
    """A Gaussian as its mean and its covariance, which may be singular."""

    mean: np.ndarray
    covariance: np.ndarray

    @property
    def variance(self):
        return self.covariance.diagonal()

    @property
    def rank(self):
        return int((np.linalg.eigvalsh(self.covariance) > 1e-10).sum())

    def transform(self, A, b=0.0):
        A = dense(A)
        return Moments(A @ self.mean + b, A @ self.covariance @ A.T)

    def marginal(self, keep):
        return self.transform(np.eye(len(self.mean))[list(keep)])

    def observe(self, y, H, noise_variance):
        H = dense(H)
        predicted = self._predicted(H, noise_variance)
        gain = self.covariance @ H.T @ _pseudo_inverse(predicted.covariance)
        mean = self.mean + gain @ (y - predicted.mean)
        return Moments(mean, self.covariance - gain @ H @ self.covariance)

    def condition(self, known, values):
        n, known = len(self.mean), list(known)
        free = [i for i in range(n) if i not in known]
        return self.observe(values, np.eye(n)[known], 0.0).marginal(free)

    def log_evidence(self, y, H, noise_variance):
        return self._predicted(dense(H), noise_variance).logpdf(y)

    def logpdf(self, x):
        """Return the density on the Gaussian's surface, where x is taken to lie."""
        d = np.asarray(x) - self.mean
        squares = ((d @ _pseudo_inverse(self.covariance)) * d).sum(axis=-1)
        return -(self.rank * LOG_2PI + log_pseudo_determinant(self.covariance) + squares) / 2

    def entropy(self):
        return (self.rank * (1 + LOG_2PI) + log_pseudo_determinant(self.covariance)) / 2

    def kl_divergence(self, q):
        trace = np.trace(_pseudo_inverse(q.covariance) @ self.covariance)
        return trace / 2 - q.logpdf(self.mean) - self.entropy()

    def _predicted(self, H, noise_variance):
        mean, covariance = self.transform(H)
        return Moments(mean, covariance + np.diag(np.broadcast_to(noise_variance, len(H))))


def moments(J, h=None, A=None, b=None):
    """Return the moments of exp(−xᵀJx/2 + hᵀx), on the surface Ax = b if A is given."""
    J = dense(J)
    h = np.zeros(len(J)) if h is None else np.asarray(h, float)
    Z, start = _surface(len(J), A, b)
    covariance = Z @ np.linalg.inv(Z.T @ J @ Z) @ Z.T
    return Moments(start + covariance @ (h - J @ start), covariance)


def improper_logpdf(x, J, h=None, A=None, b=None):
    """Return the log density, normalised by the pseudo-determinant of J on Ax = b."""
    J = dense(J)
    Z, start = _surface(len(J), A, b)
    inner, pull = Z.T @ J @ Z, Z.T @ ((0 if h is None else h) - J @ start)
    d = Z.T @ (x - start) - _pseudo_inverse(inner) @ pull
    rank = np.linalg.matrix_rank(inner, tol=1e-10)
    return (log_pseudo_determinant(inner) - rank * LOG_2PI - d @ inner @ d) / 2


def improper_log_evidence(y, H, noise_variance, J, h=None, A=None, b=None):
    """Return log p(y) = log p(x) + log p(y | x) − log p(x | y), at the posterior mean."""
    J, H = dense(J), dense(H)
    h = np.zeros(len(J)) if h is None else h
    weights = 1 / np.broadcast_to(noise_variance, len(H))
    posterior = moments(J + H.T * weights @ H, h + H.T * weights @ y, A, b)
    x = posterior.mean
    likelihood = Moments(H @ x, np.diag(1 / weights)).logpdf(y)
    return improper_logpdf(x, J, h, A, b) + likelihood - posterior.logpdf(x)


def _surface(n, A, b):
    if A is None:
        return np.eye(n), np.zeros(n)
    A = np.atleast_2d(dense(A))
    b = np.zeros(len(A)) if b is None else np.atleast_1d(b)
    return linalg.null_space(A, rcond=1e-10), np.linalg.lstsq(A, b, rcond=1e-10)[0]


def _pseudo_inverse(M):
    return linalg.pinvh(M, atol=1e-10, rtol=0) if len(M) else M


def dense_matern(distances, range, smoothness):
    """The Matérn correlation at these distances."""
    r = np.maximum(np.sqrt(8 * smoothness) * distances / range, 1e-12)
    return (
        2 ** (1 - smoothness)
        / special.gamma(smoothness)
        * r**smoothness
        * special.kv(smoothness, r)
    )
