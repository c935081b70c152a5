"""The tables that are stored and checked beside weights: tensors, epochs and diagnostics."""

from pathlib import Path

import pandera.polars as pa
import polars as pl

from ..store import Check, Facts, Schema, rule


class Tensors(Schema):
    """Every tensor has a shape without an empty axis, and only finite values."""

    model: str
    name: str
    shape: pl.List = pa.Field(dtype_kwargs={"inner": pl.Int64()})
    finite: bool = pa.Field(eq=True)

    sized = rule("no empty axis", pl.col("shape").list.min().fill_null(1) > 0)


class Epochs(Schema):
    """Epochs count from 1, each with a finite loss and some targets."""

    model: str
    epoch: int
    loss: float = pa.Field(gt=-float("inf"), lt=float("inf"))
    valid_ndcg: float = pa.Field(ge=0, le=1, nullable=True)
    valid_recall: float = pa.Field(ge=0, le=1, nullable=True)
    seconds: float = pa.Field(gt=0)
    targets: int = pa.Field(gt=0)

    counted = rule(
        "epochs 1, 2, 3, ...", pl.col("epoch") == pl.int_range(pl.len()).over("model") + 1
    )


class Diagnostics(Schema):
    """Each epoch's diagnostics are shares."""

    model: str
    epoch: int = pa.Field(ge=1)
    name: str
    share: float = pa.Field(ge=0, le=1)


_TABLES: dict[str, type[Schema]] = {
    "tensors": Tensors,
    "epochs": Epochs,
    "diagnostics": Diagnostics,
}
WEIGHT_CHECKS = tuple(Check(name, name, schema) for name, schema in _TABLES.items())


def write_tables(folder: Path, manifests: dict[str, Facts]) -> None:
    rows: dict[str, list[Facts]] = {name: [] for name in _TABLES}
    for model, manifest in manifests.items():
        rows["tensors"] += [{"model": model, **tensor} for tensor in manifest["tensors"]]
        for epoch in manifest["epochs"]:
            rows["epochs"].append({"model": model, **epoch})
            rows["diagnostics"] += [
                {"model": model, "epoch": epoch["epoch"], "name": name, "share": share}
                for name, share in epoch["diagnostics"].items()
            ]
    for name, schema in _TABLES.items():
        pl.DataFrame(rows[name], schema=schema.dtypes()).write_parquet(folder / f"{name}.parquet")
