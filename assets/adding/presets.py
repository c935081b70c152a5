"""Public datasets: their settings, their terms, and where their owners keep them."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...models import NextstopError
from ...models.core import unknown
from ..sources import ROW_LIMIT, File

_SIGNATURES = {".zip": b"PK\x03\x04", ".gz": b"\x1f\x8b"}
_PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Preset:
    """A public dataset.

    Attributes:
        digest: The checksum of the download, in Pooch's form.
        settings: The settings that cannot be guessed, under dotted keys.
        rows: The number of rows that its owners published. A download must have as many.
        worldwide: Whether its times are in UTC and its positions in many zones.
    """

    citation: str
    terms: str
    url: str | None = None
    digest: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    rows: int | None = None
    worldwide: bool = False

    def notice(self) -> str:
        return f"Terms: {self.terms}\nCite: {self.citation}"

    def fetch(self, folder: Path) -> Path:
        """Download the file into `folder`, unless it is there. A broken download is deleted."""
        import pooch  # only a download needs it

        assert self.url is not None
        path = folder / self.url.rpartition("/")[2]
        pooch.get_logger().setLevel("WARNING")
        download = pooch.HTTPDownloader(progressbar=True, timeout=_PATIENCE_SECONDS)
        try:
            pooch.retrieve(self.url, self.digest, path.name, folder, self._keep_if_sound, download)
        except (OSError, ValueError, NextstopError) as error:
            raise NextstopError(
                f"{self.url} could not be fetched: {error}\nTry again, or fetch it by hand and "
                "name the file after the dataset's name."
            ) from error
        return path

    def _keep_if_sound(self, name: str, *_: object) -> str:
        """Delete a download that is not the dataset. Pooch calls this for cached files too."""
        path = Path(name)
        try:
            self._require_sound(path)
        except NextstopError:
            path.unlink()
            raise
        return name

    def _require_sound(self, path: Path) -> None:
        with path.open("rb") as binary:
            start = binary.read(60)
        if not start.startswith(_SIGNATURES[path.suffix]):
            raise NextstopError(f"the answer is no {path.suffix} file, and begins {start!r}.")
        if self.rows is not None:
            member = self.settings.get("member")
            file = File(path, "latin-1", member, f"One of them should be {member}")
            if (n := sum(not line.isspace() for line in file.lines(ROW_LIMIT))) != self.rows:
                raise NextstopError(f"it has {n:,} rows, and its owners published {self.rows:,}.")


def _foursquare(city: str, zone: str, rows: int) -> Preset:
    return Preset(
        'Yang, Zhang, Zheng and Yu, "Modeling User Activity Preference by Leveraging User Spatial '
        'Temporal Characteristics in LBSNs", IEEE TSMC 2015.',
        "No open licence is stated. Read the readme in the archive before you use it.",
        "http://www-public.imtbs-tsp.eu/~zhang_da/pub/dataset_tsmc2014.zip",
        settings={"member": f"*_{city}.txt", "time.zone": zone},
        rows=rows,
    )


_NEW_YORK = _foursquare("NYC", "America/New_York", 227_428)
_GETNEXT_CITATION = (
    f'{_NEW_YORK.citation} For the split: Yang, Liu and Zhao, "GETNext: Trajectory Flow Map '
    'Enhanced Transformer for Next POI Recommendation", SIGIR 2022.'
)
# GETNext published its split of New York, but not the code that made it. These settings rebuild it.
_GETNEXT_SPLIT = {
    "filter.repeat_minutes": 10,
    "filter.core": 10,
    "filter.min_length": 0,
    "split.method": "sessions",
}

_SNAP_CITATION = (
    'Cho, Myers and Leskovec, "Friendship and Mobility: User Movement in Location-Based Social '
    'Networks", KDD 2011.'
)
_MOVIELENS = Preset(
    'Harper and Konstan, "The MovieLens Datasets: History and Context", ACM TiiS 2015.',
    "For research. It may not be redistributed or used commercially without GroupLens's "
    "permission; see the README in the archive.",
    "https://files.grouplens.org/datasets/movielens/ml-1m.zip",
    "md5:c4d9eecfca2ab87c1945afe126590906",
    {"member": "*ratings.dat"},
)
# The protocol of HSTU's paper: every rating is an event, and each user's last two are held out.
_LEAVE_ONE_OUT = {
    "filter.core": 0,
    "split.method": "leave-one-out",
    "experiments": [
        "popular",
        "item-knn",
        "sasrec+familiar@log_q=true@negatives=256",
        "esasrec",
        "hstu@negatives=256",
    ],
}


def _snap(name: str, settings: dict[str, Any]) -> Preset:
    return Preset(
        _SNAP_CITATION,
        "No open licence is stated. See its page at https://snap.stanford.edu/data.",
        f"https://snap.stanford.edu/data/loc-{name}_totalCheckins.txt.gz",
        settings={"bad_rows": "reject", **settings},
        worldwide=True,
    )


PRESETS = {
    "foursquare-nyc": _NEW_YORK,
    "foursquare-nyc-sessions": replace(
        _NEW_YORK, citation=_GETNEXT_CITATION, settings=_NEW_YORK.settings | _GETNEXT_SPLIT
    ),
    "nyc-sthgcn": Preset(
        _GETNEXT_CITATION,
        "No open licence is stated.",
        settings={
            "time.zone": "America/New_York",
            "filter.core": 0,
            "filter.min_length": 0,
            "columns.split": "split",
        },
    ),
    "foursquare-tky": _foursquare("TKY", "Asia/Tokyo", 573_703),
    "brightkite": _snap(
        "brightkite", {"filter.ignore_items": ["0" * 32, "ede07eeea22411dda0ef53e233ec57ca"]}
    ),
    "gowalla": _snap("gowalla", {}),
    "movielens-1m": _MOVIELENS,
    "movielens-1m-leave-one-out": replace(
        _MOVIELENS, settings=_MOVIELENS.settings | _LEAVE_ONE_OUT
    ),
    "gowalla-lightgcn": Preset(
        f'{_SNAP_CITATION} For the split: He et al., "LightGCN: Simplifying and Powering Graph '
        'Convolution Network for Recommendation", SIGIR 2020.',
        "No open licence is stated.",
        # The published split has no validation part, so a small one is taken from training.
        settings={"filter.core": 0, "split.method": "column", "split.ratios": [98, 2, 1]},
    ),
    "eidp-video": Preset(
        'Yuan et al., "Tenrec: A Large-scale Multipurpose Benchmark Dataset for Recommender '
        'Systems", NeurIPS 2022.',
        "CC BY-NC 4.0. Its owners ask that you accept their agreement before you publish results.",
        settings={
            "columns.behaviours": ["click", "like", "share", "follow"],
            "filter.core": 0,
            "split.method": "column",
        },
    ),
}


def preset_named(name: str) -> Preset:
    if name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    return PRESETS[name]
