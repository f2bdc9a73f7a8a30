"""Plays the producers: drops good, duplicate and bad files into the example's landing folders."""

import json
from pathlib import Path

from filedge_dagster import write_sidecar

LANDING = Path(__file__).parent / "var/landing"
PAGE = 20
# As a European spreadsheet saves it: a title, semicolons, decimal commas, days first and Windows-1252.
PRICES = """Price list for June

ISBN;Title;Price;Valid from
9780000000017;The Salt Road;18,90;01.06.2026
9780000000024;Café Almanac;24,00;01.06.2026
9780000000031;A Field Guide to Fog;9,50;15.06.2026
"""


def charges(name: str, page: int, lines: int = PAGE) -> None:
    """One page of a payments API. Its sidecar always claims a full page."""
    first = page * PAGE + 1
    records = (
        {
            "id": f"ch_{n:03}",
            "order_id": n,
            "amount": f"{9 + n * 7 % 31}.50",
            "created": f"2026-06-0{page + 1}T09:{n % 60:02}:00Z",
        }
        for n in range(first, first + lines)
    )
    path = LANDING / "charges" / name
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    write_sidecar(
        path,
        source_type="api",
        source_name="payments.charges",
        producer="https://example.org/payments-fetcher",
        record_count=PAGE,
        source_range={"cursor_start": f"ch_{first - 1:03}", "cursor_end": f"ch_{first + PAGE - 1:03}"},
    )


def land() -> bool:
    """Returns False, and changes nothing, if the files are there already."""
    prices = LANDING / "prices/prices_2026-06.csv"
    if prices.exists():
        return False
    for folder in ("charges", "prices"):
        (LANDING / folder).mkdir(parents=True, exist_ok=True)
    charges("2026-06-01.ndjson", page=0)
    charges("2026-06-02.ndjson", page=1)
    charges("2026-06-02_resent.ndjson", page=1)
    charges("2026-06-03.ndjson", page=2, lines=13)
    prices.write_bytes(PRICES.encode("cp1252"))
    return True


if __name__ == "__main__":
    land()
