"""Noisy observations of a dense Gaussian, through their own covariance V = HΛHᵀ + R.

This needs no inverse of Λ, which a smooth kernel all but lacks. Rasmussen and Williams, Gaussian
Processes for Machine Learning (2006), sections 2.2 and 5.4.
"""

import numpy as np

from sparseggm.labels import as_labels
from sparseggm.laws.covariance.law import CovarianceLaw, require_dense
from sparseggm.laws.information.observations import Observations
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.products import gram


def moments_of(prior: CovarianceLaw, data: Observations) -> tuple[Values, Values]:
    """Return the data's mean and V."""
    require_dense(len(data.y))
    V = data.times(data.times(prior.matrix).T)
    V[np.diag_indices_from(V)] += data.noise
    return data.times(prior.mean()), V


class Regression(Lazy):
    def __init__(self, prior: CovarianceLaw, data: Observations) -> None:
        self.prior, self.data = prior, data
        self._of_y = CovarianceLaw(*moments_of(prior, data), as_labels(None, len(data.y)))
        if len(self._of_y.root.dependent):
            raise ValueError(
                "The data determine one another, so they need a larger noise_variance."
            )

    def log_evidence(self) -> float:
        return float(self._of_y.logpdf(self.data.y[None])[0])

    @once
    def inverse(self) -> Values:
        return gram(self._of_y.root.whitener().T)

    @once
    def weights(self) -> Values:
        """V⁻¹(y − Hμ)."""
        return self.inverse @ (self.data.y - self._of_y.mean())

    def leave_one_out(self) -> tuple[Values, Values]:
        """Return each datum less its prediction from the others, and the variance of that."""
        return self.weights / self.inverse.diagonal(), 1 / self.inverse.diagonal()

    def posterior(self) -> CovarianceLaw:
        prior, cross = self.prior, self.data.times(self.prior.matrix)
        n, size = len(prior), len(prior) + len(cross)
        require_dense(size)
        mean = np.append(prior.mean(), self._of_y.mean())
        matrix = np.block([[prior.matrix, cross.T], [cross, self._of_y.matrix]])
        joint = CovarianceLaw(mean, matrix, as_labels(None, size), prior.epsilon)
        posterior = joint.condition(np.arange(n, size, dtype=np.int32), self.data.y)
        posterior.nodes = prior.nodes
        return posterior
