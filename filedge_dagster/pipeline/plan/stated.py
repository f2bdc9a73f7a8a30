"""Compares what control files, and header and trailer records, state about rows with what was read."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from filedge_dagster.audit.records import Sighting
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.claims import LINE_COUNT, RECORD_COUNT, SUM_PREFIX, Claim, StoredClaims, spell_total
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.manifests.claims import COMPANION_INVALID, contradiction, parse_count, with_remedy

if TYPE_CHECKING:
    from filedge_dagster.readers import ReadReport

Verdict = tuple[Claim, Finding | None]


def claims_of_record(source: str, groups: Mapping[str, str], settings: ReadSettings) -> list[Claim]:
    """Returns the claims in a record's groups. Raises `BadInput` if one of them is no number."""
    claims = []
    for name, text in groups.items():
        is_total = name.startswith(SUM_PREFIX)
        value = _parse_total(name, text, settings, ".") if is_total else parse_count(text)
        if value is None:
            raise BadInput(
                COMPANION_INVALID, f"{name} is no number. Mend it, or the expression that finds it"
            )
        with_comma = _parse_total(name, text, settings, ",") if is_total else None
        is_concealed = is_total and not settings.show_values
        claims.append(Claim(source, name, value, is_concealed=is_concealed, with_comma=with_comma))
    return claims


def has_open_claims(sighting: Sighting) -> bool:
    """Whether a companion claims something that has not been compared with the rows."""
    return any(claim.holds is None for claim in StoredClaims.from_json(sighting.claims).stated)


def check_stated(sighting: Sighting, pipeline: Pipeline, report: "ReadReport") -> Finding | None:
    """Returns the first false claim about a delivery's rows, and notes every verdict on the sighting."""
    if not (sighting.claims or report.claimed or report.parts):
        return None
    stored, parts = StoredClaims.from_json(sighting.claims), dict(report.parts)
    verdicts = list(_of_records(sighting.path, pipeline, report))
    for claim in (claim for claim in stored.stated if not claim.is_in_file):
        read = parts.get(claim.member) if claim.member else report
        where = f"{pipeline.dir.rstrip('/')}/{claim.source}"
        verdicts.append(_compare(claim, pipeline, read, where) if read else (claim, None))
    sighting.claims = stored._replace(stated=tuple(claim for claim, _ in verdicts)).as_json()
    return next((finding for _, finding in verdicts if finding), None)


def false_records(path: str, settings: ReadSettings, report: "ReadReport") -> list[Finding]:
    """Returns an error for each claim of a file's header or trailer record that its rows contradict."""
    return [finding for _, finding in _of_records(path, settings, report) if finding]


def _of_records(path: str, settings: ReadSettings, report: "ReadReport") -> Iterator[Verdict]:
    parts: Sequence[tuple[str | None, ReadReport]] = report.parts
    for member, read in parts or [(None, report)]:
        for place, groups in read.claimed:
            for name, text in groups.items():
                try:
                    (claim,) = claims_of_record(place, {name: text}, settings)
                except BadInput as error:
                    code = (
                        "control_total_mismatch" if name.startswith(SUM_PREFIX) else "record_count_mismatch"
                    )
                    cause = f"in {place}{f' of {member}' if member else ''}, {error.detail}"
                    claim = Claim(place, name, "", False, member, is_in_file=True, is_concealed=True)
                    yield claim, Finding.error(code, path, cause)
                else:
                    claim = claim._replace(member=member, is_in_file=True)
                    yield _compare(claim, settings, read, path, f"{name} in {place}")


def _compare(
    claim: Claim, settings: ReadSettings, report: "ReadReport", where: str, label: str | None = None
) -> Verdict:
    """Compares one claim. It stays as it is if the report does not measure it."""
    stated, dest = claim, claim.name.removeprefix(SUM_PREFIX)
    if claim.name == RECORD_COUNT:
        found = str(report.rows + report.quarantined_rows)
    elif claim.name == LINE_COUNT and report.lines is not None:
        found = str(report.lines)
    elif claim.name.startswith(SUM_PREFIX) and dest in report.totals:
        found = spell_total(report.totals[dest], concealed=claim.is_concealed)
        inferred = report.dialect.get("columns", {}).get(_source_of(dest, settings), {})
        if claim.with_comma and inferred.get("decimal_mark") == ",":
            stated = claim._replace(value=claim.with_comma)
    else:
        return claim, None
    finding = contradiction(stated, found, where, label)
    return claim._replace(holds=not finding), finding and with_remedy(finding)


def _parse_total(name: str, text: str, settings: ReadSettings, mark: str) -> str | None:
    from filedge_dagster.readers import parse_total

    dest = name.removeprefix(SUM_PREFIX)
    dialect: dict[str, Any] = {"columns": {_source_of(dest, settings): {"decimal_mark": mark}}}
    try:
        return spell_total(parse_total(settings, dest, text, dialect), concealed=not settings.show_values)
    except ValueError:
        return None


def _source_of(dest: str, settings: ReadSettings) -> str:
    return next(column.source for column in settings.columns if column.dest == dest)
