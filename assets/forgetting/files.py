"""Erases a user from every stored result, kept champion and report of a dataset.

Tables are told by their columns, so a new stage is covered if it calls its users `user_id`. Each
step leaves whole files and finds nothing to do the second time.
"""

import html
import re
import shutil
from contextlib import suppress
from pathlib import Path

import polars as pl
from filelock import FileLock

from ...models.core import DamagedError, read_manifest, write_manifest
from ..live import FORGOTTEN_ID
from ..report import REPORT
from ..sources import in_batches, scan
from ..stages import LEARNT, SPLITS, event_keys
from ..store import Workspace, amending
from .mentions import Mentions

# In these tables a row's number is an index into weights. The row stays, less this column's text.
_NUMBERED = {"users": "user_id", "content_terms": "term"}
# What a page holds besides its words.
_MARKUP = re.compile(r"(?s)<style.*?</style>|<[^>]*>")


def erase_stored(workspace: Workspace, dataset: str, user_id: str) -> int:
    """Returns how many files were rewritten or deleted. No run of the dataset may be in flight."""
    store, champions = workspace.store.root / dataset, workspace.champions(dataset).root
    mentions = Mentions(user_id)
    with FileLock(champions / "history.lock"):  # `promote` copies from the store under this lock
        count = _delete_unfinished(store, champions) + _delete_reports(workspace, dataset, mentions)
        tables, notes = (_files(kind, store, champions) for kind in ("*.parquet", "*.json"))
        # Other tables tell what these two hold of the user, so they go before those are erased.
        tables.sort(key=lambda path: path.stem not in (LEARNT, "content_terms"))
        keys = _their_keys(store, user_id)
        count += sum(_erase_table(path, user_id, keys) for path in tables)
        return count + sum(_erase_note(path, mentions) for path in notes)


def _files(pattern: str, *folders: Path) -> list[Path]:
    return sorted(path for folder in folders for path in folder.rglob(pattern))


def _delete(paths: list[Path]) -> int:
    """Delete files and folders, and count the files."""
    count = 0
    for path in paths:
        if path.is_dir():
            count += sum(each.is_file() for each in path.rglob("*"))
            shutil.rmtree(path)
        elif path.exists():
            count += 1
            path.unlink()
    return count


def _delete_unfinished(store: Path, champions: Path) -> int:
    """Drafts, checkpoints and failures are of data that had this user, so no run takes them up."""
    drafts = [path for path in store.glob("*/work/*") if path.is_dir()]
    return _delete([*drafts, *store.glob("*/failed/*"), *_files(".*.tmp", store, champions)])


def _delete_reports(workspace: Workspace, dataset: str, mentions: Mentions) -> int:
    """A page that names the user may also draw their events, so it goes whole."""
    published = workspace.report_path(dataset).parent
    stored = workspace.store.root / dataset / REPORT.name
    pages = _files("*.html", published, stored)
    # Reading a page as text would change any line break within an id.
    words = (_MARKUP.sub(" ", page.read_bytes().decode(errors="replace")) for page in pages)
    if any(mentions.found_in(html.unescape(text)) for text in words):
        return _delete([published, stored])
    return _delete(_files(".*.tmp", published))


def _their_keys(store: Path, user_id: str) -> list[int]:
    keys = []
    for path in store.glob(f"{SPLITS.name}/*/splits.parquet"):
        with suppress(pl.exceptions.PolarsError):
            keys += event_keys(scan(path).filter(user_id=user_id).collect()).to_list()
    return keys


def _erase_table(path: Path, user_id: str, keys: list[int]) -> bool:
    try:
        table = scan(path)
        theirs = _their_rows(path, table.collect_schema(), user_id, keys)
        if theirs is None or table.filter(theirs).head(1).collect().is_empty():
            return False
        for _ in in_batches(table):  # so that an error in writing is not taken for damage
            pass
    except pl.exceptions.PolarsError:  # it is damaged, yet some of its rows may be legible
        path.unlink()
        return True
    with amending(path) as draft:
        _without(path.stem, table, theirs).sink_parquet(draft, compression="lz4")
    return True


def _their_rows(path: Path, columns: pl.Schema, user_id: str, keys: list[int]) -> pl.Expr | None:
    """Which rows of a table may be the user's. None for a table that has no user's."""
    if "user_id" in columns:
        return pl.col("user_id") == user_id
    if (name := path.stem) == "rejects":  # a bad row does not say whose it is
        return pl.col("value").is_not_null()
    if name == LEARNT:
        return pl.col("key").is_in(pl.Series(keys, dtype=pl.UInt64).implode())
    is_user, term = pl.col("side") == "user", pl.col("term")
    if name == "content_features":
        return is_user & (pl.col("id") == user_id)
    if name == "content_terms" and _may_describe(path.with_stem("content_features"), user_id):
        # Their name or address is among the rarest terms, but which of them is not recorded.
        is_rarest = pl.col("idf") == pl.max("idf").over("side")
        return (
            is_user & (is_rarest | (term == user_id.lower())) & ~term.str.starts_with(FORGOTTEN_ID)
        )
    return None


def _may_describe(features: Path, user_id: str) -> bool:
    with suppress(OSError, pl.exceptions.PolarsError):
        return len(scan(features).filter(side="user", id=user_id).collect()) > 0
    return True


def _without(name: str, table: pl.LazyFrame, theirs: pl.Expr) -> pl.LazyFrame:
    if column := _NUMBERED.get(name):
        nobody = pl.format(f"{FORGOTTEN_ID}{{}}", pl.int_range(pl.len()))
        return table.with_columns(pl.when(theirs).then(nobody).otherwise(column).alias(column))
    if name == "rejects":
        return table.with_columns(value=pl.lit(None, pl.String))
    return table.remove(theirs)


def _erase_note(path: Path, mentions: Mentions) -> bool:
    """A manifest's warnings may quote the id."""
    try:
        content = read_manifest(path)
    except DamagedError:
        return mentions.found_in(path.read_text("utf-8", errors="replace")) and bool(
            _delete([path])
        )
    if (redacted := mentions.redacted(content)) == content:
        return False
    with amending(path) as draft:
        write_manifest(draft, redacted)
    return True
