"""Random state-space problems, and their answers from the dense joint Gaussian."""

from dataclasses import dataclass, replace

import numpy as np
from hypothesis import strategies as st
from scipy.linalg import block_diag, solve_discrete_lyapunov

import sparseggm as sg


@dataclass
class Problem:
    """Every matrix is spelled out for each step; the covariances as factors."""

    model: sg.StateSpaceModel
    A: np.ndarray
    G: np.ndarray
    C: np.ndarray
    W: np.ndarray
    mean: np.ndarray
    root: np.ndarray | None  # None: diffuse
    y: np.ndarray = None
    c: np.ndarray | float = 0.0
    e: np.ndarray | float = 0.0
    flats: int = 0  # how many of root's first columns are flat directions

    def maps(self):
        """Return x and y as matrices over (1, x[0]'s d shocks, state noise, sensor noise)."""
        steps, m, d = self.C.shape
        r, w = self.G.shape[2], self.W.shape[2]
        x = np.zeros((steps, d, 1 + d + steps * (r + w)))
        x[0, :, 0], x[0, :, 1 : 1 + d] = self.mean, np.eye(d) if self.root is None else self.root
        for t in range(steps - 1):
            x[t + 1] = self.A[t] @ x[t]
            x[t + 1, :, 0] += np.broadcast_to(self.c, (steps, d))[t]
            x[t + 1, :, 1 + d + t * r : 1 + d + (t + 1) * r] += self.G[t]
        y = (self.C @ x).reshape(steps * m, -1)
        y[:, 0] += np.broadcast_to(self.e, (steps, m)).ravel()
        y[:, 1 + d + steps * r :] += block_diag(*self.W)
        return x.reshape(steps * d, -1), y

    def given(self, steps=None):
        """Return the mean, covariance and log-likelihood given the first `steps` of y.

        The answer is None if a diffuse start is not pinned down; the log-likelihood is None if
        some entries fix others.
        """
        x, y = self.maps()
        values = self.y[:steps].ravel()
        seen = np.flatnonzero(~np.isnan(values))
        flats = len(self.mean) if self.root is None else self.flats
        error, flat, normal = (
            values[seen] - y[seen, 0],
            y[seen, 1 : 1 + flats],
            y[seen, 1 + flats :],
        )
        if flats and (len(seen) < flats or np.linalg.matrix_rank(flat, rtol=1e-12) < flats):
            return None
        Q, R = np.linalg.qr(flat, mode="complete")
        pinned = x[:, 1 : 1 + flats] @ np.linalg.solve(R[:flats], Q[:, :flats].T)
        mean, sources = x[:, 0] + pinned @ error, x[:, 1 + flats :] - pinned @ normal
        U, s, Vt = np.linalg.svd(Q[:, flats:].T @ normal)
        rank = (s > 1e-12 * np.abs(y[:, 1:]).max()).sum()
        u = U[:, :rank].T @ Q[:, flats:].T @ error / s[:rank]
        rest = sources @ Vt[rank:].T
        scales = np.abs([*R.diagonal(), *s[:rank]])
        likelihood = -np.log(scales).sum() - (rank * np.log(2 * np.pi) + u @ u) / 2
        mean = (mean + sources @ Vt[:rank].T @ u).reshape(len(self.C), -1)
        return mean, rest @ rest.T, likelihood if rank == len(U) else None

    def independent_entries(self):
        """Return the problem without each entry of y that the earlier ones fix."""
        rows, y, basis = self.maps()[1][:, 1:], self.y.copy(), []
        for index in np.flatnonzero(~np.isnan(y)):
            left = np.linalg.qr(np.transpose([*basis, rows[index]]), "r")[len(basis) :, -1]
            if np.linalg.norm(left) > 1e-6:
                basis.append(rows[index])
            else:
                y.flat[index] = np.nan
        return replace(self, y=y)


def blocks(covariance, d, lag=0):
    """Return Cov(x[t + lag], x[t]) for each t."""
    steps = len(covariance) // d
    t = np.arange(steps - lag)
    return covariance.reshape(steps, d, steps, d)[t + lag, :, t, :]


