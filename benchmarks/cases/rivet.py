"""`verify` beside `rivet validate`, on an export that the real Rivet wrote."""

import json
import shutil
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.figures import Figure, within
from benchmarks.harness import Contender, Harness
from benchmarks.loaders import OURS
from benchmarks.processes import COMMAND, PEERS, Failed, Sample, run
from tests.support import rivet
from tests.support.postgres import Postgres

COLUMNS = (
    *("id", "small", "qty", "weight", "ratio", "paid"),
    *("amount", "placed_at", "updated_at", "note", "attrs", "ref"),
)


def measure(harness: Harness) -> list[Figure]:
    """Verifying a Rivet export of 1,000,000 rows and 12 columns"""
    count = harness.scaled(1_000_000)
    home, _ = harness.input(f"rivet-{count}", partial(_export, count), __file__, rivet.__file__)

    def ours(folder: Path) -> Sample:
        sample = run([COMMAND, "verify", home / "full", "--json"], folder)
        if findings := json.loads(sample.output)["findings"]:
            raise Failed(f"found fault with a sound export: {findings[0]}")
        return sample

    def validate(prefix: str, exit_code: int = 0) -> Sample:
        options = ["--config", "rivet.yaml", "--depth", "full", "--prefix", str(home / prefix)]
        return run([PEERS / "rivet", "--no-notify", "validate", *options], home, exit_code=exit_code)

    # Both must refuse a wrong column checksum, or their times would not be for that work.
    if (
        "column_checksum_mismatch"
        not in run([COMMAND, "verify", "altered", "--json"], home, exit_code=1).output
    ):
        raise Failed("verify did not report a wrong column checksum")
    if not harness.ours_only:
        validate("altered", exit_code=3)
    times = harness.race([Contender(OURS, ours), Contender("Rivet", lambda _: validate("full"), peer=True)])
    return within("`verify` against `rivet validate`", times[OURS], times.get("Rivet"), 3)


def _export(count: int, home: Path) -> None:
    with Postgres() as server, rivet.RealRivet(server.new_database(), home, COLUMNS) as source:
        source.insert(1, count)
        prefix = source.export("full")
    manifest = json.loads((prefix / "manifest.json").read_text())
    written = manifest["row_count"], len(manifest["column_checksums"])
    if written != (count, len(COLUMNS)):
        raise Failed(f"Rivet exported {written[0]:,} rows with {written[1]} column checksums")
    shutil.copytree(prefix, home / "altered")
    rivet.edit(home / "altered/manifest.json", _alter)


def _alter(manifest: dict[str, Any]) -> None:
    entry = manifest["column_checksums"][-1]
    entry["checksum"] = str(int(entry["checksum"]) ^ 1)
