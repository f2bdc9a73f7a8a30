"""The report, in a browser."""

import json

import pytest
from playwright.sync_api import expect

from filedge_dagster import load_project
from tests.report.invented import fill, hash_of
from tests.support import corpus, moose, precept, rivet
from tests.support.zone import COLUMNS, event, rows_csv

HOSTILE = "</script><!--<script><img src=x onerror=alert(1)>$title&amp;\"'"


def batch(zone, first, last, partition=0):
    span = {"topic": "orders", "partition": partition, "start_offset": first, "end_offset": last}
    sidecar = event("kafka/shop", span, record_count=last - first + 1)
    zone.drop(f"{partition}-{first}.csv", rows_csv(*range(first, last + 1)), sidecar)
    return sidecar


def listed(page):
    return page.locator("tbody td > .link").all_text_contents()


def opened(page, name):
    page.locator("tbody").get_by_role("button", name=name, exact=True).click()
    expect(page.locator("dialog[open] h2")).to_have_text(name)
    return page.locator("dialog")


def places(page, kind):
    """Where the marks of the first strip begin and end, in hundredths of it."""
    strip = page.locator(".strip").first
    whole, boxes = strip.bounding_box(), [mark.bounding_box() for mark in strip.locator(kind).all()]
    return [
        tuple(round(100 * (x - whole["x"]) / whole["width"]) for x in (box["x"], box["x"] + box["width"]))
        for box in boxes
    ]


def test_an_empty_audit(any_zone, show):
    page = show(any_zone)
    expect(page.locator("#verdict")).to_have_text("The audit is empty")
    expect(page.locator("#shown")).to_have_text("The audit has no deliveries yet.")
    assert not (any_zone.root / "audit.db").exists()


def test_a_delivery_opens_with_its_history_sightings_and_manifest(any_zone, show):
    sidecar = batch(any_zone, 0, 4)
    any_zone.drop("copy.csv", rows_csv(*range(5)))
    any_zone.run()
    any_zone.call("reload", "0-0.csv", "--yes", "--reason", "to be sure")
    page = show(any_zone)
    expect(page.locator("#verdict")).to_have_text("Nothing needs attention")
    expect(page.locator(".tile").first).to_contain_text("5 rows loaded")
    page.fill("#search", "COPY")
    panel = opened(page, "0-0.csv")
    assert panel.locator(".history b").all_text_contents() == ["committed", "reloaded", "committed"]
    expect(panel.locator(".history")).to_contain_text("to be sure")
    assert panel.locator(".sightings b").all_text_contents() == ["copy.csv", "0-0.csv"]
    assert panel.locator(".manifests pre").text_content() == json.dumps(sidecar)
    assert len(any_zone.sql(panel.locator(".query").text_content())) == 5
    assert "s3cret-word" not in page.content()


def test_gaps_and_overlaps_lie_at_their_offsets(zone, show):
    zone.configure(on_overlap="warn")
    for first, last in ((0, 19), (30, 59), (55, 79), (90, 99)):
        batch(zone, first, last, partition=1)
    batch(zone, 100, 101)
    zone.run()
    accepted = next(f for f in zone.ask("status")["findings"] if "80 to 89" in f["message"])
    zone.call("acknowledge", accepted["id"], "--reason", "expired")
    page = show(zone)
    expect(page.locator(".stream").first).to_contain_text("partition 1")
    marks = [places(page, f".{kind}") for kind in ("range_gap", "range_overlap", "acknowledged")]
    assert marks == [[(20, 30)], [(55, 60)], [(80, 90)]]
    expect(page.locator(".fault").last).to_have_text("offsets 80 to 89 are missing (acknowledged: expired)")
    expect(page.locator("#verdict")).to_have_text("2 warnings · 3 unsent alerts")
    expect(page.locator("#findings b:visible")).to_have_text(["range_overlap", "range_gap"])


def test_cursors_have_a_strip(zone, show):
    zone.configure(on_overlap="warn")
    for n, (start, end) in enumerate(["ab", "bc", "de", "df"]):
        zone.drop(f"{n}.csv", rows_csv(n), event(span={"cursor_start": start, "cursor_end": end}))
    zone.run()
    page = show(zone)
    assert (places(page, ".range_gap"), places(page, ".range_overlap")) == ([(40, 60)], [(80, 100)])


def test_replaced_snapshots_show_the_gaps_that_status_does(zone, show):
    zone.configure(write_mode="truncate")
    for first in (0, 10, 30):
        batch(zone, first, first + 9)
    zone.run()
    assert places(show(zone), ".range_gap") == [(50, 75)]


def test_rivet_runs_have_a_strip_and_other_manifests_are_records(zone, show):
    export = rivet.Export(zone.root / "export")
    bounds = ((None, 1), (1, 2), (2, 3), (3, 4), (3, 5))
    runs = [export.incremental(rivet.orders([high]), low=low, high=high) for low, high in bounds]
    rivet.remove_run(runs[1])
    precept.write(zone.root / "precept", precept.manifest())
    moose.write(zone.root / "app", moose.manifest())
    corpus.write(zone.root / "corpus")
    folders = {"rivet": "export", "precept": "precept", "moose": "app", "corpora": "corpus"}
    zone.set(**{kind: {name: {"dir": name, "settle_seconds": 0}} for kind, name in folders.items()})
    zone.call("run")
    page = show(zone)
    assert (places(page, ".range_gap"), places(page, ".range_overlap")) == ([(20, 40)], [(80, 100)])
    texts = {"export": "cursor_high", "precept": "billing", "app": "edges", "corpus": "chunk_size"}
    for entry, text in texts.items():
        page.select_option("#entry", entry)
        expect(opened(page, listed(page)[0]).locator(".manifests pre")).to_contain_text(text)
        page.keyboard.press("Escape")


