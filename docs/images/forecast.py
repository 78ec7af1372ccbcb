"""Draws forecast.png from the folder that `ssol demo` wrote: the table's last two days, which the model never saw."""

from pathlib import Path

import ssol
from ssol.report.figures import save_figure

CHANNELS = {"ghi": "Sunlight (W/m²)", "temperature": "Temperature (°C)"}

model, table = ssol.load("ssol-demo/model"), ssol.read("ssol-demo/greensboro.csv")
history, truth = table[: -model.horizon], table[-model.horizon :]
result = model.forecast(history, samples=1000)
figure = ssol.plot(result, channels=list(CHANNELS), title="Two days of weather at Greensboro")
for axes, (name, label) in zip(figure.axes, CHANNELS.items(), strict=True):
    axes.plot(truth["timestamp"], truth[name], color="black", lw=1.1, ls=(0, (2, 1.5)), label="what happened", zorder=5)
    axes.set_title(label, loc="left", fontsize=10, fontweight="bold")
legend = dict(zip(*reversed(axes.get_legend_handles_labels()), strict=True))
figure.legends.pop()
figure.legend(legend.values(), legend, loc="outside lower center", ncols=len(legend), frameon=False, fontsize=9)
save_figure(figure, Path(__file__).with_suffix(".png"))
