"""Lives through a random history of a dated feed, with wrappings, companions, corrections and an archive."""

import bz2
import gzip
import hashlib
import itertools
import lzma
import random
import shutil
from collections import Counter
from contextlib import suppress
from unittest import mock

from filedge_dagster import Project
from filedge_dagster.audit.records import now
from filedge_dagster.audit.retention import prune
from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.core.row_keys import ANY_HASH, RowKey
from filedge_dagster.destinations import open_table
from filedge_dagster.operations.lookup import find_delivery
from filedge_dagster.operations.reconcile import reconcile
from filedge_dagster.operations.repair import Repairs
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.load import groups
from filedge_dagster.pipeline.runner import Runner
from tests.model.feed_model import BAD_ROW, HEADER, FeedFile, Model
from tests.model.sequences import KILLS, Differs, Killed, dying_at
from tests.support.feeds import DAY, PATH_REGEX
from tests.support.wrappings import tarred, zipped
from tests.support.zone import COLUMNS, put

MODES = ["append", "by_day", "replace_by", "upsert", "replace_by", "by_day", "replace_by", "append"]
COMPRESSIONS = [bytes, bytes, bytes, gzip.compress, bz2.compress, lambda data: lzma.compress(data, preset=0)]
CONNECTORS = {
    "sqlite": lambda root: {"type": "sqlite", "path": str(root / "dest.db")},
    "delta": lambda root: {"type": "delta", "path": str(root)},
    "iceberg": lambda root: {
        "type": "iceberg",
        "catalog": {"uri": f"sqlite:///{root}/catalog.db", "warehouse": f"file://{root}"},
        "namespace": "raw",
    },
}


