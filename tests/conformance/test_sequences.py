"""Changes by key: sequences that are text, and cells that a change leaves as they were."""

import random

import pyarrow as pa
import pytest

from filedge_dagster.core.batch_columns import UNCHANGED_PREFIX
from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations.contract import DELETE_COLUMN
from tests.destinations.changes import SCHEMA, TEXT_SEQUENCE, apply, delivery, load, rows
from tests.destinations.support import hashed

TWO_VALUES = SCHEMA.append(pa.field("w", pa.int64(), nullable=False))


KEEP = "keep"


ASCENDING = [
    ("9", "10"),
    ("-10", "-9"),
    ("-9", "-8"),
    ("-1", "0"),
    ("0099", "100"),
    ("0/FFFFF8", "0/1000028"),
    ("F/FFFFFFF", "10/FFFFFF"),
    ("0", "0/16B3748"),
    ("mysql-bin.000009:999", "mysql-bin.000009:1000"),
    ("mysql-bin.999999:123", "mysql-bin.1000000:4"),
    ("3e11fa47-71ca-11e1-9e33-c80aa9429562:9", "3e11fa47-71ca-11e1-9e33-c80aa9429562:10"),
    ("abc", "abd"),
    ("2026-01-09T23:00:00", "2026-01-10T01:00:00"),
]


def test_text_sequences_are_compared_as_numbers_or_log_positions(destination):
    def changes(name, *steps):
        made = [
            (10 * number + key, pair[side], value)
            for number, pair in enumerate(ASCENDING)
            for key, side, value in steps
        ]
        return delivery(name, *made, schema=TEXT_SEQUENCE)

    first = changes("a", (1, 1, "high"), (1, 0, "low"), (2, 1, None), (3, 0, "low"), (4, 1, "high"))
    load(destination, first, schema=TEXT_SEQUENCE)
    load(destination, changes("b", (2, 0, "low"), (3, 1, "high"), (4, 0, "low")), schema=TEXT_SEQUENCE)
    expected = [(10 * number + key, "high") for number in range(len(ASCENDING)) for key in (1, 3, 4)]
    assert [row[:2] for row in rows(destination)] == expected


@pytest.mark.parametrize(
    "pair",
    [
        ("1.5", "1.25"),
        ("a.9:1", "b.10:1"),
        ("7", "0/1F"),
        ("25/03/2026", "01/04/2026"),
        ("May-2026", "Jun-2026"),
    ],
    ids=str,
)
def test_text_sequences_without_an_order_are_refused(destination, pair):
    load(destination, delivery("a", (1, pair[0], "x"), schema=TEXT_SEQUENCE), schema=TEXT_SEQUENCE)
    with pytest.raises(BadInput, match=r"ambiguous_sequence: .*`sequence_by` column another type"):
        load(destination, delivery("b", (1, pair[1], "y"), schema=TEXT_SEQUENCE), schema=TEXT_SEQUENCE)
    assert rows(destination) == [(1, "x", "a")]


@pytest.mark.parametrize(
    "pair",
    [("9/2026", "1/2027"), ("12/2026", "1/2027"), ("1/2F28", "9/2028"), ("2026-03-25", "2026-04-01")],
    ids=str,
)
def test_a_month_and_a_year_are_not_ordered_as_a_log_position(destination, pair):
    load(destination, delivery("a", (1, pair[1], "new"), schema=TEXT_SEQUENCE), schema=TEXT_SEQUENCE)
    load(destination, delivery("b", (1, pair[0], "old"), schema=TEXT_SEQUENCE), schema=TEXT_SEQUENCE)
    assert rows(destination) == [(1, "new", "a")]


def partial(name, key, sequence, *values):
    """One change. It is a delete if it has no values, and flags only the cells that are `KEEP`."""
    cells = [None if value == KEEP else value for value in values] or [None, None]
    batch = hashed(pa.table([[cell] for cell in (key, sequence, *cells)], schema=TWO_VALUES), name)
    for field, value in zip("vw", values, strict=False):
        if value == KEEP:
            batch = batch.append_column(UNCHANGED_PREFIX + field, [[True]])
    return batch.append_column(DELETE_COLUMN, [[not values]])


def test_unchanged_cells_end_right_in_any_order_of_arrival(destination):
    rng, model, changes = random.Random(0), {}, []
    for sequence in range(24):
        key = rng.randrange(4)
        values = [rng.choice([f"v{sequence}", None]), sequence]
        if key in model and rng.random() < 0.15:
            del model[key]
            changes.append(partial(f"h{sequence}", key, sequence))
            continue
        sent = [KEEP if key in model and rng.random() < 0.6 else value for value in values]
        model[key] = [model[key][place] if cell == KEEP else cell for place, cell in enumerate(sent)]
        changes.append(partial(f"h{sequence}", key, sequence, *sent))
    rng.shuffle(changes)
    with destination.open() as table:
        for _ in range(200):
            count = rng.randint(1, 4)
            call, changes = changes[:count], changes[count:]
            try:
                apply(table, *call, schema=TWO_VALUES)
            except BadInput as error:
                assert error.code == "no_earlier_value"
                changes = rng.sample(changes + call, len(changes + call))
            if not changes:
                break
    assert not changes
    assert destination.rows("id", "v", "w") == [(k, *model[k]) for k in sorted(model)]


@pytest.mark.parametrize("earlier", [[], [(1, 1, "x", 1), (1, 2)]], ids=["new", "deleted"])
def test_an_unchanged_cell_needs_an_earlier_value(destination, earlier):
    load(destination, *(partial("a", *change) for change in earlier), schema=TWO_VALUES)
    with pytest.raises(BadInput, match="no_earlier_value: column 'v'"):
        load(destination, partial("b", 1, 3, KEEP, 3), schema=TWO_VALUES)
    assert rows(destination) == []
