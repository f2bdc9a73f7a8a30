"""Invented feeds, each with the keys that `init` should propose and the rows that `run` should then load."""

import bz2
import gzip
import hashlib
import json
import lzma
from datetime import date
from typing import NamedTuple

import pyarrow as pa

from tests.readers.support import parquet_file
from tests.readers.typed_files import avro_file, orc_file
from tests.readers.workbook_files import Padded, ods, xls, xlsb
from tests.support.wrappings import tarred, zipped


class VendorFeed(NamedTuple):
    files: dict[str, str | bytes]
    rows: list[str]
    """Each row's values as text, with `|` between them."""
    keys: dict[str, str | None] = {}  # noqa: RUF012
    """For some keys, a part of the proposed value, or None for a key that must be absent."""
    comment: str = ""


def with_checksums(files, ending=".sha256"):
    digest = getattr(hashlib, ending[1:])
    return files | {name + ending: f"{digest(data).hexdigest()}  {name}\n" for name, data in files.items()}


def statement(*entries):
    def entry(ref, amount, *notes):
        texts = "".join(f"<Ustrd>{note}</Ustrd>" for note in notes)
        return f'<Ntry><Ref>{ref}</Ref><Amt Ccy="EUR">{amount}</Amt><Dtls><Rmt>{texts}</Rmt></Dtls></Ntry>'

    balances = "<Bal><Amt>1</Amt></Bal><Bal><Amt>2</Amt></Bal>"
    body = f"<Hdr><Id>1</Id></Hdr><Stmt>{balances}{''.join(entry(*each) for each in entries)}</Stmt>"
    return f'<?xml version="1.0"?><Document xmlns="urn:example">{body}</Document>'


def part(*ids):
    return parquet_file({"id": list(ids)})


