"""Lengths of time as the project file spells them, such as `90m` or `1d12h`."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import Field

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}

Duration = Annotated[str, Field(pattern=r"^(\d{1,6}[smhdw])+$")]


def parse_duration(text: Duration) -> timedelta:
    return timedelta(seconds=sum(int(n) * _SECONDS[unit] for n, unit in re.findall(r"(\d+)(\w)", text)))