def problem(
    seed, steps, d, m, *, r=None, w=None, initial="given", varying="", missing=0.2, correlated=True,
    offsets=False,
):  # fmt: skip
    """Make a problem with noises of ranks r and w. `varying` has the letters of those that vary.

    With `offsets` it has c and e. A "mixed" start has a diffuse state that the rest drive.
    """
    rng = np.random.default_rng(seed)
    r, w = d if r is None else r, m if w is None else w

    def draw(letter, *shape):
        return rng.normal(size=(steps if letter in varying else 1, *shape))

    def frame(letter, rows, columns):  # well conditioned, so that the dense answer has digits
        U, _, Vt = np.linalg.svd(draw(letter, rows, columns), full_matrices=False)
        return U * rng.uniform(0.6, 0.98, size=U.shape[-1]) @ Vt

    A, B, Q, C = frame("A", d, d), frame("B", d, r), frame("Q", r, r), frame("C", m, d)
    W = frame("R", m, w) if correlated else np.eye(m, w) * (0.5 + draw("R", m, 1) ** 2)
    shifts = np.random.default_rng(seed + 1).normal(size=(2, steps, d + m)) * offsets
    c, e = (
        shifts[0, : steps if "c" in varying else 1, :d],
        shifts[1, : steps if "e" in varying else 1, :m],
    )
    mean, root, start, flats = np.zeros(d), None, initial, 0
    if initial in ("stationary", "mixed"):
        if initial == "mixed":
            flats, start = 1, ["diffuse"] + ["stationary"] * (d - 1)
            A[:, 1:, 0] = 0
        own, shocks, root = A[0, flats:, flats:], (B @ Q)[0, flats:], np.eye(d)
        if d > flats:
            variances, axes = np.linalg.eigh(solve_discrete_lyapunov(own, shocks @ shocks.T))
            root[flats:, flats:] = axes * np.sqrt(np.maximum(variances, 0))
            mean[flats:] = np.linalg.solve(np.eye(d - flats) - own, c[0, flats:])
    elif initial == "improper":
        mean, axes, flats = (
            rng.normal(size=d),
            np.linalg.qr(rng.normal(size=(d, d))).Q,
            (d + 1) // 2,
        )
        root, rest = axes * np.r_[np.ones(flats), rng.uniform(0.5, 2, d - flats)], slice(flats, d)
        whitened = np.linalg.inv(root)[rest]
        start = sg.GraphicalModel(whitened.T @ whitened, mean=mean, null_space=axes[:, :flats])
    elif initial != "diffuse":
        mean, root = rng.normal(size=d), frame("-", d, d)[0]
        root[:, : (d + 1) // 2 if initial == "singular" else 0] = 0
        start = sg.Gaussian.from_linear(root, mean)

    def passed(letter, stack):
        return stack[: steps - (letter in "ABQ")] if letter in varying else stack[0]

    model = sg.StateSpaceModel(
        transition=passed("A", A),
        noise_gain=passed("B", B),
        transition_cov=passed("Q", Q @ Q.mT),
        observation=passed("C", C),
        observation_cov=passed("R", W @ W.mT),
        transition_offset=passed("c", c) if offsets else None,
        observation_offset=passed("e", e) if offsets else None,
        initial=start,
    )
    stacks = (np.broadcast_to(M, (steps, *M.shape[1:])) for M in (A, B @ Q, C, W))
    made = Problem(model, *stacks, mean, root, c=c, e=e, flats=flats)
    y = made.maps()[1]
    made.y = (y[:, 0] + y[:, 1:] @ rng.normal(size=y.shape[1] - 1)).reshape(steps, m)
    made.y[rng.random(made.y.shape) < missing] = np.nan
    return made


NONSINGULAR = "given", "stationary", "diffuse", "mixed", "improper"


@st.composite
def problems(draw, singular=True, starts=("singular", *NONSINGULAR)):
    d, m, initial = draw(st.integers(1, 5)), draw(st.integers(1, 4)), draw(st.sampled_from(starts))
    letters = st.sets(st.sampled_from("CRce" if initial in ("stationary", "mixed") else "ABQCRce"))
    return problem(
        draw(st.integers(0, 10**6)),
        draw(st.integers(1, 9)),
        d,
        m,
        r=draw(st.integers(0, d)) if singular else d,
        w=draw(st.integers(0, m)) if singular else m,
        initial=initial,
        varying=draw(letters),
        missing=draw(st.sampled_from([0, 0.2, 0.6])),
        correlated=draw(st.booleans()),
        offsets=draw(st.booleans()),
    )
