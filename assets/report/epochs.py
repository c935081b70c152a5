"""A small chart of one training, for places that show it outside the report."""

from base64 import b64encode
from io import BytesIO

import polars as pl


def epochs_chart(epochs: pl.DataFrame) -> str:
    """The loss and the validation NDCG of each model in a table `epochs`, as a `data:` address."""
    from matplotlib.figure import Figure  # it is slow to load

    figure = Figure((7, 2.4))
    figure.subplots_adjust(left=0.08, right=0.98, bottom=0.2, top=0.88, wspace=0.25)
    titles = {"loss": "training loss", "valid_ndcg": "validation NDCG"}
    for panel, (column, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for (model,), rows in epochs.group_by("model", maintain_order=True):
            panel.plot(rows["epoch"], rows[column], marker=".", label=model)
        panel.set(title=title, xlabel="epoch")
        panel.locator_params("x", integer=True)
    if epochs["model"].n_unique() > 1:
        panel.legend()
    figure.savefig(png := BytesIO(), format="png", dpi=80)
    return f"data:image/png;base64,{b64encode(png.getvalue()).decode()}"
