"""How data goes into the page. `page/data.js` reads it."""

import base64
import json
import zlib
from typing import Any

_READABLE = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_COMPACT = json.JSONEncoder(check_circular=False, separators=(",", ":"))


def as_text(value: Any) -> str:
    """JSON that cannot end, or open a comment in, the script element that holds it."""
    return _READABLE.encode(value).replace("<", "\\u003c")


def packed(value: Any) -> str:
    """JSON, compressed, in base64."""
    return base64.b64encode(zlib.compress(_COMPACT.encode(value).encode(), 3)).decode()
