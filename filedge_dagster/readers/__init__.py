"""Reads the bytes of a file into typed Arrow tables. `Reader` is the entry point."""

from filedge_dagster.readers.contract import CODE_COLUMN as CODE_COLUMN
from filedge_dagster.readers.contract import DOUBTS as DOUBTS
from filedge_dagster.readers.contract import CodeColumn as CodeColumn
from filedge_dagster.readers.contract import ReadAgain as ReadAgain
from filedge_dagster.readers.contract import ReadReport as ReadReport
from filedge_dagster.readers.contract import RecordClaim as RecordClaim
from filedge_dagster.readers.contract import SourceFile as SourceFile
from filedge_dagster.readers.contract import WholeFile as WholeFile
from filedge_dagster.readers.origins.identity import header_values as header_values
from filedge_dagster.readers.origins.identity import path_values as path_values
from filedge_dagster.readers.reader import Reader as Reader
from filedge_dagster.readers.rows.control_totals import parse_total as parse_total
from filedge_dagster.readers.stream import RowStream as RowStream
