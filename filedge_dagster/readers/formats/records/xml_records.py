"""Builds records from the events of XML elements, with a value for each path such as `Amt.@Ccy`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from filedge_dagster.readers.formats.records.paths import Misfit, Record, SourcePaths
from filedge_dagster.readers.scan import FileScan
from filedge_dagster.readers.types.json_values import TooDeep

OWN_TEXT = "#text"
_SPACE = " \t\r\n"


def local_name(name: str) -> str:
    """Returns a name without the prefix of its namespace."""
    return name.rpartition(":")[2]


@dataclass(slots=True)
class _Place:
    """What is known about one path below a record. It is worked out once for the file."""

    name: str
    path: str
    is_declared: bool = False
    is_json: bool = False
    leads_on: bool = False
    """Whether a declared path goes on below it."""
    is_record: bool = False
    children: dict[str, "_Place"] = field(default_factory=dict)
    attributes: dict[str, "_Place | None"] = field(default_factory=dict)


@dataclass(slots=True)
class _Element:
    place: _Place
    record: Record
    text_start: int
    members: Record | None
    """Its attributes and children, if it is part of a `json` column."""
    has_children: bool = False


class RecordBuilder:
    """Takes expat's events from the start of a record to its end. Finished records gather in `done`."""

    def __init__(self, scan: FileScan, is_record: Callable[[str], bool], on_end: Callable[[], None]) -> None:
        self._scan, self._is_record, self._on_end = scan, is_record, on_end
        self._paths = SourcePaths(scan.matcher)
        self._root = self._new_place("", OWN_TEXT)
        self._places = self._room = 0
        self._stack: list[_Element] = []
        self._records: list[Record] = []
        self.texts: list[str] = []
        self.done: list[Record] = []
        self.count = 0

    @property
    def is_open(self) -> bool:
        return bool(self._stack)

    def open_record(self, name: str, attributes: dict[str, str], depth: int) -> None:
        """Starts a record that is not inside another. `depth` counts its ancestors and itself."""
        self._root.name, self._room = name, self._scan.settings.limits.nesting - depth
        self.count += 1
        self._push(self._root, attributes, None)

    def start(self, name: str, attributes: dict[str, str]) -> None:
        parent = self._stack[-1]
        parent.has_children = True
        if len(self._stack) > self._room:
            raise TooDeep(self._scan.settings.limits.nesting, 0)
        if (place := parent.place.children.get(name)) is None:
            place = parent.place.children[name] = self._child(parent.place, local_name(name))
        if place.is_record and parent.members is None:
            self._push(self._root, attributes, None)
        else:
            self._push(place, attributes, parent)

    def end(self, _: str) -> None:
        element, texts = self._stack.pop(), self.texts
        place, record = element.place, element.record
        text = _trimmed("".join(texts[element.text_start :]))
        del texts[element.text_start :]
        if place is self._root:
            self._end_record(element, text)
            return
        if element.members is not None:
            whole = {**element.members, **({OWN_TEXT: text} if text else {})} if element.members else text
            if (siblings := self._stack[-1].members) is not None:
                _add_member(siblings, place.name, whole)
            if place.is_json:
                record.setdefault(place.path, []).append(whole)
            if place.is_json or not place.is_declared:
                return
        if element.has_children and place.is_declared and (text or not place.leads_on):
            cause = "has elements inside it. Name one of them as the source, or declare it as json"
            record[place.path] = Misfit(cause, text)
        elif text or place.is_declared or not (element.has_children or place.leads_on):
            _add(record, place, text)

    def _push(self, place: _Place, attributes: dict[str, str], parent: _Element | None) -> None:
        record = parent.record if parent else {}
        if not parent:
            self._records.append(record)
        members: Record | None = {} if parent and (place.is_json or parent.members is not None) else None
        self._stack.append(_Element(place, record, len(self.texts), members))
        for name, value in attributes.items():
            if name not in place.attributes:
                is_value = not name.startswith(("xmlns:", "xsi:")) and name != "xmlns"
                place.attributes[name] = self._child(place, f"@{local_name(name)}") if is_value else None
            if attribute := place.attributes[name]:
                if members is not None:
                    _add_member(members, attribute.name, value)
                if attribute.is_json:
                    record.setdefault(attribute.path, []).append(value)
                elif members is None or attribute.is_declared:
                    _add(record, attribute, value)

    def _end_record(self, element: _Element, text: str | None) -> None:
        if self._stack and not element.record and not element.has_children:
            # Inside a record, an element of the same name that holds only text is one of its values.
            parent = self._stack[-1]
            self._records.pop()
            place = next(child for child in parent.place.children.values() if child.is_record)
            _add(parent.record, place, text)
        elif text:
            element.record[OWN_TEXT] = [text] if self._root.is_json else text
        if not self._stack:
            self.count += len(self._records) - 1
            self.done += self._records
            self._records.clear()
            self._on_end()

    def _child(self, parent: _Place, name: str) -> _Place:
        place = self._new_place(name, name if parent is self._root else f"{parent.path}.{name}")
        is_column = place.is_declared or place.leads_on
        place.is_record = not is_column and self._is_record(f"{self._root.name}.{place.path}")
        self._places += 1
        self._scan.check_width(self._places, self.count)
        return place

    def _new_place(self, name: str, path: str) -> _Place:
        matcher = self._scan.matcher
        types = {kind for source in matcher.match([path]) for kind in matcher.types[source]}
        return _Place(name, path, bool(types), "json" in types, self._paths.passes_through(path))


def _trimmed(text: str) -> str | None:
    """Returns an element's text without the indentation around it, or None if that is all."""
    stripped = text.strip(_SPACE)
    if len(stripped) == len(text) or not stripped:
        return stripped or None
    before, _, after = text.partition(stripped)
    return stripped if "\n" in before + after else text


def _add(record: Record, place: _Place, text: str | None) -> None:
    """Sets a value. A second one for the same path makes a `Misfit` that holds them all."""
    if place.path not in record:
        record[place.path] = text
    elif type(earlier := record[place.path]) is not Misfit:
        cause = "occurs more than once in the record. To keep all its values, declare it as json"
        record[place.path] = Misfit(cause, [earlier, text])
    elif type(earlier.value) is list:
        earlier.value.append(text)


def _add_member(members: Record, name: str, value: Any) -> None:
    """Sets a member of an element's JSON form. Those of one name become an array."""
    if name not in members:
        members[name] = value
    elif type(members[name]) is list:
        members[name].append(value)
    else:
        members[name] = [members[name], value]
