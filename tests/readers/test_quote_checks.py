"""The quick checks of CSV quoting agree with the full grammar, and keep line numbers true."""

from itertools import product

import pytest

from filedge_dagster.readers.formats.delimited import grammar
from filedge_dagster.readers.formats.delimited.grammar import CsvGrammar, Quotes
from tests.readers.support import refusal, rows


@pytest.mark.parametrize("delimiter", [",", " "])
def test_skipping_from_quote_to_quote_passes_nothing_that_the_full_check_refuses(delimiter, monkeypatch):
    rules = CsvGrammar(delimiter, True)
    texts = ["".join(signs).encode() + b"\n" for signs in product('a", \n', repeat=6) if '"' in signs]
    quickly_passed = [text for text in texts if rules._few_quotes.fullmatch(text)]
    monkeypatch.setattr(grammar, "_BYTES_PER_QUOTE", 10**9)
    assert {rules.quotes_of(text) for text in quickly_passed} == {Quotes.WITHIN_LINES}
    assert 100 < len(quickly_passed) < len(texts) / 2


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["plain", '"a, b"', '"two\nlines"'])
def test_empty_lines_count_in_the_line_of_a_later_error(small_blocks, end, name):
    lines = ["id,name", *(line for n in range(40) for line in (f"{n},{name}", "", "")), "oops,x", "41,y"]
    expected = 122 + 40 * name.count("\n")
    assert f"line {expected}: " in refusal(end.join(lines) + end)
    assert [row[0] for row in rows(end.join(lines[:-2]) + end)] == list(range(40))
