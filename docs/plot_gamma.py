"""Draws docs/gamma.svg: python docs/plot_gamma.py > docs/gamma.svg"""

import numpy as np

from streamnb.analysis.report.charts import COLOURS, GREY, Axis, Line, LineChart
from streamnb.analysis.report.reports import render
from streamnb.theory import corrected_posterior

PRIOR = 0.3


def plot() -> str:
    alphas = np.linspace(0, 1, 101)
    lines = [
        Line(f"β = {beta}", alphas, corrected_posterior(alphas, beta, PRIOR), colour)
        for beta, colour in zip((0.9, 0.7, 0.5, 0.1), COLOURS, strict=False)
    ]
    lines.append(
        Line(f"β = θ = {PRIOR}", alphas, corrected_posterior(alphas, PRIOR, PRIOR), GREY, dashed=True)
    )
    axis = Axis("α, the first sensor's probability", [0, 0.2, 0.4, 0.6, 0.8, 1], "{:g}".format)
    chart = LineChart("Γ_opt of two sensors", axis, axis._replace(title="Γ_opt"), lines)
    return render("line_chart.svg", chart=chart)


if __name__ == "__main__":
    print(plot())