def test_failures_are_grouped_by_source_and_producer(zone, show):
    for name, producer in (("a", "old"), ("b", "old"), ("c", "new"), ("gone", "old")):
        zone.drop(f"{name}.csv", f"id,name\n{name},x\n", event() | {"producer": producer})
    zone.drop("bare.csv", "id,name\nbare,x\n")
    zone.run()
    (zone.landing / "gone.csv").unlink()
    zone.run()
    page = show(zone)
    expect(page.locator("#verdict")).to_contain_text("4 failed deliveries")
    owners = page.locator("#failures .item")
    expect(owners.locator(".link")).to_have_text(["api/shop", "api/shop", "No source named, in orders"])
    expect(owners.first.locator(".badge")).to_have_text(["2 failed", "1 since gone"])
    expect(owners.first).to_contain_text("old · 3 × invalid_value")
    owners.first.locator(".link").click()
    assert listed(page) == ["gone.csv", "b.csv", "a.csv"]


def test_states_and_entries_filter_the_table(zone, show):
    pipeline = {"dir": "landing", "format": "csv", "columns": COLUMNS}
    own = pipeline | {"dest_table": "items", "on_overlap": "hold"}
    zone.set(pipelines={"orders": own, "check": pipeline | {"file_pattern": "log*"}})
    batch(zone, 0, 4)
    batch(zone, 3, 6)
    zone.drop("log.csv", rows_csv(20))
    zone.drop("wrong.csv", rows_csv(30))
    zone.run()
    zone.drop("log.csv", rows_csv(20, 21))
    zone.call("run")
    zone.call("retract", "wrong.csv", "--yes")
    page = show(zone)
    expected = {"held": "0-3.csv", "superseded": "log.csv", "retracted": "wrong.csv", "pending": "log.csv"}
    for state, name in expected.items():
        page.select_option("#state", state)
        assert listed(page) == [name]
    page.select_option("#entry", "orders")
    expect(page.locator("#shown")).to_have_text("No delivery matches.")
    page.click("#clear")
    page.select_option("#source", "kafka/shop")
    assert listed(page) == ["0-3.csv", "0-0.csv"]


@pytest.mark.parametrize("any_zone", ["sqlite", "postgres"], indirect=True)
def test_many_records_are_paged_searched_and_opened(any_zone, show):
    fill(load_project(any_zone.file).audit_db_url, 2100)
    page = show(any_zone)
    assert page.locator("body *").count() < 1200
    page.click("#older")
    assert listed(page) == [f"orders-{n:06}.csv" for n in range(2074, 2049, -1)]
    queries = {0: hash_of(0), 1099: "run-1099", 1100: hash_of(1100)[:8], 1211: "invalid_value 0012"}
    for n, query in queries.items():
        page.fill("#search", query)
        assert listed(page) == [f"orders-{n:06}.csv"]
        panel = opened(page, f"orders-{n:06}.csv")
        for part, text in (("dl", hash_of(n)), (".history", f"{n:06}"), (".sightings", f"{n:06}")):
            expect(panel.locator(part)).to_contain_text(text)
        panel.get_by_text("Close").click()
    page.locator("button.bar").nth(5).click()
    expect(page.locator("#matches")).to_have_text("60 of 2,100")


def test_all_text_stays_text(zone, show):
    name = "<img src=x onerror=alert(1)><!--<script>\u202e.csv"
    sidecar = event(f"<b>/{HOSTILE}") | {"producer": HOSTILE, "run": {"runId": HOSTILE}}
    zone.drop(name, f"id,name\n{HOSTILE},x\n", sidecar)
    for n, (start, end) in enumerate(["ab", "cd", "ef"]):
        span = {"endpoint": HOSTILE, "cursor_start": start + HOSTILE, "cursor_end": end + HOSTILE}
        zone.drop(f"{n}.csv", rows_csv(n), event(f"<b>/{HOSTILE}", span))
    zone.run()
    zone.call("acknowledge", zone.findings()["range_gap"]["id"], "--reason", HOSTILE)
    page = show(zone, "--title", f"</title>{HOSTILE}", "--dest-table", HOSTILE)
    assert "<img" not in (zone.root / "report.html").read_text()
    assert page.title() == page.text_content("h1") == f"</title>{HOSTILE}"
    for section in ("#ranges", "#failures", "#findings", "#findings details", "#source", "tbody"):
        expect(page.locator(section)).to_contain_text(HOSTILE)
    panel = opened(page, name.replace("\u202e", "\\u202e"))
    assert panel.locator("dd").all_text_contents()[1:4] == [f"<b>/{HOSTILE}", HOSTILE, HOSTILE]
    assert json.loads(panel.locator(".manifests pre").text_content()) == sidecar
    page.keyboard.press("Escape")
    expect(opened(page, "0.csv").locator(".query")).to_contain_text(HOSTILE.replace('"', '""'))
    assert page.locator("img").count() == 0


def test_the_browser_refuses_a_script_that_is_not_the_pages_own(zone, page):
    output = zone.root / "report.html"
    zone.call("export-audit", "--output", output)
    output.write_text(output.read_text().replace("<body>", "<body><script>document.title = 'ran'</script>"))
    page.goto(output.as_uri())
    page.wait_for_selector("main")
    assert page.title() == "Delivery audit"
    assert "Content Security Policy" in page.errors[0]


def test_it_follows_the_colour_scheme_and_fits_a_phone(zone, show):
    batch(zone, 0, 4)
    batch(zone, 9, 12)
    zone.run()
    page = show(zone)
    for scheme, colour in (("light", "rgb(244, 245, 248)"), ("dark", "rgb(15, 18, 24)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
