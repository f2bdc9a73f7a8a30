"""A whole run after `sequence_by` was changed."""

from tests.readers.support import columns


def configure(zone, sequence):
    operations = {"insert": ["c"], "update": ["u"], "delete": ["d"]}
    cdc = {"keys": ["id"], "sequence_by": sequence, "operation_column": "op", "operations": operations}
    zone.configure(write_mode="cdc", cdc=cdc, columns=columns(id="integer", seq="integer!", lsn="integer!"))


def test_the_run_stops_until_the_table_is_dropped_and_no_deleted_row_returns(zone):
    configure(zone, "seq")
    zone.drop("a.csv", "id,seq,lsn,op\n1,5,50,d\n2,6,60,c\n")
    zone.run()
    configure(zone, "lsn")
    zone.drop("b.csv", "id,seq,lsn,op\n1,4,40,c\n3,7,70,c\n")
    assert zone.run().error.code == "schema_mismatch"
    assert zone.ids() == [2]
    zone.sql("drop table items")
    zone.run()
    assert zone.ids() == [2, 3]
