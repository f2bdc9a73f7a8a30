import hashlib
import io

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers import ReadAgain, Reader, SourceFile


def columns(**types):
    """`id` is required, as is any type that ends in `!`."""
    return [
        {"source": name, "type": kind.rstrip("!"), "required": name == "id" or kind.endswith("!")}
        for name, kind in types.items()
    ]


def outside(origin, name, kind, **keys):
    """A column whose value comes from outside the rows."""
    return {"from": origin, "source": name, "type": kind, **keys}


ID_NAME = columns(id="integer", name="string")


def source(content, name="a.csv"):
    content = content.encode() if isinstance(content, str) else content
    return SourceFile(name, hashlib.sha256(content).hexdigest(), content)


def reader(declared=ID_NAME, codes=None, **settings):
    return Reader(ReadSettings(**{"format": "csv", "columns": declared, **settings}), codes=codes)


def tuples(table):
    table.validate(full=True)
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def rows_of(reading):
    return tuples(reading.table.slice(reading.start, reading.report.rows))


def read(content, declared=ID_NAME, name="a.csv", accepted=False, **settings):
    """The rows and the report of a file that is streamed as the engine streams it."""
    whole = source(content, name)
    stream = reader(declared, **settings).open(
        whole._replace(content=io.BytesIO(whole.content), accepted=accepted)
    )
    try:
        batches = list(stream.batches())
    except ReadAgain:
        batches = list(stream.batches())
    rows = [row for batch in batches for row in tuples(batch)]
    assert stream.report.rows == len(rows)
    return rows, stream.report


def rows(content, declared=ID_NAME, **settings):
    return read(content, declared, **settings)[0]


def refusal(content, declared=ID_NAME, **settings):
    with pytest.raises(BadInput) as caught:
        read(content, declared, **settings)
    return str(caught.value)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, lines in sheets.items():
        sheet = book.create_sheet(title)
        for line in lines:
            sheet.append(line)
    return saved(book)


def saved(book):
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()


def parquet_file(table, **options):
    out = io.BytesIO()
    parquet.write_table(pa.table(table), out, **options)
    return out.getvalue()
