"""An asset that fetches pages from an API and loads them.

It keeps no cursor, so it can be killed anywhere.
"""

import json
import os
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import dagster as dg

from filedge_dagster import PipelineResource, write_sidecar

HERE = Path(__file__).parent
OUTGOING, LANDING = HERE / "var/outgoing", HERE / "var/landing"
SOURCE = "payments.charges"


def fetch_page(after: int | None) -> list[dict[str, Any]]:
    api = os.environ.get("CHARGES_API", "http://127.0.0.1:8765")
    with urlopen(f"{api}/charges?after={after or 0}", timeout=30) as response:
        page: list[dict[str, Any]] = json.load(response)
    return page


def land(page: list[dict[str, Any]], after: int | None) -> None:
    """Lands a page with its sidecar. It is named by its start, so a retry overwrites what a kill left."""
    path = OUTGOING / f"after-{after or 0:09}.ndjson"
    path.write_text("".join(json.dumps(record) + "\n" for record in page))
    sidecar = write_sidecar(
        path,
        source_type="api",
        source_name=SOURCE,
        record_count=len(page),
        source_range={"cursor_start": after, "cursor_end": page[-1]["id"]},
    )
    for file in (Path(sidecar), path):  # The data comes last, so it is never there without its sidecar.
        file.replace(LANDING / file.name)


def load(pipeline: PipelineResource) -> int | None:
    """Loads what has landed, and returns the cursor up to which the table is complete."""
    result = pipeline.run()
    if result["error"] or result["failed"]:
        raise dg.Failure(result["error"] or "A page was refused. See `filedge-dagster status`.")
    last = pipeline.last_range(SOURCE)
    return int(last["cursor_end"]) if last else None


@dg.asset(pool="charges_api")
def charges(pipeline: PipelineResource) -> dg.MaterializeResult[None]:
    for folder in (OUTGOING, LANDING):
        folder.mkdir(parents=True, exist_ok=True)
    cursor = load(pipeline)  # A killed run may have landed a page without loading it.
    while page := fetch_page(cursor):
        land(page, cursor)
        start, cursor = cursor, load(pipeline)
        if cursor == start:
            raise dg.Failure(f"The page after {start} is held or retracted. See `filedge-dagster status`.")
    return dg.MaterializeResult(metadata={"cursor": cursor})


defs = dg.Definitions(
    assets=[charges], resources={"pipeline": PipelineResource(project=HERE / "filedge.yaml", name="charges")}
)
