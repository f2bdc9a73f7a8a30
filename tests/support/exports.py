"""A project whose entry `shop` has many Rivet exports."""

from tests.support.rivet import Export
from tests.support.zone import Zone


class Exports:
    def __init__(self, root):
        self.zone = Zone(root, {"type": "sqlite", "path": "warehouse.sqlite"})
        self.path = root / "exports"
        self.path.mkdir()
        self.configure()

    def __getitem__(self, folder):
        return Export(self.path / folder, folder, folder)

    def configure(self, **keys):
        entry = {"dir": "exports", "dest_table": "raw_{export}", "settle_seconds": 0, **keys}
        self.zone.set(pipelines={}, rivet={"shop": entry})

    def tables(self):
        """The ids in each table."""
        names = self.zone.sql("select name from sqlite_master where type = 'table'")
        return {name: self._ids(name) for (name,) in names if not name.startswith("_filedge")}

    def _ids(self, table):
        return [row[0] for row in self.zone.sql(f'select id from "{table}" order by 1')]

    def findings(self):
        return {(finding["code"], finding["path"]) for finding in self.zone.ask("status")["findings"]}