SHEET = [["Stock"], [None], ["id", "zip", "counted"], [1, Padded(1234), date(2026, 5, 25)]]
FEEDS = {
    "zipped, with a trailer and a checksum": VendorFeed(
        with_checksums(
            {
                "SETTLE_20260525.zip": zipped({"s.csv": "id,amount\n1,10.25\n2,20.25\nTRL,2,30.50\n"}),
                "SETTLE_20260526.zip": zipped({"s.csv": "id,amount\n3,-1.00\nTRL,1,-1.00\n"}),
            }
        ),
        ["1|10.25|2026-05-25", "2|20.25|2026-05-25", "3|-1.00|2026-05-26"],
        {"trailer_record": r"(?P<record_count>[0-9]+),(?P<sum_amount>", "checksum_file": "{name}.sha256"},
    ),
    "header, detail and trailer records": VendorFeed(
        {
            "pay.dat": "H|20260525|ACME\r\nD|1|Ann|5.00\r\nD|2|Bo|7.50\r\nT|000002|12.50\r\n",
            "pay2.dat": "H|20260526|ACME\r\nD|3|Cy|1.00\r\nT|000001|1.00\r\n",
        },
        ["D|1|Ann|5.00|2026-05-25", "D|2|Bo|7.50|2026-05-25", "D|3|Cy|1.00|2026-05-26"],
        {"header_record": "(?P<day>", "trailer_record": "sum_column_4"},
    ),
    "several record types": VendorFeed(
        {"a.txt": "HDR,BANK,0001\nD,1,5.00,x\nA,note\nD,2,6.00,y\nD,3,1.00,z\nTRL,6\n"},
        ["D|1|5.00|x", "D|2|6.00|y", "D|3|1.00|z"],
        {"rows_matching": "^D,", "trailer_record": "line_count"},
        "not loaded",
    ),
    "a header record above the column names": VendorFeed(
        {"a.csv": "HDR;25.05.2026;2\nid;Net Amount\n1;1,50\n2;1.000,25\nTRAILER;1.001,75\n"},
        ["1|1.50", "2|1000.25"],
        {"header_record": "record_count", "trailer_record": "sum_Net_Amount"},
    ),
    "implied decimals": VendorFeed(
        {"a.csv": "id,amount\n1,001025\n2,002025\nTRL,2,30.50\n"}, ["1|10.25", "2|20.25"], {}, "decimals"
    ),
    "cents that the trailer sums": VendorFeed(
        {"a.csv": "id,amount\n1,001025\n2,002025\nTRL,2,00003050\n"},
        ["1|1025", "2|2025"],
        {},
        "implied_decimals",
    ),
    "a trailer in words": VendorFeed(
        {"a.csv": "id,town\n1,Ayr\n5,Ely\nRecord count: 2\n"},
        ["1|Ayr", "5|Ely"],
        {"trailer_record": "record_count"},
    ),
    "a control file": VendorFeed(
        {
            "a.csv": "id,amount\n1,1.50\n2,2.00\n",
            "a.ctl": "FILE=a.csv\nVERSION=1\nROWS=2\nTOTAL=3.50\n",
            "b.csv": "id,amount\n3,4.00\n",
            "b.ctl": "FILE=b.csv\nVERSION=1\nROWS=1\nTOTAL=4.00\n",
        },
        ["1|1.50", "2|2.00", "3|4.00"],
        {"control_file": "{stem}.ctl", "control_record": "ROWS=(?P<record_count>"},
    ),
    "a control file that names its file": VendorFeed(
        {"a.csv": "id,n\n1,5\n2,6\n4,6\n", "a.done": "4 a.csv\n"},
        ["1|5", "2|6", "4|6"],
        {"control_file": "{stem}.done", "control_record": "^(?P<line_count>[0-9]+) *.+?"},
    ),
    "records with numbers for types": VendorFeed(
        {"a.txt": "00;20260525\n10;1;5,00\n10;2;6,00\n99;2;11,00\n"},
        ["10|1|5.00|2026-05-25", "10|2|6.00|2026-05-25"],
        {"trailer_record": "99;(?P<record_count>"},
    ),
    "plain and zipped files beside a manual": VendorFeed(
        {"a.zip": zipped({"a.csv": "id,n\n1,5\n"}), "b.csv": "id,n\n2,5\n", "manual.pdf": "%PDF-1"},
        ["1|5", "2|5"],
    ),
    "XML with mixed content, and a day without records": VendorFeed(
        {"a.xml": "<d><at>1</at><r><t>x <b>y</b></t></r><r><t>z</t></r></d>", "b.xml": "<d><at>1</at></d>"},
        ['["z"]', '[{"b": "y", "#text": "x "}]'],
        {"records": "r"},
        "without rows",
    ),
    "a control file without figures": VendorFeed(
        {"a.csv": "id,town\n1,Ayr\n", "a.ctl": "sent\n"}, ["1|Ayr"], {"ready_file": "{stem}.ctl"}, "No number"
    ),
    "ready files, the last still to come": VendorFeed(
        {"a.csv.bz2": bz2.compress(b"id,n\n1,2\n"), "a.ok": "", "b.csv": "id,n\n3,4\n"},
        ["1|2"],
        {"ready_file": "{stem}.ok"},
        "will wait",
    ),
    "ready files for a few": VendorFeed(
        {"a.csv": "id,n\n1,2\n", "b.csv": "id,n\n3,4\n", "b.ok": "ok"},
        ["1|2", "3|4"],
        {"ready_file": None},
        "Only 1",
    ),
    "one list of checksums": VendorFeed(
        {"a.csv": b"id,n\n1,2\n", "MD5SUMS": hashlib.md5(b"id,n\n1,2\n").hexdigest() + " *a.csv\n"},
        ["1|2"],
        {"checksum_file": "MD5SUMS"},
    ),
    "Spark folders": VendorFeed(
        {
            "dt=2026-05-25/part-00000.snappy.parquet": part(1),
            "dt=2026-05-25/part-00001.snappy.parquet": part(2),
            "dt=2026-05-25/_SUCCESS": "",
            "dt=2026-05-26/part-00000.snappy.parquet": part(1),
            "dt=2026-05-26/_SUCCESS": "",
        },
        ["1|2026-05-25", "1|2026-05-26", "2|2026-05-25"],
        {"delivery": "folder", "ready_file": "_SUCCESS"},
    ),
    "one Spark export": VendorFeed(
        {"part-0.csv": "id,n\n1,2\n", "part-1.csv": "id,n\n3,4\n", "_SUCCESS": ""},
        ["1|2", "3|4"],
        {"delivery": "folder"},
    ),
    "a tar with a note in it": VendorFeed(
        {
            "2026/05/25/x.tar.xz": lzma.compress(
                tarred({"d/a.csv": "id,n\n1,2\n", "README.txt": "Hello there"})
            )
        },
        ["1|2|2026-05-25"],
        {"members": "*.csv"},
    ),
    "pages of an API": VendorFeed(
        {
            "page1.json": json.dumps(
                {"links": [{"rel": "x"}], "data": {"items": [{"id": 1}, {"id": 2}]}}, indent=1
            ),
            "page2.json.gz": gzip.compress(b'{"data": {"items": [{"id": 3}]}}'),
            "page3.json": '{"data": {"items": []}}',
        },
        ["1", "2", "3"],
        {"format": "json", "records": "data.items"},
        "'links'",
    ),
    "NDJSON with arrays, named .json": VendorFeed(
        {"a.json": '{"id": 1, "l": [{"a": 1}]}\n', "b.json": '{"id": 2, "l": []}\n{"id": 3, "l": []}\n'},
        ['1|[{"a": 1}]', "2|[]", "3|[]"],
        {"format": "ndjson"},
    ),
    "epochs in a JSON array": VendorFeed(
        {"a.json": '[{"user_id": 1779703200, "created_at": 1779703200123, "ts": 1779703200}]'},
        ["1779703200|2026-05-25 10:00:00.123+00|2026-05-25 10:00:00+00"],
        {"format": "json", "records": None},
        "since 1970",
    ),
    "bank statements in XML": VendorFeed(
        {"a.xml": statement((1, "1.50", "a", "b"), (2, "2.50")), "b.xml": statement((3, "3.00", "c"))},
        ['1|1.50|EUR|["a", "b"]', "2|2.50|EUR", '3|3.00|EUR|["c"]'],
        {"records": "Ntry"},
        "'Bal'",
    ),
    "an XML file of one record": VendorFeed(
        {"a.xml": '<rows><row id="1" town="Ayr"/></rows>'}, ["1|Ayr"], {"records": "row"}, "Check this"
    ),
    "Avro": VendorFeed(
        {"a.avro": avro_file({"id": "long"}, [{"id": 1}], codec="snappy")}, ["1"], {"columns": None}
    ),
    "ORC": VendorFeed({"000000_0": orc_file(pa.table({"id": [1]}))}, ["1"], {"format": "orc"}),
    **{
        write.__name__: VendorFeed({f"a.{write.__name__}": write(S=SHEET)}, ["1|01234|2026-05-25"])
        for write in (xls, xlsb, ods)
    },
    "values from a spreadsheet": VendorFeed(
        {
            "a.csv": 'Order Date,Price,Qty,Note,Posted On\n46023,"$1,234.50",-,-,20260525\n'
            "46024,($2.00),3,for $5,20260526\n"
        },
        ["2026-01-01|1234.50|-|2026-05-25", "2026-01-02|-2.00|3|for $5|2026-05-26"],
        {},
        "missing value",
    ),
    "two currencies": VendorFeed({"a.csv": "id,price\n1,$1.00\n2,€2.00\n"}, ["1|$1.00", "2|€2.00"]),
    "equal balances": VendorFeed(
        dict.fromkeys(("bal_25-05-2026.csv", "bal_26-05-2026.csv"), "id,n\n1,2\n"),
        ["1|2|2026-05-25", "1|2|2026-05-26"],
    ),
    "a file sent again on the next day": VendorFeed(
        dict.fromkeys(("s_20260525.csv", "s_20260526.csv"), "id,sold\n1,2026-05-24\n"),
        ["1|2026-05-24"],
        {"path_regex": None},
        "load twice",
    ),
    "monthly files": VendorFeed(
        {"m_2026-04.csv": "id,n\n1,2\n", "m_2026-05.csv": "id,n\n1,3\n"}, ["1|2|2026-04", "1|3|2026-05"]
    ),
    "a name without the date": VendorFeed(
        {"s_20260525.csv": "id,n\n1,2\n", "s_latest.csv": "id,n\n3,4\n"},
        ["1|2", "3|4"],
        {"path_regex": None},
        "has none",
    ),
    "dates of two readings": VendorFeed(
        {"s_03042026.csv": "id,n\n1,2\n"}, ["1|2"], {"path_regex": None}, "%m%d%Y"
    ),
    "numbers that are no dates": VendorFeed(
        {"s_2026052599123.csv": "id,n\n1,2\n"}, ["1|2"], {"path_regex": None}
    ),
    "a correction": VendorFeed(
        {"s_20260525.csv": "id,day\n1,Mon\n", "s_20260525_v2.csv": "id,day\n2,Mon\n"},
        ["2|Mon|2026-05-25"],
        {"replace_by": "file_day"},
    ),
    "keys that look like labels": VendorFeed(
        {"a.csv": "H,W,D\n1,2,3\n9,2,1\n", "b.csv": "H,W,D\n4,5,6\n99,1,1\n"},
        ["1|2|3", "4|5|6", "9|2|1", "99|1|1"],
        {"header_record": None, "trailer_record": None},
    ),
    "a last row that starts like a trailer": VendorFeed(
        {"a.csv": "kind,n\nTruck,4\nVan,7\nTrailer,31\n"},
        ["Trailer|31", "Truck|4", "Van|7"],
        {"trailer_record": None},
    ),
}
