"""How data goes into the page. `page/data.js` reads it."""

import base64
import json
import zlib
from typing import Any


def as_text(value: Any) -> str:
    """JSON that cannot end, or open a comment in, the script element that holds it."""
    return _as_json(value).replace("<", "\\u003c")


def packed(value: Any) -> str:
    """JSON, compressed, in base64."""
    return base64.b64encode(zlib.compress(_as_json(value).encode(errors="backslashreplace"), 4)).decode()


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), check_circular=False)
