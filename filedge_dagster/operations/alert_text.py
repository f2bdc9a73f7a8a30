"""Writes an alert's title and body, within a service's size limits.

Many chat services render Markdown and mentions even in plain text, so every value from a file is quoted.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from filedge_dagster.audit.records import Alert
from filedge_dagster.core.printable import printable
from filedge_dagster.core.redact import redact

DIGEST_LINES = 20
_TITLE_LENGTH = 250
_VALUE_LENGTH = 300
_MESSAGE_LENGTH = 2000
_ZERO_WIDTH_SPACE = "\u200b"


class AlertMessage(NamedTuple):
    title: str
    body: str


def compose(alerts: Sequence[Alert], title_limit: int, total_limit: int) -> AlertMessage:
    """Returns one entry's alert, or a digest of several. Title and body together fit `total_limit`."""
    first, room = alerts[0], min(title_limit or _TITLE_LENGTH, total_limit // 3)
    if len(alerts) == 1:
        title = _line(f"{first.pipeline}: {first.code} in ", first.path.rpartition("/")[2], room)
    else:
        title = _line(f"{first.pipeline}: {len(alerts)} alerts", "", room)
    room = total_limit - len(title) - len("\r\n")  # A service without titles gets it as the first line.
    return AlertMessage(title, _describe(first, room) if len(alerts) == 1 else _digest(alerts, room))


def _describe(alert: Alert, room: int) -> str:
    """Returns the cause, and then its owner, who gets at most a third of the room."""
    owner = alert.owner
    facts = {"Source": owner.source, "Producer": owner.producer, "Producer's run": owner.external_run_id}
    each = min(_VALUE_LENGTH, room // 3 // len(facts))
    footer = "".join(
        f"\n{_line(f'{label}: ', value, each)}"
        for label, value in facts.items()
        if value and each > len(label) + 10
    )
    return _cause(alert, min(_MESSAGE_LENGTH, room - len(footer))) + footer


def _digest(alerts: Sequence[Alert], room: int) -> str:
    """Returns the count of each code, and a line for as many alerts as fit."""
    counts = Counter(alert.code for alert in alerts).most_common()
    more = "\n… and {} more. See `filedge-dagster status`."
    room -= len(more.format(len(alerts)))
    body, shown = _line(", ".join(f"{count} {code}" for code, count in counts), "", room), 0
    for alert in alerts[:DIGEST_LINES]:
        line = _describe(alert, 2 * _VALUE_LENGTH).replace("\n", "; ")
        if len(body) + 1 + len(line) > room:
            break
        body, shown = f"{body}\n{line}", shown + 1
    return body + (more.format(len(alerts) - shown) if shown < len(alerts) else "")


def _cause(alert: Alert, room: int) -> str:
    return _line(f"{alert.code}: ", f"{alert.path}: {alert.message}", room)


def _line(label: str, value: str, room: int) -> str:
    """Returns our own `label` and then `value` as a code span, in at most `room` characters.

    The value is cut before it is quoted, so the span is always closed. Slack and Discord find mentions even
    in a span, so a zero-width space follows each `@` and `<`.
    """
    label = printable(label)
    room_for_value = room - len(label) - len("``")
    if not value or room_for_value < 2:
        return label[: max(room, 0)]
    value = re.sub(r"[@<](?=\S)", rf"\g<0>{_ZERO_WIDTH_SPACE}", printable(redact(value))).replace("`", "'")
    return f"{label}`{value if len(value) <= room_for_value else value[: room_for_value - 1] + '…'}`"
