"""What the pictures share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sparseggm.errors import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay distinct under colour blindness.
BLUE, SKY, ORANGE, VERMILION, GREY = "#0072B2", "#56B4E9", "#E69F00", "#D55E00", "#8C8C8C"
# A user's label is text: a dollar sign must not start a formula.
LITERAL = {"parse_math": False, "usetex": False}


def axes(
    ax: Any, panels: int = 1, size: tuple[float, float] = (6.4, 4.8), projection: str | None = None
) -> Any:
    """Return `ax`, or else a new figure's Axes."""
    if ax is not None:
        return ax
    pyplot = import_extra("matplotlib.pyplot")
    options = {"projection": projection}
    return pyplot.subplots(1, panels, figsize=size, layout="constrained", subplot_kw=options)[1]


def legend(ax: Axes, colours: dict[str, str]) -> None:
    """Put a row of named colours under the Axes."""
    from matplotlib.patches import Patch

    handles = [Patch(color=colour, label=name) for name, colour in colours.items()]
    ax.legend(
        handles=handles,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=len(handles),
        frameon=False,
    )
