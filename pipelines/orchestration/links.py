"""Links from the UI to the reports. A browser follows none to a file, so `ui` serves them."""

import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import dagster as dg

from ...assets import Workspace
from ...assets.report import REPORT
from ...models import NextstopError
from ...models.core import read_manifest, write_manifest

HOST, DEFAULT_PORT = "127.0.0.1", 3000
REPORTS_VARIABLE = "NEXTSTOP_REPORTS_URL"


def url_of(port: int) -> str:
    return f"http://{HOST}:{port}/"


def reports_url(workspace: Workspace | None = None) -> str:
    """Where the `ui` that started this process serves the reports, else the workspace's last."""
    url = url_of(DEFAULT_PORT + 1)
    if workspace:
        with suppress(NextstopError):
            url = read_manifest(_address_file(workspace), "reports")["reports"]
    return os.environ.get(REPORTS_VARIABLE, url)


def report_link(workspace: Workspace, dataset: str) -> dg.UrlMetadataValue:
    return dg.MetadataValue.url(f"{reports_url(workspace)}{quote(dataset)}/")


def move_links(workspace: Workspace, instance: dg.DagsterInstance, port: int) -> None:
    """Point the links of present and future reports at `port`.

    Events cannot be edited, so a report with another link is recorded again with this one.
    """
    write_manifest(_address_file(workspace), {"reports": url_of(port)})
    for dataset in workspace.names("datasets"):
        wanted = dg.AssetRecordsFilter(dg.AssetKey(REPORT.name), asset_partitions=[dataset])
        for record in instance.fetch_materializations(wanted, limit=1).records:
            last, link = record.asset_materialization, report_link(workspace, dataset)
            if last and last.metadata.get("report") != link:
                instance.report_runless_asset_event(
                    last.with_metadata({**last.metadata, "report": link, "reused": True})
                )


def _address_file(workspace: Workspace) -> Path:
    return workspace.root / "dagster" / "ui.json"
