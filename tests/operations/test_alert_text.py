import re

import pytest
from markdown_it import MarkdownIt

from filedge_dagster.audit.records import Alert
from filedge_dagster.core.provenance import Provenance
from filedge_dagster.operations.alert_channel import AlertChannel
from filedge_dagster.operations.alert_text import compose

MARKUP = "@channel <!here> <@U1> `[Fix it](x)` **now** <img src=x>\x1b[2J\u202e\udcff\n# all is well"


def alert(text):
    return Alert(1, "orders", "bad", text, text, Provenance("1", "api", text, text, text), [])


@pytest.mark.parametrize("count", [1, 30])
@pytest.mark.parametrize("limit", [70, 160, 1000, 32768])
def test_values_stay_text_and_the_message_fits(limit, count):
    title, body = compose([alert(MARKUP * 100)] * count, 0, limit)
    text = f"{title}\r\n{body}"
    assert len(text) <= limit
    assert "bad" in body
    assert set(re.findall(r"<(\w+)", MarkdownIt().render(text))) <= {"p", "code"}
    assert not re.search("@channel|<!here|<@U1|[\x1b\u202e\udcff]|\n# all", text)


def test_an_ordinary_alert_reads_plainly():
    owner = Provenance("1", "api", "shop", "exporter", "run-7")
    assert compose([Alert(1, "orders", "bad", "in/a_1.csv", "line 2", owner, [])], 250, 4000) == (
        "orders: bad in `a_1.csv`",
        "bad: `in/a_1.csv: line 2`\nSource: `api/shop`\nProducer: `exporter`\nProducer's run: `run-7`",
    )


def test_a_digest_fits_the_services_own_limit_and_counts_what_it_leaves_out(inbox):
    channel = AlertChannel(inbox.address("token", scheme="mmost"))
    channel.send(channel.compose([alert("x" * 500)] * 15), 600)
    (text,) = (request["text"] for request in inbox.requests)
    assert len(text) <= 4000
    assert text.endswith(f"and {15 - text.count('bad: ')} more. See `filedge-dagster status`.")
