"""What every case shares: sizes, inputs, scratch folders, and running contenders by turns."""

import hashlib
import json
import os
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.processes import Failed, Sample

ONCE_OVER_SECONDS = 20


class Contender(NamedTuple):
    """`attempt` does the work once in an empty folder, and checks the result."""

    name: str
    attempt: Callable[[Path], Sample]
    peer: bool = False


@dataclass
class Timing:
    """The runs of one contender. Its figures are medians."""

    name: str
    samples: list[Sample] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return statistics.median(sample.seconds for sample in self.samples)

    @property
    def peak_bytes(self) -> float:
        return statistics.median(sample.peak_bytes for sample in self.samples)

    def __str__(self) -> str:
        each = " ".join(f"{sample.seconds:.2f}" for sample in self.samples)
        cpu = statistics.median(sample.cpu_seconds for sample in self.samples)
        peak = f"{self.peak_bytes / 1e6:6.0f} MB" if self.peak_bytes else ""
        return f"{self.name:34} {self.seconds:7.2f} s {cpu:7.2f} s CPU {peak:9}  runs: {each}"


@dataclass(frozen=True)
class Harness:
    inputs: Path
    scratch: Path
    scale: float = 1.0
    repeats: int = 3
    ours_only: bool = False

    def scaled(self, count: float, least: int = 1) -> int:
        return max(least, round(count * self.scale))

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """An empty folder, which is removed on leaving."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as name:
            yield Path(name)

    def input(self, name: str, build: Callable[[Path], Any], *recipes: str) -> tuple[Path, Any]:
        """A folder that `build` has filled, and the JSON that it returned.

        A kept folder is used again if it was finished, and the source files in `recipes` are unchanged.
        """
        folder = self.inputs / name
        ready = folder / "ready.json"
        recipe = hashlib.sha256(b"".join(Path(path).read_bytes() for path in recipes)).hexdigest()
        if not ready.exists() or json.loads(ready.read_text())["recipe"] != recipe:
            print(f"  making {name}", flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            ready.write_text(json.dumps({"recipe": recipe, "facts": build(folder)}))
        return folder, json.loads(ready.read_text())["facts"]

    def race(self, contenders: Sequence[Contender], repeats: int | None = None) -> dict[str, Timing]:
        """Run the contenders by turns, so that a slow spell of the machine falls on all of them."""
        entered = [contender for contender in contenders if not (contender.peer and self.ours_only)]
        timings = {contender.name: Timing(contender.name) for contender in entered}
        for turn in range(repeats or self.repeats):
            for name, attempt, _ in reversed(entered) if turn % 2 else entered:
                samples = timings[name].samples
                if samples and samples[0].seconds > ONCE_OVER_SECONDS:
                    continue
                os.sync()  # Nobody pays for what was written before their turn.
                with self.folder() as folder:
                    try:
                        samples.append(attempt(folder))
                    except Failed as error:
                        raise Failed(f"{name}: {error}") from None
        for timing in timings.values():
            print(f"  {timing}", flush=True)
        return timings
