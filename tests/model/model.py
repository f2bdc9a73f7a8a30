"""What a table should hold, worked out from the files' text. It imports nothing from the product.

A run may deal with its files in any order, and a killed run with only some of them. So the model gives every
state that could have come about, and the table must show one of them.
"""

from typing import NamedTuple

HEADER = "id,lsn,op,name\n"


class File(NamedTuple):
    text: str
    lies: bool = False
    """Whether its sidecar makes a false claim."""
    arrival: int | None = None
    """The number of the run that first saw it."""


class World(NamedTuple):
    """All that is not in the table or its markers."""

    folder: dict
    mode: str
    policy: str | None
    ranges: dict
    """The first and last offset that the sidecar of a text claims."""
    accepted: frozenset


class Record(NamedTuple):
    status: str
    """live, retracted, grown, replaced or outdated."""
    path: str
    rows: int = 0
    skipped: int = 0
    grew_into: str | None = None
    lost: bool = False
    time: tuple = ()


def lines(text):
    return [tuple(line.split(",")) for line in text.splitlines()[1:]]


def is_bad(text):
    return any(not row[0].isdigit() for row in lines(text))


def is_start(short, long):
    return short != long and long.startswith(short)


def is_cut(short, long):
    return is_start(short, long) and not short.endswith("\n")


def day_of(path):
    return int(path[-6:-4]) if "2026" in path else None


class State:
    def __init__(self, records=(), names=()):
        self.records = dict(records)
        """By text."""
        self.names = dict(names)
        """The text that was last accepted at each path."""

    def copy(self):
        return State(self.records, self.names)

    def key(self):
        return frozenset(self.records.items()), frozenset(self.names.items())

    def __eq__(self, other):
        return self.key() == other.key()

    def __hash__(self):
        return hash(self.key())

    def __repr__(self):
        return f"State({self.records}, {self.names})"

    def live(self):
        return [text for text, record in self.records.items() if record.status == "live"]

    def table(self, mode):
        loaded = [text for text in self.live() if not self.records[text].lost]
        rows = [row for text in loaded for row in lines(text)[self.records[text].skipped :]]
        if mode == "cdc":
            latest = {row[0]: row for row in sorted(rows, key=lambda row: int(row[1]))}
            rows = [row for row in latest.values() if row[2] != "d"]
        return sorted((int(id_), name) for id_, _, _, name in rows)

    def status(self, text):
        return self.records[text].status if text in self.records else None

    def weight(self, text):
        return self.records[text].rows + self.records[text].skipped if text in self.records else 0

    def longest(self, text):
        while self.status(text) == "grown" and self.records[text].grew_into in self.records:
            text = self.records[text].grew_into
        return text

    def change(self, text, **fields):
        self.records[text] = self.records[text]._replace(**fields)

    def versions(self, path, text):
        """What came under this name before, and is a start of this text, shortest first."""
        named = self.names.get(path)
        own = [other for other in self.live() if self.records[other].path == path]
        found = {other for other in (named, self.longest(named), *own) if self.weight(other)}
        return sorted((other for other in found if is_start(other, text)), key=len)

    def refused(self, world, path):
        """A refused file changes nothing, unless it shows that the rows under its name were cut short."""
        text, state = world.folder[path].text, self.copy()
        for base in self.versions(path, text)[-1:]:
            if world.mode != "cdc" and self.status(base) == "live" and is_cut(base, text):
                state.change(base, status="grown", grew_into=text, lost=False)
        return state

    def lose_table(self):
        state = self.copy()
        for text in self.live():
            state.change(text, lost=self.records[text].rows > 0)
        return state

    def retract(self, world, text):
        """None if that is not allowed."""
        record, state = self.records.get(text, Record("retracted", "")), self.copy()
        if record.status != "retracted" and not record.lost:
            is_snapshot = world.mode == "truncate" and record.status == "live" and self.table(world.mode)
            has_grown = record.status == "grown" and self.status(self.longest(text)) == "live"
            if world.mode == "cdc" or is_snapshot or has_grown:
                return None
        state.records[text] = record._replace(status="retracted", grew_into=None, lost=False)
        return state


