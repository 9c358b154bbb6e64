"""Draws docs/gamma.svg: python docs/plot_gamma.py > docs/gamma.svg"""

import numpy as np

from streamnb.analysis.report.charts import Axis, Line, LineChart
from streamnb.analysis.report.reports import render
from streamnb.theory import corrected_posterior

PRIOR = 0.3
COLOURS = {"blue": "#1d5fb8", "orange": "#c4560f", "green": "#1f7d57", "purple": "#9a48b0", "grey": "#76808d"}


def plot() -> str:
    alphas = np.linspace(0, 1, 51)
    betas = {f"β = {beta}": beta for beta in (0.9, 0.7, 0.5, 0.1)} | {f"β = θ = {PRIOR}": PRIOR}
    lines = [
        Line(name, alphas, corrected_posterior(alphas, beta, PRIOR), colour, is_reference=beta == PRIOR)
        for (name, beta), colour in zip(betas.items(), COLOURS, strict=True)
    ]
    axis = Axis("α, the first sensor's probability", [0, 0.2, 0.4, 0.6, 0.8, 1], "{:g}".format)
    palette = "; ".join(f"--{name}: {colour}" for name, colour in COLOURS.items())
    legend = "".join(
        f'<text x="{58 + 80 * place}" y="18" fill="{COLOURS[line.colour]}">{line.name}</text>'
        for place, line in enumerate(lines)
    )
    return f"""<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 482 300" role="img" style="{palette}"
font-family="system-ui, sans-serif" font-size="12" fill="#565f6e" color="#dde1e7">
<rect width="482" height="300" fill="#fff"/>{legend}
<text x="258" y="292" text-anchor="middle">{axis.title}</text>
<text transform="translate(18 144) rotate(-90)" text-anchor="middle">Γ_opt</text>
<svg x="58" y="34" width="400" height="220" overflow="visible">
{render("plot.svg", chart=LineChart("Γ_opt of two sensors", axis, axis, lines))}</svg>
</svg>"""


if __name__ == "__main__":
    print(plot())
