"""Reads and writes objects in S3, or in any server that speaks its protocol."""

import hashlib
import re
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from ...models import NextstopError
from ...models.core import replacing
from ..sources import data_files, partition_folders
from .origin import CONNECT_SECONDS, Origin

_WRITE_SECONDS = 120


@dataclass(frozen=True)
class Bucket(Origin):
    """One object, a folder of them, or those that a glob matches."""

    def identity(self) -> object:
        return self.address

    def state(self) -> str:
        with _client(self.address, self.patience) as client:
            return _digest(self._objects(client))

    def copy(self, folder: Path) -> tuple[str, list[Path]]:
        """An object is downloaded only if this version of it is not there yet."""
        bucket, paths = _split(self.address)[0], []
        with _client(self.address, self.patience) as client:
            for key, version in (objects := self._objects(client)).items():
                name = PurePosixPath(key)
                path = Path(folder, _digest([key, version]), *partition_folders(name), name.name)
                if not path.exists():
                    body = client.get_object(Bucket=bucket, Key=key, IfMatch=version)["Body"]
                    with closing(body), replacing(path) as draft, draft.open("wb") as file:
                        shutil.copyfileobj(body, file)
                paths.append(path)
        return _digest(objects), paths

    def _objects(self, client: Any) -> dict[str, str]:
        """The keys in the order in which they are read, each with its version."""
        bucket, path = _split(self.address)
        start = re.split(r"[*?\[]", path)[0]
        pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=start)
        listed = {each["Key"]: each["ETag"] for page in pages for each in page.get("Contents", ())}
        files = [key for key in listed if key.rpartition("/")[2].strip(".")]
        folder = path.rstrip("/") + "/" if path else ""
        inside = (key.removeprefix(folder) for key in files if key.startswith(folder))
        keys = (
            [key for key in files if key == path]
            or [folder + name for name in data_files(inside)]
            or [key for key in files if fnmatchcase(key, path)]
        )
        if not keys:
            raise NextstopError(f"No object matches {self.address}. Check the dataset's `files`.")
        return {key: listed[key] for key in keys}


def upload(file: Path, address: str) -> None:
    """A bucket shows an object only once all of it has arrived."""
    with _client(address, _WRITE_SECONDS) as client:
        client.upload_file(str(file), *_split(address))


@contextmanager
def _client(address: str, patience: int) -> Iterator[Any]:
    """Its keys, region and server come from the environment, as for every program of AWS."""
    import boto3
    from boto3.exceptions import Boto3Error
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError

    tries = {"total_max_attempts": 2}
    config = Config(connect_timeout=CONNECT_SECONDS, read_timeout=patience, retries=tries)
    try:
        with closing(boto3.Session().client("s3", config=config)) as client:
            yield client
    except (Boto3Error, BotoCoreError, ClientError, ValueError) as error:
        raise NextstopError(f"{address} cannot be used: {error}") from None


def _split(address: str) -> tuple[str, str]:
    bucket, _, key = address.removeprefix("s3://").partition("/")
    return bucket, key


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:20]
