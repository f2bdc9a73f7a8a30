"""Finds rows of data among those that `skip_footer` drops, as in a file that came without its footer."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers.contract import ReadReport
from filedge_dagster.readers.formats.other_lines import is_row
from filedge_dagster.readers.plan import ReadPlan
from filedge_dagster.readers.rows.conversion import RowConverter
from filedge_dagster.readers.rows.sums import RunningSums, is_sum, last_row, ordered_columns
from filedge_dagster.readers.rows.totals import LABEL
from filedge_dagster.readers.scan import CellBlock, FileScan
from filedge_dagster.readers.types.rules import RULE_VIOLATED

_FOOTER_LABEL = re.compile(
    rf"{LABEL.pattern}|tota[lu]|gesamt|summe\b|^9{{3,}}$|\b(?:average|avg|mean|median|balance|saldo|checksum)\b"
    r"|^\W*(?:all|overall|net|minimum|maximum|control|hash|page|generated|printed|exported|source|notes?)\b"
)


def may_be_data(scan: FileScan) -> bool:
    """Whether the first dropped row needs a closer look, judging only by the types and its first cell."""
    if not scan.footer or all(types == {"string"} for types in scan.matcher.types.values()):
        return False
    if not isinstance(line := scan.footer[0], bytes) or line.lstrip().startswith(b"{"):
        return True
    first = re.split("[,;|\t]", line[:200].decode(errors="ignore"))[0].strip(' "\r\n')
    return bool(first) and not _FOOTER_LABEL.search(first)


def dropped_data(plan: ReadPlan, seen: RunningSums) -> Iterator[CellBlock]:
    """Yields the first dropped rows for as long as they clearly are data. Refuses them unless accepted."""
    scan = seen.scan
    for line, row in enumerate(scan.footer if may_be_data(scan) else (), scan.line):
        if isinstance(row, bytes) and not is_row(row, scan):
            continue
        # A footer need not parse, and must leave no trace in the report.
        report = ReadReport(dialect=dict(scan.report.dialect))
        scratch, cells = replace(scan, report=report, undeclared={}, line=line, footer=[]), None
        with suppress(BadInput):
            cells = scan.read_footer(row, scratch)
        if not (cells and cells.rows and _looks_like_data(cells, seen) and _fits_types(cells, plan, seen)):
            return
        if not scan.accepted:
            cause = "skip_footer would drop this row, but it is data. Have the file sent with its footer"
            hint = "or use requeue --accept to load the row. If no file has a footer, unset skip_footer"
            raise scan.refuse("missing_footer", f"{cause}, {hint}", cells.lines()[0])
        scan.report.blank = False
        yield cells


def _looks_like_data(cells: CellBlock, seen: RunningSums) -> bool:
    """Whether a row fills what the others fill, and has no footer's label and no sum or count."""
    row, columns = last_row(cells, seen.scan), ordered_columns(cells, seen.scan)
    for name in columns.keys() - {cell.column for cell in row}:
        if all(value is not None and str(value).strip() for value in seen.nearest(name)):
            return False
    if not row or any(_FOOTER_LABEL.search(c.text) and c.text not in seen.nearest(c.column) for c in row):
        return False
    has_key, sums = seen.is_next_key(row[0]), seen.sums()
    if any(is_sum(cell, sums, rounded=True) for cell in row[has_key:]):
        return False
    # A trailer has a record type of its own, or a count that may include itself and the header.
    firsts = seen.nearest(row[0].column)
    has_own_type = len(firsts) > 1 and len(set(firsts)) == 1 and row[0].text != str(firsts[0])
    has_count = any(0 <= number - seen.rows <= 2 for c in row if c.text.isdecimal() for number in c.readings)
    return not has_own_type and (has_key or not has_count)


def _fits_types(cells: CellBlock, plan: ReadPlan, seen: RunningSums) -> bool:
    """Whether every value fits its type, and one of them is not text."""
    converter = RowConverter(plan, seen.scan)
    converter.survey(iter([*(block for block, _ in seen.recent), cells]))
    typed = converter.convert(cells)
    pairs = zip(plan.matcher.columns, typed.arrays, strict=True)
    # A row that only breaks a rule is still data.
    codes = {problem.code for found in typed.problems.values() for _, problem in found} - {RULE_VIOLATED}
    return (
        not codes
        and not cells.ragged
        and any(column.type != "string" and not values.null_count for column, values in pairs)
    )
