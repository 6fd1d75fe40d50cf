"""The posterior averaged over the parameters, as users see it."""

from __future__ import annotations

import numpy as np

from sparseggm.fitting.integration import Components
from sparseggm.fitting.mixture import Mixture, Prediction
from sparseggm.labels import Labels, Node
from sparseggm.labels.arrays import MatrixLike, as_rows, spread_columns
from sparseggm.labels.composite import find_block
from sparseggm.linalg.arrays import Indices, Seed, Values
from sparseggm.linalg.scalars import Whole
from sparseggm.models.distribution import number_of_draws
from sparseggm.models.marginals import Marginals, interval_tails


class IntegratedPosterior(Marginals):
    """A mixture of the posteriors at many values of the parameters, as `Fit.integrate` returns it.

    The first query of the nodes goes through them all, as does each `predict` and `sample`.

    Attributes
    ----------
    parameters : dict
        Each parameter's posterior mean and standard deviation, as a pair.

    Examples
    --------
    >>> import sparseggm as sg
    >>> from scipy.stats import expon
    >>> average = sg.fit_parameters(
    ...     lambda std: sg.join({"u": sg.iid(2, precision=std**-2)}), [3, -1],
    ...     noise_variance=1, parameters={"std": expon()}).integrate()
    >>> list(average.parameters)
    ['std']
    """

    def __init__(self, components: Components, block: tuple[Indices, Labels] | None = None) -> None:
        self._components, self._block = components, block
        means, stds = (components.parameters.named(x) for x in (components.means, components.stds))
        self.parameters = {name: (means[name], stds[name]) for name in means}

    @property
    def nodes(self) -> Labels:
        """The labels, in the order that results follow.

        Examples
        --------
        >>> import sparseggm as sg
        >>> from scipy.stats import expon
        >>> average = sg.fit_parameters(
        ...     lambda std: sg.join({"u": sg.iid(2, precision=std**-2)}), [3, -1],
        ...     noise_variance=1, parameters={"std": expon()}).integrate()
        >>> average.block("u").nodes.index(1)
        1
        """
        return self._components.nodes if self._block is None else self._block[1]

    _nodes = nodes  # type: ignore[assignment]

    def block(self, name: Node) -> IntegratedPosterior:
        """Return the same for one block of a joined model, with the block's own labels.

        Parameters
        ----------
        name : label
            The block's name in `join`.

        Returns
        -------
        IntegratedPosterior
            It shares this one's work.

        Examples
        --------
        >>> import sparseggm as sg
        >>> from scipy.stats import expon
        >>> average = sg.fit_parameters(
        ...     lambda std: sg.join({"u": sg.iid(2, precision=std**-2)}), [3, -1],
        ...     noise_variance=1, parameters={"std": expon()}).integrate()
        >>> round(average.block("u").mean(0), 1)
        1.8
        """
        indices, nodes = find_block(self.nodes, name)
        return IntegratedPosterior(self._components, (self._places(indices), nodes))

    def predict(self, A: MatrixLike, *, level: float = 0.95) -> Prediction:
        """Return the mean and an interval for each row of Ax, on the data's scale.

        Parameters
        ----------
        A : sparse matrix or array_like
            Rows like those of H, or one of them.
        level : float, default 0.95
            The posterior probability of each interval.

        Returns
        -------
        Prediction
            As from `Fit.predict`.

        Examples
        --------
        >>> import sparseggm as sg
        >>> from scipy.stats import expon
        >>> average = sg.fit_parameters(
        ...     lambda std: sg.join({"u": sg.iid(2, precision=std**-2)}), [3, -1],
        ...     noise_variance=1, parameters={"std": expon()}).integrate()
        >>> round(average.predict([1, 1]).mean, 1)
        1.2
        """
        components, tails = self._components, interval_tails(level)
        rows, single = as_rows(A, self.nodes, "A")
        if self._block is not None:
            rows = spread_columns(rows, self._block[0], len(components.nodes))
        mixture = components.allocate(rows.shape[0])
        for k, posterior in components.posteriors():
            mean, variance = posterior.predict(rows)
            mixture.means[k], mixture.stds[k] = mean, np.sqrt(variance)
        return mixture.prediction(components.problem.observed.likelihood, tails, single)

    def sample(self, size: Whole | None = None, *, rng: Seed = None) -> Values:
        """Return independent draws of the nodes.

        Parameters
        ----------
        size : int, optional
            How many. By default, one draw with no leading axis.
        rng : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        numpy.ndarray
            A row for each draw.

        Examples
        --------
        >>> import sparseggm as sg
        >>> from scipy.stats import expon
        >>> average = sg.fit_parameters(
        ...     lambda std: sg.join({"u": sg.iid(2, precision=std**-2)}), [3, -1],
        ...     noise_variance=1, parameters={"std": expon()}).integrate()
        >>> average.sample(5, rng=0).shape
        (5, 2)
        """
        components, rng = self._components, np.random.default_rng(rng)
        count = number_of_draws(size, len(self.nodes))
        chosen = rng.choice(len(components.weights), count, p=components.weights)
        counts, draws = np.bincount(chosen), np.empty((count, len(self.nodes)))
        for k, posterior in components.posteriors(counts):
            part = posterior.sample(counts[k], rng=rng)
            draws[chosen == k] = part if self._block is None else part[:, self._block[0]]
        return draws[0] if size is None else draws

    def _places(self, indices: Indices | None) -> Indices:
        """Return where these nodes, or all of them, are in the whole model."""
        indices = np.arange(len(self.nodes), dtype=np.int32) if indices is None else indices
        return indices if self._block is None else self._block[0][indices]

    def _mixture(self, indices: Indices | None) -> Mixture:
        return self._components.marginals.take(self._places(indices))

    def _means(self, indices: Indices | None) -> Values:
        return self._mixture(indices).mean()

    def _variances(self, indices: Indices | None) -> Values:
        return self._mixture(indices).variance()

    def _quantiles(self, q: Values, indices: Indices | None) -> Values:
        return self._mixture(indices).quantiles(q)

    def _probabilities(self, x: Values, indices: Indices | None) -> Values:
        return self._mixture(indices).cdf(x)

    def __repr__(self) -> str:
        components = self._components
        rows = zip(components.parameters.labels(), components.means, components.stds, strict=True)
        parts = ", ".join(f"{name} = {mean:.4g} ± {std:.2g}" for name, mean, std in rows)
        return f"<IntegratedPosterior over {len(components.weights):,} points: {parts}>"
