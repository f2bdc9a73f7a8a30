"""`python -m benchmarks`"""

import tempfile
import time
import traceback
from collections.abc import Mapping
from pathlib import Path

import click
import pytest

from benchmarks import machine, page
from benchmarks.cases import CASES
from benchmarks.figures import Figure
from benchmarks.harness import ONCE_OVER_SECONDS, Harness
from benchmarks.processes import ROOT, Failed

_CASE_LIST = "\b\nCases:\n" + "\n".join(f"  {name:15}{case.__doc__}" for name, case in CASES.items())


@click.command(epilog=_CASE_LIST)
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)), metavar="[CASE]...")
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiply every size.")
@click.option(
    "--repeats",
    type=click.IntRange(1),
    default=3,
    show_default=True,
    help=f"Runs of each tool. One that takes over {ONCE_OVER_SECONDS} s runs once.",
)
@click.option(
    "--keep", type=click.Path(file_okay=False, path_type=Path), help="Keep inputs here, and use them again."
)
@click.option("--ours", is_flag=True, help="Run only our side.")
@click.option("--write-docs", is_flag=True, help="Put the figures and the chart in docs/performance.md.")
def main(
    cases: tuple[str, ...], scale: float, repeats: int, keep: Path | None, ours: bool, write_docs: bool
) -> None:
    """Measure filedge-dagster beside its peers, in all cases or those named.

    Exits 1 if a tool failed or gave wrong rows. A missed target does not change the exit code.
    """
    if write_docs and (ours or scale != 1):
        raise click.UsageError("--write-docs needs the peers and the full size")
    if write_docs and len(set(cases).intersection(page.CHARTED)) == 1:
        raise click.UsageError(f"--write-docs needs {' and '.join(page.CHARTED)} together, for the chart")
    print(f"{machine.hardware()}\n{machine.versions()}")
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="filedge-bench-") as name:
        scratch = Path(name).resolve()
        harness = Harness(keep.resolve() if keep else scratch / "inputs", scratch, scale, repeats, ours)
        results = {case: _measure(case, harness) for case in dict.fromkeys(cases or CASES)}
    _summarise(results)
    print(f"\nTook {time.monotonic() - started:.0f} s.")
    if scale != 1:
        print(f"Sizes were scaled by {scale:g}. The targets are for the full size.")
    if write_docs:
        page.write(ROOT / "docs/performance.md", {case: found or [] for case, found in results.items()})
    if failed := [case for case, found in results.items() if found is None]:
        raise click.ClickException(f"failed: {', '.join(failed)}")


def _measure(name: str, harness: Harness) -> list[Figure] | None:
    """A case's figures, or None if it failed."""
    scaled = f", scaled by {harness.scale:g}" if harness.scale != 1 else ""
    print(f"\n{name}: {CASES[name].__doc__}{scaled}", flush=True)
    try:
        return CASES[name](harness)
    # The tests' helpers report a missing server or peer in pytest's way.
    except (Failed, pytest.skip.Exception, pytest.fail.Exception) as error:
        print(f"  FAILED {error}", flush=True)
    except Exception:  # noqa: BLE001  One broken case must not lose the other cases' minutes of work.
        print(f"  FAILED\n{traceback.format_exc()}", flush=True)
    return None


def _summarise(results: Mapping[str, list[Figure] | None]) -> None:
    table = [
        [case, *(cell.replace("`", "") for cell in figure.cells()), *figure.verdict()]
        for case, found in results.items()
        for figure in found or ()
    ]
    if table:
        table.insert(0, [*page.HEADINGS, "Target", "Verdict"])
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        print()
        for row in table:
            print("  ".join(map(str.ljust, row, widths)).rstrip())
