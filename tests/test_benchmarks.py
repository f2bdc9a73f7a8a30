"""Keeps the benchmark harness working, at a tiny scale. No time is asserted."""

import json
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from benchmarks import landings, loaders, machine, page, rows
from benchmarks.command import main
from benchmarks.figures import faster, within
from benchmarks.harness import ONCE_OVER_SECONDS, Contender, Harness, Timing
from benchmarks.processes import PYTHON, ROOT, Failed, Sample, run
from tests.support.tools import PEERS, program


def bench(*words):
    options = ["--scale", "0.001", "--repeats", "1"]
    return CliRunner().invoke(main, [*options, *map(str, words)], catch_exceptions=False)


def verdicts(result):
    lines = result.stdout.splitlines()
    return [line.split()[0] for line in lines if line.endswith((" met", " missed"))]


def timing(name, seconds):
    return Timing(name, [Sample(seconds, seconds, 50_000_000)])


def test_every_tool_loads_the_right_rows_in_both_workloads():
    program("filedge", PEERS), program("dlt", PEERS)
    result = bench("bulk", "small")
    assert result.exit_code == 0, result.output
    assert verdicts(result) == ["bulk"] * 3 + ["small"] * 4


@pytest.mark.parametrize(
    ("case", "figures"),
    {
        "postgres": 1,
        "audit": 3,
        "rivet": 1,
        "tick": 2,
        "moose": 1,
        "grown": 1,
        "folders": 3,
        "pipelines": 1,
        "wide": 1,
        "large-corpus": 1,
    }.items(),
)
def test_a_case_gives_its_figures(case, figures, request):
    if case in ("postgres", "rivet"):
        request.getfixturevalue("postgres")  # Skips where there is no server.
    if case == "rivet":
        program("rivet", PEERS)
    result = bench(case)
    assert result.exit_code == 0, result.output
    assert verdicts(result) == [case] * figures


def test_kept_inputs_are_used_again_and_a_wrong_load_fails_the_command(tmp_path):
    first = bench("small", "--ours", "--keep", tmp_path)
    assert first.exit_code == 0, first.output
    assert "making" in first.stdout
    assert "Bare DuckDB" not in first.stdout

    (ready,) = tmp_path.glob("*/ready.json")
    kept = json.loads(ready.read_text())
    kept["facts"]["amount"] += 1
    ready.write_text(json.dumps(kept))
    second = bench("small", "--ours", "--keep", tmp_path)
    assert second.exit_code == 1
    assert "making" not in second.stdout
    assert "FAILED filedge-dagster: loaded wrong values in amount" in second.stdout


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ("delete from orders where rowid = 3", "99 rows, not 100"),
        ("insert into orders from orders limit 1", "101 rows, not 100"),
        ("update orders set order_id = 1 where rowid = 3", "wrong values in order_id"),
        ("update orders set quantity = quantity + 1 where rowid = 3", "wrong values in quantity$"),
        ("update orders set customer = customer || ' ' where rowid = 3", "wrong values in customer$"),
        ("update orders set note = '' where note is null", "wrong values in note$"),
        ("update orders set amount = amount::float", "wrong values in amount$"),
        ("update orders set paid = not paid where rowid = 3", "wrong values in paid$"),
        ("update orders set due_on = due_on + 1 where rowid = 3", "wrong values in due_on$"),
        ("update orders set placed_at = placed_at + interval 1 microsecond", "wrong values in placed_at$"),
        (
            "update orders a set amount = b.amount from orders b where a.rowid + b.rowid = 1",
            "wrong values in amount$",
        ),
        ("alter table orders drop note", "cannot be read"),
    ],
)
def test_the_row_check_can_fail(tmp_path, damage, complaint):
    def execute(statement):
        with rows.connect() as connection:
            connection.execute(f"attach '{database}' as loaded; use loaded; {statement}")

    landing, database = landings.generate(tmp_path, "csv", 2, 50), tmp_path / "warehouse.duckdb"
    execute(f"create table orders as from '{landing.folder}/*.csv'")
    rows.check(landing.sums, "orders", database)
    execute(damage)
    with pytest.raises(Failed, match=complaint):
        rows.check(landing.sums, "orders", database)


def test_contenders_take_turns_and_a_slow_one_runs_once(tmp_path):
    order = []

    def contender(name, *times):
        def attempt(folder):
            order.append(name)
            return Sample(times[order.count(name) - 1], 0)

        return Contender(name, attempt)

    field = [contender("a", 1, 9, 2), contender("b", 3, 3, 3), contender("slow", ONCE_OVER_SECONDS + 1)]
    timings = Harness(tmp_path, tmp_path).race(field)
    assert order == ["a", "b", "slow", "b", "a", "a", "b"]
    assert timings["a"].seconds == 2


def test_peak_memory_is_the_measured_process_alone(tmp_path):
    ballast = b"x" * 150_000_000
    idle = run([PYTHON, "-c", "pass"], tmp_path)
    full = run([PYTHON, "-c", f"b'x' * {len(ballast)}"], tmp_path)
    assert idle.peak_bytes < len(ballast) < full.peak_bytes


def test_a_tool_that_exits_badly_has_failed(tmp_path):
    with pytest.raises(Failed, match="exited with 1, not 0:\nno luck"):
        run([PYTHON, "-c", "raise SystemExit('no luck')"], tmp_path)


def test_the_page_is_rewritten_between_its_markers(tmp_path, monkeypatch):
    file, ours = tmp_path / "performance.md", timing(loaders.OURS, 2)
    original = (ROOT / "docs/performance.md").read_text()
    file.write_text(original)
    bulk, small = faster("Speed", ours, timing("A & B", 30), 10), within("Time", ours, timing("C", 0.5), 3)
    page.write(file, {"bulk": bulk, "small": small})
    page.write(file, {"moose": small})
    text = file.read_text()
    assert "| `bulk` | Speed | 2.00 s | 30.0 s | 15.00× | 50 / 50 |\n" in text
    assert "| `moose` | Time | 2.00 s | 0.50 s | 4.00× | 50 / 50 |\n" in text
    assert "(images/performance.svg)" in text
    assert text.startswith(original.partition(page.START)[0])
    assert text.endswith(original.partition(page.END)[2])
    drawn = set(ElementTree.parse(tmp_path / "images/performance.svg").getroot().itertext())
    assert {"A & B", "30.0 s", loaders.OURS} <= drawn

    monkeypatch.setattr(machine, "hardware", lambda: "another machine")
    page.write(file, {"moose": small})
    assert "| Speed |" not in file.read_text()
    assert "(images/performance.svg)" not in file.read_text()


def test_scaled_figures_never_reach_the_docs():
    result = bench("--write-docs")
    assert result.exit_code == 2
    assert "full size" in result.output
