"""Two assets of your own: one reads a table that we load, and one takes verified files itself."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import dagster as dg
import duckdb

from filedge_dagster import LandedFile, load_definitions

HERE = Path(__file__).parent


@dg.asset(deps=[dg.AssetKey(["sales", "sales"])], automation_condition=dg.AutomationCondition.eager())
def revenue_by_shop() -> None:
    with duckdb.connect(HERE / "var/warehouse.duckdb") as warehouse:
        warehouse.execute(
            "create or replace table revenue as select shop, sum(amount) from sales group by shop"
        )


@dg.asset(ins={"files": dg.AssetIn(["scans", "landed"])})
def archive(files: Sequence[LandedFile]) -> dg.MaterializeResult[None]:
    folder = HERE / "var/archive"
    folder.mkdir(exist_ok=True)
    for file in files:
        # Named by hash, so that doing it again after a crash does no harm.
        with file.open() as source, (folder / file.content_hash).open("wb") as target:
            shutil.copyfileobj(source, target)
        file.acknowledge()
    return dg.MaterializeResult(metadata={"archived": len(files)})


defs = dg.Definitions.merge(
    load_definitions(HERE / "filedge.yaml"), dg.Definitions(assets=[revenue_by_shop, archive])
)
