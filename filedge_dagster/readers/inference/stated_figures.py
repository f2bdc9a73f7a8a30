"""Adds to a proposal the counts and totals that header, trailer and control records truly state."""

import re
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.readers.contract import SourceFile
from filedge_dagster.readers.inference.claims import Figures, RecordPattern, record_pattern
from filedge_dagster.readers.inference.control_records import FileEnds
from filedge_dagster.readers.inference.proposal import Proposal
from filedge_dagster.readers.names import fold, listed
from filedge_dagster.readers.reader import Reader

_NUMBERS = ("integer", "float", "decimal")
_WHOLE = "decimal(38,0)"


def figures_of(source: SourceFile, keys: Proposal, given: ReadSettings) -> Figures:
    """Counts a file's rows and lines, and sums its numbers, padded ones too. Raises `BadInput`."""
    columns = [column for column in keys.get("columns", ()) if "from" not in column]
    trial = [{**c, "type": _WHOLE} if getattr(c, "has_only_digits", False) else c for c in columns]
    own = {key: value for key, value in keys.items() if key in ReadSettings.model_fields}
    settings = ReadSettings(**own | {"columns": trial, "limits": given.limits})
    summed = tuple(column["dest"] for column in trial if column["type"].startswith(_NUMBERS))
    stream = Reader(settings, dry_run=True).open(source._replace(totals=summed, count_lines=True))
    stream.consume(partial(deque, maxlen=0))
    sums = {_group_dest(dest): stream.report.totals.get(dest, Decimal(0)) for dest in summed}
    return Figures(stream.report.rows, stream.report.lines, sums)


def added_up(parts: Sequence[Figures]) -> Figures:
    """Returns the figures of a delivery of several files."""
    sums = {dest: sum((each.sums[dest] for each in parts), Decimal(0)) for dest in parts[0].sums}
    return Figures(sum(each.rows for each in parts), sum(each.lines or 0 for each in parts), sums)


def add_record_claims(
    files: Sequence[tuple[SourceFile, FileEnds]], keys: Proposal, given: ReadSettings
) -> None:
    """Replaces the expressions that only recognise a header or trailer with ones that make its claims."""
    figures = [figures_of(source, keys, given) for source, _ in files]
    names = [source.member or source.name for source, _ in files]
    for key, lines in (
        ("header_record", [ends.first[0] for _, ends in files]),
        ("trailer_record", [ends.last[-1] for _, ends in files]),
    ):
        if key in keys:
            found = record_pattern(lines, figures, dated=key == "header_record")
            if all(re.match(found.expression, line) for line in lines):
                _adopt(key, found, names, figures, keys)


def add_control_claims(
    texts: Sequence[str], names: Sequence[str], figures: Sequence[Figures], keys: Proposal
) -> bool:
    """Sets `control_record` from the text of each delivery's control file. False if nothing in it holds."""
    files = [[line for line in text.splitlines() if line.strip()][:100] for text in texts]
    found = [record_pattern(lines, figures) for lines in zip(*files, strict=False)]
    claiming: list[RecordPattern] = []
    for each in sorted(found, key=lambda each: len(each.false_in)):
        if each.claims and not {claim for other in claiming for claim in other.claims} & set(each.claims):
            claiming.append(each)
    expression = r"[\s\S]*?".join(f"^{each.expression}" for each in sorted(claiming, key=found.index))
    with suppress(re.error):
        if claiming and all(re.search(expression, "\n".join(lines), re.MULTILINE) for lines in files):
            claims = [claim for each in claiming for claim in each.claims]
            scales = {dest: scale for each in found for dest, scale in each.scales.items()}
            false_in = {at for each in claiming for at in each.false_in}
            _adopt(
                "control_record", RecordPattern(expression, claims, scales, false_in, 0), names, figures, keys
            )
            return True
    return False


def _adopt(
    key: str, found: RecordPattern, names: Sequence[str], figures: Sequence[Figures], keys: Proposal
) -> None:
    keys[key] = found.expression
    if found.claims and max(each.rows for each in figures) < 3:
        keys.comment(key, "Check this. In files of so few rows, a number may equal a count or sum by chance.")
    for column in keys.get("columns", ()):
        dest = _group_dest(column["dest"])
        if f"sum_{dest}" in found.claims:
            _make_summable(column, dest, found.scales.get(dest, 0))
        elif dest in found.scales:
            cause = "It has the sum of {} without its decimal mark, so that is not checked."
            keys.comment(key, cause.format(listed([column["source"]])))
    if found.false_in:
        false = listed(names[at] for at in sorted(found.false_in))
        keys.comment(key, f"This holds in the other files, and is false in {false}, which will not load.")
    if found.unexplained and found.claims and key == "trailer_record":
        keys.comment(key, "It has a number that is no count or sum of the rows, and so is not checked.")
    if found.date_format:
        name = free_name("day", keys)
        keys[key] = found.expression.replace("(?P<day>", f"(?P<{name}>")
        day = {"source": name, "from": "header", "type": "date", "date_format": found.date_format}
        keys["columns"].append(Proposal(day, dest=name))


def _make_summable(column: Proposal, dest: str, scale: int) -> None:
    column["dest"] = dest
    if scale:
        column.update(type=f"decimal(18,{scale})", implied_decimals=scale)
        column.comment("", f"Its stated total shows that the last {scale} digits are decimals.")
    elif column["type"] == "string":
        column["type"] = "integer"
        column.comment(
            "",
            "It is summed, so it is a number. If it is in cents, give it the type decimal(18,2) "
            "and implied_decimals: 2.",
        )


def _group_dest(dest: str) -> str:
    """The dest in a form that can be part of a group's name."""
    return re.sub(r"\W+", "_", dest).strip("_") or dest if not f"sum_{dest}".isidentifier() else dest


def free_name(name: str, keys: dict[str, Any], others: Sequence[str] = ()) -> str:
    """Returns a name for a new column that no proposed column, and none of `others`, has."""
    taken = {fold(c[key]) for c in keys.get("columns", ()) for key in ("source", "dest")} | {
        *map(fold, others)
    }
    while fold(name) in taken:
        name = f"file_{name}"
    return name
