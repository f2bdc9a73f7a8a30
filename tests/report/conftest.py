import pytest


@pytest.fixture
def show(page):
    """Export a zone's report and open it. It must raise no error, and ask the network for nothing."""

    def show(zone, *flags):
        output = zone.root / "report.html"
        done = zone.call("export-audit", "--output", output, *flags)
        assert done.exit_code == 0, done.output
        page.goto(output.as_uri())
        page.wait_for_selector("main")
        return page

    yield show
    assert (page.errors, page.outside) == ([], [])