def add(state, world, path, reload=False):
    """The state once the file at `path` has been dealt with under `append` or `cdc`."""
    text, new = world.folder[path].text, state.copy()
    status, named = state.status(text), state.names.get(path)
    stays_out, lost = status == "retracted" and not reload, status == "live" and state.records[text].lost
    if stays_out and not state.weight(text):
        return state
    if world.folder[path].lies and text not in world.accepted and not stays_out:
        return state.refused(world, path)
    if (named == text and not reload) or (reload and status == "live"):
        new.change(text, lost=False, **{"path": path} if lost else {})
        return new
    holder, versions = state.longest(named), state.versions(path, text)
    base = versions[-1] if versions else None
    kept = any(state.names.get(other) == named == file.text for other, file in world.folder.items())
    replaces = world.policy == "replace" and state.status(named) == "live" and named not in (*versions, text)
    replaces = replaces and not kept and state.weight(named) > 0
    follows = follows_on(state, world, text, holder)
    is_halfway = (
        state.status(holder) in ("live", "retracted") and state.weight(holder) and is_start(text, holder)
    )
    if is_halfway and not replaces and not follows:
        new.records.setdefault(text, Record("grown", path, grew_into=holder))
        new.change(text, lost=False, **{"path": path} if lost else {})
        if world.policy == "replace" and state.status(holder) == "live":
            new.names[path] = text
        return new
    if state.status(holder) == "live" and state.weight(holder) and holder != text and not reload:
        is_fork = base is not None and base == named != holder
        is_reuse = world.policy == "fail" or (world.policy is None and world.mode == "append" and not follows)
        if text not in world.accepted and (is_fork or (base is None and is_reuse)):
            return state if stays_out else state.refused(world, path)
    leaving = []
    if base and state.status(base) == "live" and not stays_out:
        leaving = (
            [base] if state.records[base].skipped else [v for v in versions if state.status(v) == "live"]
        )
    for version in leaving:
        new.change(version, status="grown", grew_into=text, lost=False)
    if replaces:
        new.change(named, status="replaced", lost=False)
        new.names = {other: held for other, held in new.names.items() if held != named}
        leaving.append(named)
    longest = state.longest(text)
    comes_back = longest in leaving or state.status(longest) == "replaced" or (base and status == "outdated")
    if status is None or lost or reload or comes_back:
        skipped = state.records[text].skipped if status else 0
        if status != "live" and base:
            skipped = state.weight(base) if state.status(base) == "retracted" else state.records[base].skipped
        doubtful = status != "live" and text not in world.accepted
        if doubtful and world.mode == "append" and overlaps_range(new, world, text):
            return state
        if is_bad(text) or (doubtful and world.mode == "append" and repeats_rows(new, text, base)):
            return state.refused(world, path)
        time = state.records[text].time if lost else time_of(world, path)
        new.records[text] = Record("live", path, len(lines(text)) - skipped, skipped, time=time)
    elif not state.weight(text) and not leaving:
        return new
    new.names[path] = text
    return new


def repeats_rows(state, text, base):
    for other in state.live():
        record = state.records[other]
        if is_start(other, text) and len(other) > len(base or "") and record.rows > is_cut(other, text):
            return True
        is_left_out = 0 < state.weight(text) <= record.skipped
        if (
            record.rows
            and is_start(text, other)
            and len(lines(text)) > is_cut(text, other)
            and not is_left_out
        ):
            return True
    return False


def loaded_ranges(state, world):
    return [world.ranges[text] for text in state.live() if text in world.ranges]


def overlaps_range(state, world, text):
    first, last = world.ranges.get(text, (0, -1))
    return any(max(first, low) <= min(last, high) for low, high in loaded_ranges(state, world))


def follows_on(state, world, text, earlier):
    if text not in world.ranges or earlier not in world.ranges or overlaps_range(state, world, text):
        return False
    first = world.ranges[text][0]
    return first > world.ranges[earlier][1] or any(
        high + 1 == first for _, high in loaded_ranges(state, world)
    )


def time_of(world, path):
    return day_of(path) or 0, world.folder[path].arrival, path


def snapshot(state, world):
    """The states that a run passes through under `truncate`. The last is where it ends."""
    steps, failed = [state], set()
    while (new := snapshot_step(steps[-1], world, failed)) is not None:
        steps.append(new)
    return steps


def snapshot_step(state, world, failed):
    waiting, refused = [], []
    for path, file in world.folder.items():
        named, status = state.names.get(path), state.status(file.text)
        if status == "retracted":
            continue
        if path in failed or (file.lies and file.text not in world.accepted):
            if (new := state.refused(world, path)) != state:
                return new
            refused.append(path)
        elif named == file.text:
            continue
        elif state.status(named) == "live" and is_cut(file.text, named):
            if status is None:
                return State(state.records | {file.text: Record("grown", path, grew_into=named)}, state.names)
        else:
            waiting.append(path)
    new = state.copy()
    winner = max(waiting, key=lambda path: time_of(world, path), default=None)
    if winner and all(state.records[text].time < time_of(world, winner) for text in state.live()):
        text = world.folder[winner].text
        if is_bad(text) or not (lines(text) or state.live() == [text] or text in world.accepted):
            failed.add(winner)
            return new
        new = replace_table(state, world, winner, time_of(world, winner))
        waiting += [
            path
            for path in refused
            if time_of(world, path) < time_of(world, winner) and not new.status(world.folder[path].text)
        ]
    for path in waiting:
        new.records.setdefault(world.folder[path].text, Record("outdated", path))
        new.names[path] = world.folder[path].text
    for path, file in world.folder.items():
        if not waiting and path not in refused and new.names.get(path) == file.text:
            new.change(file.text, lost=False)
    return new if new != state else None


def replace_table(state, world, path, time):
    text, new = world.folder[path].text, state.copy()
    for other in state.live():
        new.change(other, status="outdated", lost=False)
    is_kept = state.live() == [text] and not state.records[text].lost
    kept = state.records[text]._replace(time=time) if is_kept else None
    new.records[text], new.names[path] = kept or Record("live", path, len(lines(text)), time=time), text
    return new


def outcomes(state, world, killed):
    """Every state in which a run may end."""
    if world.mode == "truncate":
        steps = snapshot(state, world)
        return set(steps if killed else steps[-1:])
    seen, ends, open_ = {state}, set(), [state]
    while open_:
        current = open_.pop()
        following = {add(current, world, path) for path in world.folder} - {current}
        open_ += following - seen
        seen |= following
        if not following:
            ends.add(current)
    return seen if killed else ends
