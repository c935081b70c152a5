"""Reads a file of candidates."""

import csv
import re
from pathlib import Path

from ...models import NextstopError
from ..settings import DatasetSettings
from ..sources import ROW_LIMIT, File, folded, is_delimited, open_source


def read_ids(path: Path, settings: DatasetSettings) -> list[str]:
    """Items' ids: one on each line, or a table's column that is named for the item."""
    if not path.is_file():
        raise NextstopError(
            f"There is no file {path}. Give a file with one item's id on each line."
        )
    file, names = File(path), [folded(settings.columns.item), "item_id", "id"]
    names = [name for name in names if not name.isdigit()]

    def columns(header: list[str]) -> list[int]:
        plain = [folded(cell.strip('" \n')) for cell in header]
        return [plain.index(name) for name in names if name in plain]

    if is_delimited(file):
        lines = [line.strip() for line in file.lines(ROW_LIMIT) if line.strip()]
        header = re.split(r"[,;|\t]", lines[0]) if lines else []
        if len(header) < 2 or not columns(header):
            cells = (next(csv.reader([line]))[0] if line[0] == '"' else line for line in lines)
            return list(cells)[bool(columns(header)) :]
    source = open_source(file, lambda header: len(columns(header)))
    if not (found := columns(source.header)) and len(source.header) > 1:
        raise NextstopError(f"{path} has no column {names[0]!r}. {source.describe()}")
    return source.cells({"id": found[0] if found else 0})["id"].drop_nulls().to_list()
