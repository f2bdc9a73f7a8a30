"""Proposes columns for the dates and the `key=value` folders in the paths of a feed's files."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from filedge_dagster.readers.inference.proposal import Proposal, flow
from filedge_dagster.readers.inference.stated_figures import free_name
from filedge_dagster.readers.names import fold

_YEAR = r"(?:19|20)\d\d"
_VERSION = r"[-_. ][vV](?P<version>\d+)"
_SIGNS = {"-": "-", "_": "_", ".": r"\.", "/": "/"}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class DateSpelling(NamedTuple):
    expression: str
    formats: tuple[str, ...]
    """The readings that it may have."""
    name: str = "day"


_SPELLINGS = [
    *(DateSpelling(rf"\d{{4}}{_SIGNS[s]}\d\d{_SIGNS[s]}\d\d", (f"%Y{s}%m{s}%d",)) for s in _SIGNS),
    DateSpelling(r"(?:19|20)\d{6}", ("%Y%m%d",)),
    *(
        DateSpelling(rf"\d\d{_SIGNS[s]}\d\d{_SIGNS[s]}\d{{4}}", (f"%d{s}%m{s}%Y", f"%m{s}%d{s}%Y"))
        for s in "-_."
    ),
    DateSpelling(rf"\d{{4}}{_YEAR}", ("%d%m%Y", "%m%d%Y")),
    DateSpelling(rf"{_YEAR}[-_./]?(?:0[1-9]|1[0-2])", (), "month"),
]


def add_folder_columns(paths: Sequence[str], keys: Proposal, in_files: Sequence[str]) -> bool:
    """Adds a column for each `key=value` folder that every path has. Returns whether one is a date."""
    folders = [dict(part.split("=", 1) for part in path.split("/")[:-1] if "=" in part) for path in paths]
    shared = [key for key in folders[0] if key and all(key in each for each in folders)]
    for key in (key for key in shared if fold(key) not in map(fold, in_files)):
        values = {each[key] for each in folders}
        known = values - {_HIVE_NULL, ""}
        column = Proposal({"source": key, "from": "path", "dest": key, "type": "string"})
        if all(re.fullmatch(r"\d{4}-\d\d-\d\d", value) and _reads(value, "%Y-%m-%d") for value in known):
            column["type"] = "date"
        elif all(re.fullmatch(r"\d{8}", value) and _reads(value, "%Y%m%d") for value in known):
            column.update(type="date", date_format="%Y%m%d")
        elif key.lower() in ("year", "month", "day", "hour") and all(map(str.isdecimal, known)):
            column["type"] = "integer"
        if known != values:
            column["required"] = False
        keys.setdefault("columns", []).append(column)
    is_dated = any(c.get("from") == "path" and c["type"] != "string" for c in keys.get("columns", ()))
    return is_dated or any(re.fullmatch(r"[-\d_]{6,}", folders[0][key]) for key in shared)


def add_date_column(
    paths: Sequence[str], keys: Proposal, in_files: Sequence[str], objection: str | None
) -> None:
    """Adds `path_regex` and its column if every path has a date. A doubt makes a comment of them instead.

    `objection` is a reason, found in the files, why the date should not tell deliveries apart.
    """
    found = [(spelling, *_dates(spelling, paths)) for spelling in _SPELLINGS]
    spelling, pattern, texts, formats = max(found, key=lambda each: sum(map(bool, each[2])))
    dated = sum(map(bool, texts))
    if 2 * dated < len(paths):
        return
    name = free_name(spelling.name, keys, in_files)
    pattern = pattern.replace("(?P<day>", f"(?P<{name}>")
    column = Proposal({"source": name, "from": "path", "dest": name, "type": "date" if formats else "string"})
    if formats:
        column["date_format"] = formats[0]
    if dated < len(paths):
        objection = f"{flow(paths[texts.index(None)])} has none, and would fail"
    elif len(formats) > 1:
        objection = f"they do not show whether they are {' or '.join(formats)}"
    if objection:
        prose = f"The paths hold dates, but {objection}. To load them as a column, add these two:"
        keys.comment("columns", f"{prose}\npath_regex: {flow(pattern)}\n- {flow(column)}")
        return
    keys["path_regex"] = pattern
    keys.setdefault("columns", []).append(column)
    keys.comment("path_regex", f"Equal files load once for each {spelling.name}. A path without one fails.")
    _add_versions(paths, name, keys)


def _dates(spelling: DateSpelling, paths: Sequence[str]) -> tuple[str, list[str | None], list[str]]:
    """Returns the expression, each path's date or None, and the formats under which most are dates."""
    pattern = rf"(?<!\d)(?P<day>{spelling.expression})"
    # A time of day may follow the date directly.
    pattern += r"(?!\d)" if spelling.name == "month" else ""
    texts = [found and found["day"] for found in map(re.compile(pattern).search, paths)]
    whole = re.compile(rf"{pattern}(\d\d){{0,3}}(?!\d)|{pattern.replace('P<day>', ':')}\d{{9}}(?!\d)")
    texts = [text if whole.search(path) else None for text, path in zip(texts, paths, strict=True)]
    valid = {each: {text for text in set(texts) if text and _reads(text, each)} for each in spelling.formats}
    most = max(map(len, valid.values()), default=0)
    formats = [each for each in valid if len(valid[each]) == most]
    return pattern, [text if not formats or text in valid[formats[0]] else None for text in texts], formats


def _reads(text: str, date_format: str) -> bool:
    try:
        return 1970 <= datetime.strptime(text, date_format).year < 2100
    except ValueError:
        return False


def _add_versions(paths: Sequence[str], name: str, keys: Proposal) -> None:
    """Makes a later version replace its date's file, if names differ only in date and version."""
    pattern = f"{keys['path_regex']}(?:.*?{_VERSION})?"
    matches = list(map(re.compile(pattern).search, paths))
    if not any(found and found["version"] for found in matches):
        return
    rests = {re.sub(_VERSION, "", re.sub(keys["path_regex"], "", path, count=1)) for path in paths}
    if len(rests) == 1:
        keys.update(path_regex=pattern, replace_by=[name])
        keys.comment("replace_by", "Check this. The names have versions, so the highest replaces the others.")
    else:
        prose = "The names have versions, and every version loads. To keep only the highest of each date:"
        keys.comment("path_regex", f"{prose}\npath_regex: {flow(pattern)}\nreplace_by: [{name}]")
