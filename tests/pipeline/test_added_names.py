"""Under `on_new_column: add`, a name is one column whatever its letter case, spaces, `_` and `-`."""

from tests.support.feeds import ID


def test_spellings_of_an_added_column_are_joined(zone):
    zone.configure(columns=[ID], on_new_column="add")
    zone.drop("a.csv", "id,zip_code\n1,a\n")
    zone.drop("b.csv", "id,Zip Code\n2,b\n")
    zone.run()
    zone.drop("c.csv", "id,ZIP-CODE\n3,c\n")
    zone.drop("d.csv", "id,zip_code,zipcode\n4,d,e\n")
    zone.run()
    assert zone.rows("id, zip_code, zipcode") == [
        (1, "a", None),
        (2, "b", None),
        (3, "c", None),
        (4, "d", "e"),
    ]
