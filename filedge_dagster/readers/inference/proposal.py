"""`Proposal` holds suggested config keys with comments, and writes them as YAML."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import yaml

_WIDTH = 110


class Proposal(dict[str, Any]):
    """Config keys, and the comments that go above them."""

    def __init__(self, *args: Any, **keys: Any) -> None:
        super().__init__(*args, **keys)
        self.comments: list[tuple[str, str]] = []
        """Each with its key. One whose key is not set goes at the top."""

    def comment(self, key: str, text: str) -> None:
        if (key, text) not in self.comments:
            self.comments.append((key, text))

    def take(self, other: "Proposal") -> None:
        """Adds the keys and comments of another proposal."""
        self.update(other)
        for key, text in other.comments:
            self.comment(key, text)


def as_yaml(keys: dict[str, Any]) -> str:
    """Writes a config with the comments of each `Proposal` in it. Each column takes one line."""
    return "".join(f"{line}\n" for line in _lines(keys))


def all_comments(value: Any) -> list[str]:
    """Returns the comments anywhere in a config."""
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    own = [text for _, text in getattr(value, "comments", ())]
    return own + [text for each in inner for text in all_comments(each)]


def flow(value: Any) -> str:
    """Writes a value as YAML on one line."""
    plain = dict(value) if isinstance(value, dict) else value
    text = yaml.dump(
        [plain], Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30, default_flow_style=True
    )
    return text.strip()[1:-1]


class _Dumper(yaml.SafeDumper):
    """Writes no line breaks and no aliases, and quotes what any version of YAML would take for a number."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = '"' if not text.isprintable() else "'" if text[:1] in "0123456789+-." else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def _lines(keys: dict[str, Any]) -> Iterator[str]:
    comments = getattr(keys, "comments", [])
    yield from _commented(text for key, text in comments if key not in keys)
    for key, value in keys.items():
        yield from _commented(text for place, text in comments if place == key)
        if isinstance(value, dict) and (isinstance(value, Proposal) or "dir" in value or _has_dicts(value)):
            yield f"{flow(key)}:"
            yield from (f"  {line}" for line in _lines(value))
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            yield f"{flow(key)}:"
            for item in value:
                yield from _commented(all_comments(item))
                yield f"- {flow(item)}"
        else:
            yield f"{flow(key)}: {flow(value)}"


def _has_dicts(keys: dict[str, Any]) -> bool:
    return any(isinstance(value, dict) for value in keys.values())


def _commented(texts: Iterable[str]) -> Iterator[str]:
    """Wraps each comment's first line. Its other lines are config to copy, and stay as they are."""
    for text in texts:
        prose, *config = text.split("\n")
        for line in (*textwrap.wrap(prose, _WIDTH - 10, break_on_hyphens=False), *config):
            yield "# " + "".join(sign if sign.isprintable() else "?" for sign in line)
