"""Moving about in the report, and what it shows of a delivery."""

import hashlib

import pytest
import sqlalchemy as sa
from playwright.sync_api import expect

from filedge_dagster import load_project
from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.tables import history
from tests.report.invented import fill
from tests.report.test_page import listed, opened
from tests.support.wrappings import zipped
from tests.support.zone import COLUMNS, event, rows_csv


@pytest.mark.parametrize("width", [360, 900, 1101])
def test_a_narrow_window_cuts_no_cell(zone, show, width):
    zone.drop("orders-2026-01-02.csv", rows_csv(1), event())
    zone.run()
    page = show(zone)
    page.set_viewport_size({"width": width, "height": 800})
    is_cut = "node => node.scrollWidth > node.clientWidth"
    nodes = page.locator("html, .scrolls, td, td > .link").all()
    assert [node.text_content() for node in nodes if node.evaluate(is_cut)] == []
    assert not opened(page, "orders-2026-01-02.csv").evaluate(is_cut)


def test_back_and_forward_return_to_each_view(zone, show):
    fill(load_project(zone.file).audit_db_url, 250)
    page = show(zone)
    page.locator("#failures .link").click()
    assert listed(page) == ["orders-000201.csv", "orders-000100.csv"]
    page.go_back()
    expect(page.locator("#matches")).to_have_text("250")
    page.wait_for_function("() => scrollY < document.querySelector('#failures').offsetTop")
    page.locator("#search").press_sequentially("s-0001")
    page.click("#older")
    panel = opened(page, "orders-000170.csv")
    page.go_back()
    expect(panel).to_be_hidden()
    expect(page.locator("#shown")).to_contain_text("26–50")
    page.go_forward()
    page.reload()
    expect(page.locator("dialog[open] h2")).to_have_text("orders-000170.csv")
    page.keyboard.press("Escape")
    expect(page.locator("#search")).to_have_value("s-0001")
    assert "delivery" not in page.url
    page.evaluate("history.go(-4)")
    expect(page.locator("#search")).to_have_value("")
    expect(page.locator("#matches")).to_have_text("250")


def test_a_mended_file_links_to_the_one_that_mended_it(zone, show):
    zone.configure(on_reused_name="append")
    for content in (rows_csv(1), "id,name\nx,y\n", rows_csv(2), rows_csv(3)):
        zone.drop("a.csv", content)
        zone.run()
    zone.drop("b.csv", "id,name\nstill,bad\n")
    zone.run()
    page, mending = show(zone), hashlib.sha256(rows_csv(2).encode()).hexdigest()
    page.select_option("#state", "failed")
    expect(page.locator("tbody .mended")).to_have_count(1)
    panel = opened(page, "a.csv")
    panel.locator(".mended a").click()
    expect(panel.locator("dl")).to_contain_text(mending)
    page.go_back()
    expect(panel.locator(".badge")).to_have_text("failed")
    page.keyboard.press("Escape")
    page.locator("tbody .mended a").click()
    expect(panel.locator("dl")).to_contain_text(mending)


def test_deliveries_with_one_hash_have_their_own_links_and_rows(zone, show):
    day = {"source": "day", "from": "path", "type": "date"}
    zone.configure(path_regex=r"(?P<day>[\d-]{10})", columns=[*COLUMNS, day])
    for name in ("2026-01-01.csv", "2026-01-02.csv"):
        zone.drop(name, rows_csv(1, 2))
    zone.run()
    page, addresses = show(zone), {}
    for name in listed(page):
        panel = opened(page, name)
        expect(panel.locator("dl")).to_contain_text(f"day={name[:10]}")
        assert len(zone.sql(panel.locator(".query").text_content())) == 2
        addresses[name] = page.url
        page.keyboard.press("Escape")
    assert len(set(addresses.values())) == 2
    for name, address in addresses.items():
        page.goto(address)
        expect(page.locator("dialog[open] h2")).to_have_text(name)
    page.goto(f"{page.url}0")
    expect(page.locator("dialog[open] h2")).to_contain_text("has no delivery")


def test_claims_members_the_archive_and_the_actor_are_shown(zone, show):
    zone.configure(trailer_record=r"TRL,(?P<record_count>\d+)", after_load={"move_to": "kept"})
    content = zipped({"one.csv": rows_csv(1) + "TRL,1\n", "<b>.csv": rows_csv(2, 3) + "TRL,2\n"})
    zone.drop("a.zip", content)
    zone.drop("a.zip.md5", hashlib.md5(content).hexdigest())
    zone.run()
    with Audit(load_project(zone.file).audit_db_url) as audit, audit.connect(write=True) as connection:
        connection.execute(sa.update(history).values(actor="ada"))
    panel = opened(show(zone), "a.zip")
    assert sorted(panel.locator(".members b").all_text_contents()) == ["<b>.csv", "one.csv"]
    for text in ("md5 in a.zip.md5 holds", "record_count 2 of <b>.csv in the trailer", "archived as"):
        expect(panel.locator(".sightings")).to_contain_text(text)
    expect(panel.locator(".history")).to_contain_text("by ada")
