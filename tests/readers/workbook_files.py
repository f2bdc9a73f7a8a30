"""Writes .xls files with xlwt, and the least that makes an .xlsb or .ods file, from rows of values."""

import io
import struct
import zipfile
from datetime import date
from typing import NamedTuple
from xml.sax.saxutils import escape

import xlwt

DIV_0 = object()


class Padded(NamedTuple):
    """A number in the format 00000."""

    number: int


def xls(**sheets):
    book, out = xlwt.Workbook(), io.BytesIO()
    styles = {date: xlwt.easyxf(num_format_str="yyyy-mm-dd"), Padded: xlwt.easyxf(num_format_str="00000")}
    for name, rows in sheets.items():
        sheet = book.add_sheet(name)
        for at, column, value in _cells(rows):
            if value is DIV_0:
                sheet.row(at).set_cell_error(column, "#DIV/0!")
            else:
                style = styles.get(type(value), xlwt.Style.default_style)
                sheet.write(at, column, value.number if type(value) is Padded else value, style)
    book.save(out)
    return out.getvalue()


def xlsb(**sheets):
    tabs = [struct.pack("<II", 0, at + 1) + _wide(f"r{at}") + _wide(name) for at, name in enumerate(sheets)]
    links = "".join(f'<Relationship Id="r{at}" Target="worksheets/s{at}.bin"/>' for at in range(len(sheets)))
    formats = [(615, struct.pack("<I", 1)), (44, struct.pack("<H", 164) + _wide("00000")), (616, b"")]
    styles = [(617, struct.pack("<I", 3)), *((47, struct.pack("<HH12x", 0, n)) for n in (0, 14, 164))]
    main = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument"
    parts = {
        "_rels/.rels": f'<Relationships><Relationship Id="r" Type="{main}" Target="xl/workbook.bin"/>'
        "</Relationships>",
        "xl/workbook.bin": _records(
            [*((156, tab) for tab in tabs), (144, b""), (157, bytes(26)), (132, b"")]
        ),
        "xl/_rels/workbook.bin.rels": f"<Relationships>{links}</Relationships>",
        "xl/styles.bin": _records([*formats, *styles, (618, b"")]),
    }
    for number, rows in enumerate(sheets.values()):
        records = [(129, b""), (148, bytes(16)), (145, b"")]
        for at, column, value in _cells(rows):
            kind, style, body = _xlsb_cell(value)
            records += [(0, struct.pack("<I13x", at)), (kind, struct.pack("<II", column, style) + body)]
        parts[f"xl/worksheets/s{number}.bin"] = _records([*records, (146, b""), (130, b"")])
    return _zipped(parts)


def ods(**sheets):
    def table(rows):
        return "".join(f"<table:table-row>{''.join(map(ods_cell, row))}</table:table-row>" for row in rows)

    return ods_of(**{name: table(rows) for name, rows in sheets.items()})


def ods_of(**tables):
    """An .ods file with this XML inside each table."""
    body = "".join(f'<table:table table:name="{name}">{xml}</table:table>' for name, xml in tables.items())
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    content = (
        f'<office:document-content {spaces} xmlns:calcext="urn:calcext"><office:body><office:spreadsheet>'
        f"{body}</office:spreadsheet></office:body></office:document-content>"
    )
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return _zipped({"mimetype": kind, "META-INF/manifest.xml": "<manifest/>", "content.xml": content})


def ods_cell(value, more=""):
    if value is None:
        return f"<table:table-cell {more}/>"
    if value is DIV_0:
        kind, text = 'string" office:string-value="" calcext:value-type="error', "#DIV/0!"
    elif type(value) is Padded:
        kind, text = f'float" office:value="{value.number}', f"{value.number:05}"
    elif type(value) is date:
        kind, text = f'date" office:date-value="{value}', value
    else:
        kind, text = "string" if type(value) is str else f'float" office:value="{value}', escape(str(value))
    return f'<table:table-cell office:value-type="{kind}" {more}><text:p>{text}</text:p></table:table-cell>'


def _cells(rows):
    return [(at, c, value) for at, row in enumerate(rows) for c, value in enumerate(row) if value is not None]


def _xlsb_cell(value):
    if value is DIV_0:
        return 3, 0, b"\x07"
    if type(value) is str:
        return 6, 0, _wide(value)
    if type(value) is date:
        return 5, 1, struct.pack("<d", (value - date(1899, 12, 30)).days)
    return (5, 2, struct.pack("<d", *value)) if type(value) is Padded else (5, 0, struct.pack("<d", value))


def _wide(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def _records(records):
    def number(n):
        return bytes([n]) if n < 128 else bytes([n & 127 | 128, n >> 7])

    return b"".join(number(kind) + number(len(body)) + body for kind, body in records)


def _zipped(parts):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return out.getvalue()
