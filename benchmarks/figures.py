"""A measured value beside its target."""

from dataclasses import dataclass

from benchmarks.harness import Timing


@dataclass(frozen=True)
class Figure:
    what: str
    ours: str
    other: str
    value: float
    target: float
    unit: str = "×"
    at_least: bool = False
    timings: tuple[Timing, ...] = ()
    """Ours, then the other, where the value is their ratio."""

    def cells(self) -> list[str]:
        value = f"{self.value:,}" if isinstance(self.value, int) else f"{self.value:.2f}"
        peaks = " / ".join(f"{timing.peak_bytes / 1e6:,.0f}" for timing in self.timings if timing.peak_bytes)
        return [self.what, self.ours, self.other, value + self.unit, peaks]

    def verdict(self) -> list[str]:
        """The target, and whether the value meets it."""
        is_met = self.value >= self.target if self.at_least else self.value <= self.target
        return [f"{'≥' if self.at_least else '≤'} {self.target:g}{self.unit}", "met" if is_met else "missed"]


def seconds(value: float) -> str:
    return f"{value:.{1 if value >= 10 else 2 if value >= 0.1 else 3}f} s"


def megabytes(value: float) -> str:
    return f"{value / 1e6:,.0f} MB"


def memory_within(what: str, ours: Timing, other: Timing, target: float) -> Figure:
    """Our peak memory over the other's."""
    peaks = ours.peak_bytes, other.peak_bytes
    return Figure(what, *map(megabytes, peaks), peaks[0] / peaks[1], target)


def faster(what: str, ours: Timing, other: Timing | None, target: float) -> list[Figure]:
    """Their time over ours; no figure if they did not run."""
    if not other:
        return []
    times = seconds(ours.seconds), seconds(other.seconds)
    return [Figure(what, *times, other.seconds / ours.seconds, target, at_least=True, timings=(ours, other))]


def within(what: str, ours: Timing, other: Timing | None, target: float) -> list[Figure]:
    """Our time over theirs; no figure if they did not run."""
    if not other:
        return []
    times = seconds(ours.seconds), seconds(other.seconds)
    return [Figure(what, *times, ours.seconds / other.seconds, target, timings=(ours, other))]
