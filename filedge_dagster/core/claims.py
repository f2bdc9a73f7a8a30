"""What companion files, and header and trailer records, claim about a delivery, as the audit keeps it."""

import hashlib
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple, Self

RECORD_COUNT = "record_count"
LINE_COUNT = "line_count"
SUM_PREFIX = "sum_"
_SHOWN_CLAIMS = 6


def is_about_rows(name: str) -> bool:
    """Whether a claim, or a group of an expression, is one that only reading the rows can check."""
    return name in (RECORD_COUNT, LINE_COUNT) or name.startswith(SUM_PREFIX)


class Claim(NamedTuple):
    """One statement about a delivery."""

    source: str
    """The companion's path below the landing folder, or a phrase such as "the trailer on line 4"."""
    name: str
    """`record_count`, `line_count`, `sum_<dest>`, or a hash algorithm as `hashlib` spells it."""
    value: str
    holds: bool | None = None
    """None until it has been compared."""
    member: str | None = None
    """The part of an archive or a folder that it is about. None for the whole delivery."""
    is_in_file: bool = False
    """Whether a header or trailer record makes it, and not a companion."""
    is_concealed: bool = False
    """Whether `value` is a digest that stands for a total, which may give away a cell."""
    with_comma: str | None = None
    """A total's `value` if its file turns out to have a decimal comma."""

    def __str__(self) -> str:
        figure = f" {self.value}" if is_about_rows(self.name) and not self.is_concealed else ""
        verdict = {True: "holds", False: "is false", None: "is not compared yet"}[self.holds]
        return f"{self.name}{figure}{f' of {self.member}' if self.member else ''} in {self.source} {verdict}"

    def as_json(self) -> dict[str, Any]:
        shown = {"source": self.source, "claim": self.name, "member": self.member}
        return shown | {"value": None if self.is_concealed else self.value, "holds": self.holds}


def spell_total(total: Decimal, *, concealed: bool) -> str:
    """Returns a text that is equal for equal totals: the number itself, or a digest of it."""
    text = f"{total:f}" if total else "0"
    text = text.rstrip("0").removesuffix(".") if "." in text else text
    return hashlib.sha256(text.encode()).hexdigest()[:32] if concealed else text


class StoredClaims(NamedTuple):
    """The typed form of `Sighting.claims`."""

    stated: tuple[Claim, ...] = ()
    ready_signature: str = ""
    """The signature of the ready file that announced the delivery."""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | None) -> Self:
        return cls(tuple(map(Claim._make, stored["stated"])), stored["ready_signature"]) if stored else cls()

    def as_json(self) -> dict[str, Any] | None:
        return self._asdict() if self.stated or self.ready_signature else None


def claims_as_json(stored: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    """Returns a sighting's claims as JSON output shows them."""
    return [claim.as_json() for claim in StoredClaims.from_json(stored).stated]


def describe_claims(stored: Mapping[str, Any] | None) -> list[str]:
    """Returns a phrase for each of a sighting's first claims, the false ones first."""

    claims = sorted(StoredClaims.from_json(stored).stated, key=lambda claim: claim.holds is not False)
    more = [f"and {len(claims) - _SHOWN_CLAIMS:,} more"] if len(claims) > _SHOWN_CLAIMS else []
    return [*map(str, claims[:_SHOWN_CLAIMS]), *more]
