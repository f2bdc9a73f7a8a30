"""The state records of a calendar: what each period holds, and how far the periods have been checked."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

from filedge_dagster.audit.findings import STANDING
from filedge_dagster.audit.records import Outcome, Sighting, Topic
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.sightings import COLUMNS, as_sighting
from filedge_dagster.audit.state import R, StateRecord, StateStore
from filedge_dagster.audit.tables import findings, sightings, state


class PeriodFile(NamedTuple):
    """What one delivery, or one member of an archive, adds to its period."""

    path: str
    value: str
    """The file's value in the calendar's column."""
    is_present: bool = True
    """False once its rows have left the table for good."""
    is_withdrawn: bool = False
    """Whether its rows left because it was retracted, and not because a later file took its place."""
    rows: int | None = None
    """The number of its rows in the table. Without a table, the number that its sidecar claims."""
    loaded_at: str = ""
    order: int = 0
    """Higher for a file that was loaded later."""


@dataclass(frozen=True)
class PeriodContents(StateRecord):
    """The files that have come for one period. Its scope is the period's key."""

    kind = "period_contents"

    stored: dict[str, list[Any]] = field(default_factory=dict)
    """The fields of each `PeriodFile`, by delivery id."""

    @property
    def files(self) -> dict[str, PeriodFile]:
        return {id_: PeriodFile(*fields) for id_, fields in self.stored.items()}

    @property
    def present(self) -> dict[str, PeriodFile]:
        return {id_: file for id_, file in sorted(self.files.items()) if file.is_present}

    @property
    def has_arrived(self) -> bool:
        """Whether it has a file, or had one until a later snapshot took its place."""
        last = max(self.files.values(), key=lambda file: file.order, default=None)
        return bool(self.present or (last and not last.is_withdrawn))


@dataclass(frozen=True)
class UnshownPeriod(StateRecord):
    """Says that a period has changed since Dagster last materialized it. Its scope is the period's key."""

    kind = "unshown_period"

    starts_at: float = 0
    version: str = ""
    """A digest of the files that the period has now."""


@dataclass(frozen=True)
class CalendarProgress(StateRecord):
    """How far the periods have been checked for lateness."""

    kind = "calendar_progress"

    config: str = ""
    """A digest of the settings under which the files were sorted into periods."""
    next_key: str | None = ""
    """The first period that was not due yet: empty before the first check, and None after the last period."""
    next_due_at: float = 0


class PeriodStore(StateStore):
    """An entry's state records, with the further questions that a calendar asks of the audit."""

    def among(self, record_type: type[R], keys: Collection[str]) -> dict[str, R]:
        """Returns the stored records of these periods."""
        query = sa.select(state.c.scope, state.c.value).where(*self._of(record_type))
        return {key: record_type(**value) for key, value in self._among(query, state.c.scope, keys)}

    def lateness(self) -> str:
        """Returns a text that changes with the standing warnings, and is empty if there are none."""
        query = sa.select(sa.func.count(), sa.func.sum(findings.c.id))
        query = query.where(findings.c.pipeline == self.entry, STANDING, findings.c.topic == Topic.CALENDAR)
        count, total = self.connection.execute(query).one()
        return f"{count} {total}" if count else ""

    def ever_verified(self) -> list[Sighting]:
        """Returns the sightings that passed without a table, whether or not their files are still there."""
        verified = sightings.c.pipeline == self.entry, sightings.c.outcome == Outcome.VERIFIED
        query = sa.select(*COLUMNS).where(*verified).order_by(sightings.c.id)
        return list(map(as_sighting, self.connection.execute(query)))


def period_store(session: AuditSession) -> PeriodStore:
    return PeriodStore(session.connection, session.state.entry)
