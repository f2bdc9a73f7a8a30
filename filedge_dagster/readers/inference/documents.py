"""Finds where the records are in JSON and XML documents that no config describes."""

from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress

from filedge_dagster.config.columns import Column
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers.contract import SourceFile
from filedge_dagster.readers.formats.json_document import JsonDocument
from filedge_dagster.readers.formats.payload import PeekableStream
from filedge_dagster.readers.formats.xml_document import XmlDocument
from filedge_dagster.readers.inference.proposal import Proposal
from filedge_dagster.readers.names import ColumnMatcher, listed, shown
from filedge_dagster.readers.scan import FileScan


def with_records(sources: Sequence[SourceFile], settings: ReadSettings, keys: Proposal) -> ReadSettings:
    """Returns the settings with `records`, and with the XML columns that can only be `json`.

    Files that cannot be parsed are left for the caller to find. Doubts are added to `keys` as comments.
    """
    if settings.format == "xml":
        return _with_element(sources, settings, keys)
    if settings.records:
        return settings
    arrays: Counter[str] = Counter()
    for source in sources:
        arrays.update(json_arrays(source, settings))
    paths = [path for path, _ in arrays.most_common() if not _is_inside(path, arrays)]
    if len(paths) > 1:
        keys.comment("records", f"Check this. Not loaded: the arrays at {listed(paths[1:])}.")
    return settings.model_copy(update={"records": paths[0] if paths else None})


def json_arrays(source: SourceFile, settings: ReadSettings) -> dict[str, int]:
    """Counts the objects in each array of a document, by its path. Empty if it is itself an array."""
    document = JsonDocument(PeekableStream(source.content), _scan(source, settings))
    with suppress(BadInput):
        next(document.records(), None)
    return document.arrays


def _scan(source: SourceFile, settings: ReadSettings) -> FileScan:
    return FileScan(
        source.name, settings, ColumnMatcher(settings.columns), accepted=True, member=source.member
    )


def _is_inside(path: str, others: "Counter[str] | set[str]") -> bool:
    return any(path[:at] in others for at, sign in enumerate(path) if sign == ".")


def _with_element(sources: Sequence[SourceFile], settings: ReadSettings, keys: Proposal) -> ReadSettings:
    counts: Counter[str] = Counter()
    values: Counter[str] = Counter()
    repeated: set[str] = set()
    with_text: set[str] = set()
    documents = []
    unset = settings.model_copy(update={"records": None})
    for source in sources:
        document = XmlDocument(PeekableStream(source.content), _scan(source, unset))
        with suppress(BadInput):
            deque(document.records(), maxlen=0)
            counts.update(document.elements)
            values |= Counter(document.attributes)
            repeated |= document.repeated
            with_text |= document.with_text
            documents.append(set(document.elements))
    if not counts:
        return settings.model_copy(update={"records": settings.records or "unknown"})
    name = settings.records or _record_name(counts, values, repeated, keys)
    homes = {path for path in counts if path.endswith(f".{name}")}
    if any(len(paths) > 1 and not paths & homes for paths in documents) and homes:
        keys["expect_rows"] = {"min": 0}
        keys.comment("expect_rows", f"Check this. Some files have no {shown(name)}, and load without rows.")
    mixed = with_text & {path.rpartition(".")[0] for path in counts}
    lists = {path for path in repeated | mixed if _is_inside(path, homes) and path not in homes}
    outermost = [path for path in sorted(lists) if not _is_inside(path, lists)]
    names = dict.fromkeys(path.rpartition(f".{name}.")[2] for path in outermost)
    columns = tuple(Column.model_construct(source=n, dest=n, type="json", required=False) for n in names)
    return settings.model_copy(update={"records": name, "columns": columns})


def _record_name(counts: Counter[str], attributes: Counter[str], repeated: set[str], keys: Proposal) -> str:
    """Chooses the outermost repeated element that holds most, or else the one with most values of its own."""
    parents = {path.rpartition(".")[0] for path in counts}
    own = attributes + Counter(path.rpartition(".")[0] for path in counts if path not in parents)
    weight: Counter[str] = Counter()
    for path, count in counts.items():
        for end in (*(at for at, sign in enumerate(path) if sign == "." and at), len(path)):
            weight[path[:end]] += count * (1 + attributes[path])
    lists = {path for path in repeated if path in parents or attributes[path]} or repeated
    ranked = sorted(lists, key=lambda path: (_is_inside(path, lists), -weight[path], path))
    best = ranked[0] if ranked else max(counts, key=lambda path: (own[path], -path.count(".")))
    name, *others = (_shortest_name(path, counts) for path in [best, *ranked[1:20]])
    if not ranked:
        keys.comment("records", f"Check this. No element is repeated, and {shown(name)} has most values.")
    elif others:
        keys.comment("records", f"Check this. Each of these is repeated too: {listed(others)}.")
    return name


def _shortest_name(path: str, paths: Counter[str]) -> str:
    """The fewest last steps of a path that name no element elsewhere."""
    steps = path.split(".")[1:]
    ends = (".".join(steps[at:]) for at in reversed(range(len(steps))))
    return next((end for end in ends if sum(p.endswith(f".{end}") for p in paths) == 1), path[1:])


def xml_elements(source: SourceFile, settings: ReadSettings) -> list[str]:
    """Returns the path of every element in a document. Raises `BadInput`."""
    unset = settings.model_copy(update={"records": None})
    document = XmlDocument(PeekableStream(source.content), _scan(source, unset))
    deque(document.records(), maxlen=0)
    return list(document.elements)


def xml_names(source: SourceFile, settings: ReadSettings) -> list[str]:
    """Returns the paths that hold a value in some record, or that have nothing below them."""
    filled: dict[str, bool] = {}
    for record, _ in XmlDocument(PeekableStream(source.content), _scan(source, settings)).records():
        for name, value in record.items():
            filled[name] = filled.get(name, False) or value is not None
    elements = {name for name in filled if "@" not in name}
    names = [name for name in filled if filled[name] or not _has_below(name, elements)]
    # An element's text comes after its attributes in the file, and before them in a table.
    order = {name: at for at, name in enumerate(dict.fromkeys(name.partition(".@")[0] for name in names))}
    return sorted(names, key=lambda name: (order[name.partition(".@")[0]], "@" in name))


def _has_below(name: str, paths: set[str]) -> bool:
    return any(path.startswith(f"{name}.") for path in paths)
