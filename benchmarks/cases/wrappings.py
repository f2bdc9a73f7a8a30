"""What zip and PGP cost, in time and in memory."""

import math
import os
import shutil
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import landings, loaders, rows
from benchmarks.figures import Figure, memory_within, seconds
from benchmarks.harness import Contender, Harness
from benchmarks.landings import Landing
from benchmarks.processes import Argv, Failed, Sample, run
from tests.support.wrappings import GnuPG

_PROBE_ROWS = 20_000


class Wrapping(NamedTuple):
    name: str
    wrap: Callable[[Path, Path], object]
    """Writes the first file, wrapped, to the second."""
    tool: str
    unwrap: Callable[[Path], Argv]
    """The tool's command that unwraps a file into the current folder."""
    keys: dict[str, Any]


def speed(harness: Harness) -> list[Figure]:
    """The bulk load, zipped and encrypted"""
    plain, figures = landings.bulk(harness), []
    with _wrappings() as wrappings:
        for wrapping in wrappings:
            with harness.folder() as home:
                wrapped = _wrapped(plain, home, wrapping)
                contenders = [_ours(wrapped, wrapping.name, wrapping.keys), _ours(plain, "Plain", {})]
                ours, bare, tool = harness.race([*contenders, _tool(wrapped, wrapping)]).values()
            both = bare.seconds + tool.seconds
            what = f"{wrapping.name} against the plain load plus `{wrapping.tool}`"
            figures.append(Figure(what, seconds(ours.seconds), seconds(both), ours.seconds / both, 1.15))
    return figures


def memory(harness: Harness) -> list[Figure]:
    """Peak memory on 1 GB of CSV in zip and in PGP, and on 100 MB"""
    with harness.folder() as home:
        (probe,) = landings.generate(home, "csv", 1, _PROBE_ROWS).paths()
        count = math.ceil(harness.scaled(1e8) / probe.stat().st_size * _PROBE_ROWS)
    figures = []
    with harness.folder() as home, _wrappings() as wrappings:
        sizes = {
            "1 GB": landings.generate(home, "csv", 1, count * 10),
            "100 MB": landings.kept(harness, "csv", 1, count),
        }
        for wrapping in wrappings:
            with harness.folder() as folder:
                contenders = [
                    _ours(_wrapped(plain, folder / size, wrapping), f"{wrapping.name}, {size}", wrapping.keys)
                    for size, plain in sizes.items()
                ]
                large, small = harness.race(contenders).values()
            what = f"Peak memory in {wrapping.name} against a tenth of the size"
            figures.append(memory_within(what, large, small, 1.3))
    return figures


@contextmanager
def _wrappings() -> Iterator[list[Wrapping]]:
    unzip, gpg = shutil.which("unzip"), shutil.which("gpg")
    if not (unzip and gpg):
        raise Failed("this case needs unzip and gpg")

    def encrypt(plain: Path, target: Path) -> None:
        ring.run("--encrypt", "--recipient", "us@", "--output", target, plain)

    def decrypt(path: Path) -> Argv:
        return [gpg, *ring.command("--output", path.name, "--decrypt", path)[1:]]

    with GnuPG() as ring:
        ring.make("us", "default")
        yield [
            Wrapping("zip", _zip, "unzip", lambda path: [unzip, "-q", path], {}),
            Wrapping("PGP", encrypt, "gpg", decrypt, {"pgp": {"key": ring.secret("us")}}),
        ]


def _zip(plain: Path, target: Path) -> None:
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(plain, plain.name)


def _wrapped(plain: Landing, folder: Path, wrapping: Wrapping) -> Landing:
    """A landing of the same files, each wrapped under its own name."""
    folder.mkdir(exist_ok=True)
    for path in plain.paths():
        wrapping.wrap(path, folder / path.name)
        os.utime(folder / path.name, (time.time() - 3600,) * 2)
    return plain._replace(folder=folder)


def _ours(landing: Landing, name: str, keys: dict[str, Any]) -> Contender:
    def attempt(folder: Path) -> Sample:
        pipeline = {"dir": str(landing.folder), **landing.pipeline(), "source_manifest": "disabled", **keys}
        landing.write_project(folder, pipelines={"orders": pipeline})
        sample = loaders.run_command(landing, folder)
        rows.check(landing.sums, "orders", folder / loaders.WAREHOUSE)
        return sample

    return Contender(name, attempt)


def _tool(landing: Landing, wrapping: Wrapping) -> Contender:
    def attempt(folder: Path) -> Sample:
        samples = [run(wrapping.unwrap(path), folder) for path in landing.paths()]
        return Sample(
            sum(sample.seconds for sample in samples), sum(sample.cpu_seconds for sample in samples)
        )

    return Contender(wrapping.tool, attempt)