class FeedSequence:
    def __init__(self, root, audit, seed, connector):
        self.root, self.audit, self.random = root, audit, random.Random(seed)
        self.pruning = random.Random(f"prune {seed}")
        self.mode = MODES[seed % len(MODES)]
        self.archives, self.awaits = self.random.random() < 0.5, self.random.random() < 0.25
        self.connector = CONNECTORS[connector](root / "dest")
        self.log = [f"seed {seed}: {self.mode}, archives: {self.archives}, awaits: {self.awaits}"]
        self.files, self.landed, self.texts = {}, {}, []
        self.models, self.numbers, self.is_clean = {Model(self.mode)}, itertools.count(1), True
        self.unused = {day: self.random.sample(range(28), 28) for day in (0, 1, 2)}
        """The versions that each day has not had, and under 0 the days that no upsert has had."""

    def live(self, steps):
        self.audit.close()
        shutil.rmtree(self.root, ignore_errors=True)
        for folder in ("landing", "dest"):
            (self.root / folder).mkdir(parents=True)
        landings = [self.drop] * 6 + [self.mend, self.mend]
        others = [self.lose_audit, self.lose_table, self.reload_all]
        others += [] if self.mode == "upsert" else [self.retract, self.retract, self.reload, self.reload]
        with mock.patch.object(groups, "GROUP_FILES", self.random.choice([1, 5000])):
            for _ in range(steps):
                if (change := self.random.choice(landings + others)) in others and not self.is_clean:
                    self.run()
                change()
                if change in landings:
                    self.is_clean = False
                    self.random.choice([self.run, self.kill, lambda: None, lambda: None])()
                if self.pruning.random() < 0.3:
                    self.prune()
            self.run()
            self.check_rest()

    # What lands

    def text(self, keys):
        """A new text, or one that was sent before. Under `upsert` its keys are taken from `keys`."""
        if self.texts and self.random.random() < 0.45 and self.mode != "upsert":
            return self.random.choice(self.texts[-4:])
        numbers = itertools.islice(self.numbers, self.random.randint(1, 2))
        lines = (f"{keys.pop() if self.mode == 'upsert' else n},name {n}\n" for n in numbers)
        self.texts.append(HEADER + "".join(lines))
        return self.texts[-1]

    def drop(self):
        chance, keys, turn = self.random.random, self.random.sample(range(6), 6), next(self.numbers)
        texts = tuple(self.text(keys) for _ in range(self.random.choice([1, 1, 2, 3])))
        single = [file.texts for file in self.files.values() if len(file.texts) == 1]
        if self.mode == "upsert" and single and chance() < 0.25:
            texts = self.random.choice(single)
        elif chance() < 0.12:
            texts = (*texts[:-1], f"{HEADER}{turn},name\n{BAD_ROW}")
        day = self.unused[0].pop() + 1 if self.mode == "upsert" else self.random.choice([1, 1, 2])
        version = 0 if self.mode == "upsert" else self.unused[day].pop()
        companion = self.random.choice([None, None, "true", "false", "awaited" if self.awaits else None])
        rivals = [file for file in self.files.values() if file.day == day and file.is_admitted]
        if is_tie := self.mode == "replace_by" and rivals and chance() < 0.15:
            version, companion = self.random.choice(rivals).version, None
            self.run()  # So that this one arrives later.
        name = f"f{turn}_202605{day:02}" + (f"_v{version}" if version else "")
        members = {f"m{place}.csv": text.encode() for place, text in enumerate(texts)}
        wrap = self.random.choice([zipped, tarred]) if texts[1:] or chance() < 0.2 else None
        self.landed[name] = self.random.choice(COMPRESSIONS)(wrap(members) if wrap else texts[0].encode())
        put(self.root / "landing" / name, self.landed[name])
        self.write_companions(name, FeedFile(texts, day, version, turn, companion))
        if is_tie:
            self.run()

    def mend(self):
        if stuck := [name for name, file in self.files.items() if file.companion in ("false", "awaited")]:
            name = self.random.choice(stuck)
            self.write_companions(name, self.files[name]._replace(companion="true"))

    def write_companions(self, name, file):
        self.log.append(f"land {name} {[text.removeprefix(HEADER) for text in file.texts]} {file.companion}")
        self.files[name] = file
        if file.companion in ("true", "false"):
            digest = hashlib.sha256(self.landed[name] if file.companion == "true" else b"").hexdigest()
            put(self.root / "landing" / f"{name}.sha256", digest, age=1000 - len(self.log))
        if self.awaits and file.companion != "awaited":
            put(self.root / "landing" / f"{name}.ok", "")

    # Runs and repairs

    def runner(self):
        pipeline = {"dir": "landing", "format": "csv", "dest_table": "items", "columns": COLUMNS}
        pipeline |= {"settle_seconds": 0, "retry_cap": 50, "ready_file": "{name}.ok" if self.awaits else None}
        if self.archives:
            pipeline["after_load"] = {"move_to": "archive"}
        if self.mode in ("by_day", "replace_by"):
            pipeline |= {"columns": [*COLUMNS, DAY], "path_regex": PATH_REGEX}
        modes = {"replace_by": {"replace_by": ["day"]}, "upsert": {"write_mode": "upsert", "keys": ["id"]}}
        project = Project(connector=self.connector, pipelines={"feed": pipeline | modes.get(self.mode, {})})
        return Runner(RunContext(project.anchored(self.root), "feed", self.audit))

    def run(self):
        result = self.runner().run()
        self.log.append(f"run: {[(file.path, file.outcome, file.detail) for file in result.files]}")
        if result.error or any(self.files[file.path].is_admitted for file in result.failures):
            self.fail(f"the run says {result.problems}")
        rows, tables = self.rows(), {model: model.table(self.files.values()) for model in self.models}
        self.models, self.is_clean = {model for model in self.models if tables[model] == rows}, True
        if not self.models:
            self.fail(f"the table has {rows}; the model allows {list(tables.values())}")

    def kill(self, action=None):
        """Kills a run or a repair. The table must then hold whole files, once, and no file may be gone."""
        step, nth = (
            self.random.choice(KILLS + ["moving"] * 3 * self.archives),
            self.random.choice([1, 1, 2, 3]),
        )
        self.log.append(f"kill at {step} {nth}")
        try:
            with dying_at(step, nth):
                (action or self.runner().run)()
        except Killed:
            self.audit.close()
        rows = self.rows()
        keys = Counter(row[0] if self.mode == "upsert" else row for row in rows)
        versions = {f.day: [] for f in self.files.values()}
        for file in self.files.values():
            versions[file.day].append(Model(self.mode).table([file]))
        is_mixed = self.mode == "replace_by" and any(
            [row for row in rows if row[2] == day] not in [[], *tables] for day, tables in versions.items()
        )
        if is_mixed or max(keys.values(), default=0) > 1:
            self.fail(f"after the kill the table has {rows}")
        self.check_files(is_at_rest=False)

    def repair(self, action):
        if not (admitted := [name for name, file in self.files.items() if file.is_admitted]):
            return
        retracted = [
            n for n in admitted if any(m.delivery(self.files[n]) in m.retracted for m in self.models)
        ]
        name = self.random.choice((action == "reload" and retracted) or admitted)
        self.log.append(f"{action} {name}")
        after = {getattr(model, action)(self.files[name]) for model in self.models}
        delivery = self.delivery_of(name)

        def make():
            try:
                getattr(Repairs(self.runner()), action)(delivery.delivery_id, None)
            except FiledgeError as error:
                self.log.append(str(error))
                if not (self.mode == "replace_by" and action == "reload" and after == self.models):
                    raise

        if self.random.random() < 0.3:
            self.models |= after
            self.kill(make)
            self.run()
            if len(self.models) > 1:  # The table does not show whether it was made, so it is made again.
                self.models = after
                with suppress(FiledgeError):
                    getattr(Repairs(self.runner()), action)(delivery.delivery_id, None)
        else:
            make()
            self.models = after
            if self.rows() not in [model.table(self.files.values()) for model in after]:
                self.fail(f"after the repair the table has {self.rows()}")
        self.run()

    def delivery_of(self, name):
        """The name of an archived copy may have gone with the audit, so the other copies' are tried too."""
        model = Model(self.mode)
        for other, file in sorted(self.files.items(), key=lambda item: item[0] != name):
            if file.is_admitted and model.delivery(file) == model.delivery(self.files[name]):
                with suppress(FiledgeError):
                    return find_delivery(self.audit, other, ["feed"])[1]
        return self.fail(f"no file of the delivery {name} is known")

    def retract(self):
        self.repair("retract")

    def reload(self):
        self.repair("reload")

    def reload_all(self):
        self.log.append("reload all")
        if self.random.random() < 0.5:
            self.kill(lambda: Repairs(self.runner()).reload_all(None))
        else:
            Repairs(self.runner()).reload_all(None)
        self.run()

    def prune(self):
        """Prunes all that can be. The model knows nothing of it, since it must change no decision."""
        self.log.append(f"prune: {prune(self.audit, now())}")

    # Accidents

    def lose_audit(self):
        self.log.append("lose the audit")
        self.audit.close()
        for path in self.root.glob("audit.db*"):
            path.unlink()
        self.run()

    def lose_table(self):
        self.log.append("lose the destination")
        shutil.rmtree(self.root / "dest")
        (self.root / "dest").mkdir()
        self.run()

    # Comparing

    def rows(self):
        with open_table(self.runner().context.entry.connector, "items") as table:
            found = [row for batch in table.scan(RowKey(ANY_HASH)) for row in batch.to_pylist()]
        return sorted((row["id"], row["name"], row.get("day") and int(str(row["day"])[-2:])) for row in found)

    def check_files(self, is_at_rest):
        for name, content in self.landed.items():
            places = [p for p in (self.root / f / name for f in ("landing", "archive")) if p.exists()]
            kept = [path.parent.name for path in places if path.read_bytes() == content]
            file = self.files[name]
            if not kept or (
                is_at_rest and file.is_admitted and kept != ["archive" if self.archives else "landing"]
            ):
                self.fail(f"{name} is in {kept}")

    def check_rest(self):
        """After a whole run, nothing is left to do, and the audit agrees with the table."""
        self.check_files(is_at_rest=True)
        runner = self.runner()
        with runner.context.reading() as session:
            stuck = [d for d in session.deliveries.unfinished() if d.state != "FAILED"]
        differences = reconcile(runner, deep=self.random.random() < 0.25).findings
        if stuck or differences or runner.format.pending_work():
            self.fail(f"left over: {stuck}, {differences}, {runner.format.pending_work()}")

    def fail(self, message):
        raise Differs("\n".join([*self.log, message]))
