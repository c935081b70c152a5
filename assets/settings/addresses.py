"""The addresses of databases and buckets, which may stand where the path of a file does."""

import re

from ...models import SettingError

_SCHEME = r"(?i)[a-z][\w+.-]+://"


def is_address(name: str) -> bool:
    return bool(re.match(_SCHEME, name))


def is_postgres(name: str) -> bool:
    return name.startswith(("postgresql://", "postgres://"))


def is_bucket(name: str) -> bool:
    return name.startswith("s3://")


def is_remote(name: str) -> bool:
    return is_postgres(name) or is_bucket(name)


def without_secret(name: str) -> str:
    """Return `name`, unless it is an address with a password or a key, which it does not quote."""
    if is_postgres(name) and re.search(r"://[^@]*:.*@|password=", name):
        raise SettingError(
            "the address has a password in it, and nextstop stores and prints addresses. Take the "
            "password out, and set the variable PGPASSWORD, or write it into ~/.pgpass."
        )
    if is_bucket(name) and re.match(r"s3://([^/]*@|[^/]*:)", name):
        raise SettingError(
            "the address should be s3://BUCKET/PATH. Keys belong in the variables "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a server in AWS_ENDPOINT_URL."
        )
    return name
