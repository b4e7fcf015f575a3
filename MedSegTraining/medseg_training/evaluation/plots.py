"""Box plots and learning curves."""

import io
from typing import Any

import numpy as np
from matplotlib.figure import Figure


def png(figure: Figure) -> bytes:
    """Return a figure as a PNG file's bytes."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def _panels(count: int, height: float = 3.2) -> tuple[Figure, Any]:
    figure = Figure((min(4.5 * count, 10), height), layout="constrained")
    panels = figure.subplots(1, count, squeeze=False)[0]
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.locator_params(axis="x", nbins=5)
    return figure, panels


def box_plots(groups: dict[str, dict[str, list[float]]]) -> bytes:
    """Draw a panel for each metric, with a box and the single values for each name."""
    figure, panels = _panels(len(groups), 1.2 + 0.5 * max(map(len, groups.values())))
    for panel, (title, samples) in zip(panels, groups.items(), strict=True):
        values = [np.array(sample)[np.isfinite(sample)] for sample in samples.values()]
        for place, sample in enumerate(values):
            if sample.size:
                low, first, median, third, high = np.percentile(sample, (0, 25, 50, 75, 100))
                panel.plot([low, high], [place] * 2, color="#5a6672", linewidth=1, zorder=0)
                panel.barh(place, third - first, 0.5, first, color="#d7e6f4", edgecolor="#5a6672")
                panel.plot([median] * 2, [place - 0.25, place + 0.25], color="#c0504d")
                panel.plot(
                    sample,
                    place + np.random.default_rng(0).uniform(-0.15, 0.15, len(sample)),
                    ".",
                    color="#1f5f99",
                    alpha=0.6,
                )
        panel.use_sticky_edges = False
        panel.set_yticks(
            range(len(values)), list(samples) if panel is panels[0] else [""] * len(values), parse_math=False
        )
        panel.set(title=title, ylim=(len(values) - 0.5, -0.5))
    return png(figure)


def learning_curves(curves: dict[str, list[list[float | None]]]) -> bytes:
    """Draw each stage's losses and validation Dice, from rows of step, loss, validation loss and Dice."""
    figure, panels = _panels(len(curves))
    for panel, (stage, rows) in zip(panels, curves.items(), strict=True):
        steps, *lines = np.array(rows, float).T
        for line, name in zip(lines, ("training loss", "validation loss", "validation Dice (patches)"), strict=True):
            panel.plot(steps, line, label=name)
        panel.set(title=stage, xlabel="step", ylim=(0, None))
    panels[0].legend(frameon=False, fontsize="small")
    return png(figure)
