"""Lives through a random sequence of events with the real product, and compares each result with the model.

A kill is an exception that nothing catches, with the release of claims turned off. That leaves both databases
as SIGKILL would, in a fraction of the time. `tests/faults` kills real processes.
"""

import gzip
import hashlib
import itertools
import json
import random
import shutil
import sqlite3
from contextlib import ExitStack, closing, contextmanager
from unittest import mock

from filedge_dagster import Project
from filedge_dagster.audit import queries
from filedge_dagster.audit.records import now
from filedge_dagster.audit.retention import prune
from filedge_dagster.audit.writer import StateWriter
from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.operations.reconcile import reconcile
from filedge_dagster.operations.repair import Repairs, can_be_accepted, requeue
from filedge_dagster.pipeline.archive.move import Mover
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.load import groups
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.storage.local import LocalFolder
from tests.model import model
from tests.model.model import HEADER, File, State, World
from tests.support.crash import STEPS
from tests.support.zone import event, put

KILLS = ["registered", "claimed", "written", "marked", "committed", "recording", "recorded", "concluding"]
MOVING = [(Mover, "_record"), (LocalFolder, "create"), (LocalFolder, "remove")]
COLUMNS = [
    {"source": name, "type": "string" if name == "name" else "integer"} for name in ("id", "lsn", "name")
]
CDC = {"keys": ["id"], "sequence_by": "lsn", "operation_column": "op"}
CDC["operations"] = {"update": ["u"], "delete": ["d"]}
VARIANTS = ["append", "append", "append", "ranges", "truncate", "dated", "mixed", "cdc"]


class Killed(BaseException):
    pass


class Differs(AssertionError):
    pass


class Sequence:
    """Files that grow, come back and reuse their names.

    `audit` is for `root / "audit.db"`. Sequences share it, since that saves compiling its SQL again.
    """

    def __init__(self, root, audit, seed):
        self.root, self.audit, self.random = root, audit, random.Random(seed)
        self.variant = VARIANTS[seed % len(VARIANTS)]
        self.mode = {"truncate": "truncate", "dated": "truncate", "cdc": "cdc"}.get(self.variant, "append")
        self.policy, self.pruning = self.choose_policy(), random.Random(f"prune {seed}")
        self.paths = (
            [f"d_2026-05-0{day}.csv" for day in (1, 2, 3)] if self.variant == "dated" else ["a", "b", "c"]
        )
        self.folder, self.ranges, self.accepted, self.sent, self.longer = {}, {}, set(), [], {}
        self.states, self.log, self.backups = {State()}, [f"seed {seed}: {self.variant}, {self.policy}"], {}
        self.numbers, self.runs, self.retry_cap = itertools.count(1), itertools.count(1), 50
        self.forks = self.variant == "cdc" or self.random.random() < 0.5
        """A sequence has either files that grow in two ways, or files that are cut in mid-line."""
        self.is_clean = True

    def live(self, steps):
        self.audit.close()
        shutil.rmtree(self.root, ignore_errors=True)
        (self.root / "landing").mkdir(parents=True)
        landings = (
            [self.drop] * 4 + [self.grow] * 5 + [self.copy] * 4 + [self.extend_another, self.upload_again]
        )
        landings += [self.delete, self.spoil, self.lie_or_mend, self.copy_folder, self.reconfigure]
        others = [self.retract, self.retract, self.reload, self.accept, self.empty_mount]
        others += [self.back_up, self.lose, self.lose, self.restore, self.restore]
        with mock.patch.object(groups, "GROUP_FILES", self.random.choice([1, 5000])):
            self.drop()
            self.run()
            self.back_up()
            for _ in range(steps):
                if (change := self.random.choice(landings + others)) in others and not self.is_clean:
                    self.run()
                change()
                if change in landings:
                    self.is_clean = False
                    self.random.choice([self.run] * 3 + [self.kill, lambda: None])()
                if self.pruning.random() < 0.2:
                    self.prune()
            self.run()
            self.check_rest()

    # What lands

    def fresh_rows(self, most=2):
        rows = ""
        for number in itertools.islice(self.numbers, self.random.randint(1, most)):
            key, op = (
                (self.random.randint(1, 4), self.random.choice("uud"))
                if self.mode == "cdc"
                else (number, "u")
            )
            rows += f"{key},{number},{op},name {number}\n"
        return rows

    def drop(self):
        text = HEADER if self.random.random() < 0.08 else HEADER + self.fresh_rows()
        if self.variant == "ranges" and text != HEADER:
            first = self.random.randint(0, 8)
            self.ranges[text] = first, first + len(model.lines(text)) - 1
        self.write(self.random.choice(self.paths), text)

    def grown(self, text):
        """A longer version. Without forks each text has one, which may be written with its last line cut."""
        if text == HEADER or self.forks:
            return text + self.fresh_rows()
        if text not in self.longer:
            self.longer[text] = whole = text + self.fresh_rows(1)
            if self.random.random() < 0.4:
                self.longer[text], self.longer[whole[:-4]] = whole[:-4], whole
        return self.longer[text]

    def grow(self):
        if self.folder:
            path = self.random.choice(sorted(self.folder))
            self.write(path, self.grown(self.folder[path].text))

    def extend_another(self):
        self.write(self.random.choice(self.paths), self.grown(self.random.choice(self.sent[-4:])))

    def copy(self):
        self.write(self.random.choice(self.paths), self.random.choice(self.sent[-5:]))

    def upload_again(self):
        if self.folder:
            path = self.random.choice(sorted(self.folder))
            whole = self.folder[path].text.splitlines(keepends=True)
            count = self.random.randint(1, len(whole))
            if count < len(whole):
                self.longer.setdefault("".join(whole[:count]), "".join(whole[: count + 1]))
            self.write(path, "".join(whole[:count]))

    def spoil(self):
        if self.folder:
            text = self.folder[path := self.random.choice(sorted(self.folder))].text
            self.write(path, (text if text.endswith("\n") else self.longer[text]) + "oops,0,u,x\n")

    def lie_or_mend(self):
        if self.variant in ("append", "dated", "cdc"):
            if lying := [path for path, file in sorted(self.folder.items()) if file.lies]:
                self.write(lying[0], self.folder[lying[0]].text)
            else:
                path = self.random.choice(self.paths)
                old = self.folder[path].text if path in self.folder else HEADER
                self.write(path, self.random.choice([old, self.grown(old)]), lies=True)

    def delete(self):
        if self.folder:
            path = self.random.choice(sorted(self.folder))
            self.log.append(f"delete {path}")
            del self.folder[path]
            for name in (path, f"{path}.manifest.json"):
                (self.root / "landing" / name).unlink(missing_ok=True)

    def copy_folder(self):
        self.log.append("copy the folder")
        shutil.copytree(self.root / "landing", self.root / "copy", copy_function=shutil.copyfile)
        shutil.rmtree(self.root / "landing")
        (self.root / "copy").rename(self.root / "landing")

    def write(self, path, text, lies=False):
        packed = self.random.random() < 0.15
        self.log.append(f"write {path} {text.removeprefix(HEADER)!r}{' gz' * packed}{' lies' * lies}")
        same = path in self.folder and self.folder[path].text == text
        self.folder[path] = File(text, lies, self.folder[path].arrival if same else None)
        self.sent.append(text)
        content = gzip.compress(text.encode(), mtime=len(self.log)) if packed else text
        put(self.root / "landing" / path, content, age=1000 - len(self.log))
        sidecar = self.root / "landing" / f"{path}.manifest.json"
        sidecar.unlink(missing_ok=True)
        if lies or text in self.ranges:
            span = dict(zip(("start_offset", "end_offset"), self.ranges.get(text, ()), strict=False))
            claims = {"content_sha256": "0" * 64} if lies else {"record_count": len(model.lines(text))}
            put(sidecar, json.dumps(event(span=span, at=None, **claims)))

    def choose_policy(self):
        choices = {"append": [None, None, "append", "replace", "fail"], "cdc": [None, "append", "fail"]}
        return self.random.choice([None] if self.variant == "mixed" else choices.get(self.mode, [None]))

    def reconfigure(self):
        self.retry_cap += 1
        if self.variant == "mixed":
            self.run()
            self.mode = "append" if self.mode == "truncate" else "truncate"
        self.policy = self.choose_policy()
        self.log.append(f"configure {self.mode}, {self.policy}")

    # Runs and repairs

    def runner(self):
        pipeline = {"dir": "landing", "format": "csv", "dest_table": "items", "columns": COLUMNS, "cdc": CDC}
        pipeline |= {"write_mode": self.mode, "on_reused_name": self.policy, "retry_cap": self.retry_cap}
        pipeline |= {"settle_seconds": 0, "on_new_column": "ignore"}
        project = Project(connector={"type": "sqlite", "path": "dest.db"}, pipelines={"feed": pipeline})
        return Runner(RunContext(project.anchored(self.root), "feed", self.audit))

    def world(self):
        return World(dict(self.folder), self.mode, self.policy, self.ranges, frozenset(self.accepted))

    def note_arrivals(self):
        number = next(self.runs)
        self.folder = {
            path: file._replace(arrival=file.arrival or number) for path, file in self.folder.items()
        }

    def run(self):
        self.note_arrivals()
        result = self.runner().run()
        self.log.append(f"run: {[(file.path, file.outcome, file.detail) for file in result.files]}")
        if result.error or any(file.detail.startswith("load_failed") for file in result.failures):
            self.fail(f"the run says {result.problems}")
        self.expect(
            {end for state in self.states for end in model.outcomes(state, self.world(), killed=False)}
        )
        self.is_clean = True

    def kill(self):
        self.note_arrivals()
        step, nth = self.random.choice(KILLS), self.random.choice([1, 1, 2])
        self.log.append(f"kill at {step} {nth}")
        try:
            with dying_at(step, nth):
                self.runner().run()
        except Killed:
            self.audit.close()
        self.expect(
            {end for state in self.states for end in model.outcomes(state, self.world(), killed=True)}
        )

    def repair(self, action, text):
        """Whether the repair was made."""
        self.log.append(f"{action} {text.removeprefix(HEADER)!r}")
        delivery_id = hashlib.sha256(text.encode()).hexdigest()
        try:
            getattr(Repairs(self.runner()), action)(delivery_id, None)
        except FiledgeError as error:
            self.log.append(str(error))
            return False
        return True

    def retract(self):
        if self.folder:
            text = self.folder[self.random.choice(sorted(self.folder))].text
            done = self.repair("retract", text)
            after = {state: state.retract(self.world(), text) for state in self.states}
            self.expect({new or state for state, new in after.items() if bool(new) == done})
            self.is_clean = False

    def reload(self):
        """Reloads a file that has no copy. The model does not say when that is refused, only what follows."""
        texts = [file.text for file in self.folder.values()]
        paths = [path for path, file in sorted(self.folder.items()) if texts.count(file.text) == 1]
        retracted = [
            p for p in paths if any(s.status(self.folder[p].text) == "retracted" for s in self.states)
        ]
        if paths:
            text = self.folder[path := self.random.choice(retracted or paths)].text
            done, world, time = self.repair("reload", text), self.world(), model.time_of(self.world(), path)
            if self.mode != "truncate":
                after = {model.add(state, world, path, reload=True) for state in self.states}
            else:
                after = {
                    s if s.status(text) == "live" else model.replace_table(s, world, path, time)
                    for s in self.states
                }
            self.expect(
                after if done else self.states | {state.refused(world, path) for state in self.states}
            )
            self.is_clean = False

    def accept(self):
        with self.audit.connect() as connection:
            found = [
                queries.requeueable(connection, queries.find(connection, path))
                for path in sorted(self.folder)
            ]
        ids = {hashlib.sha256(file.text.encode()).hexdigest(): file.text for file in self.folder.values()}
        stuck = [
            d.delivery_id for group in found for _, d in group if d.delivery_id in ids and can_be_accepted(d)
        ]
        if stuck := [delivery_id for delivery_id in stuck if not model.is_bad(ids[delivery_id])]:
            self.log.append(f"accept {ids[stuck[0]].removeprefix(HEADER)!r}")
            requeue(self.audit, "feed", stuck[:1], "it is right")
            self.accepted.add(ids[stuck[0]])
            self.run()

    def prune(self):
        """Prunes all that can be. The model knows nothing of it, since it must change no decision."""
        self.log.append(f"prune: {prune(self.audit, now())}")

    # Accidents

    def empty_mount(self):
        self.log.append("empty mount")
        folder, self.folder = self.folder, {}
        (self.root / "landing").rename(self.root / "away")
        (self.root / "landing").mkdir()
        self.run()
        (self.root / "landing").rmdir()
        (self.root / "away").rename(self.root / "landing")
        self.folder = {path: file._replace(arrival=None) for path, file in folder.items()}
        self.run()

    def files_of(self, database):
        self.audit.close()
        return [path for path in self.root.glob(f"{database}.db*") if path.suffix != ".lock"]

    def back_up(self):
        self.log.append("back up")
        self.backups["folder"] = dict(self.folder)
        for database in ("audit", "dest"):
            self.backups[database] = {path: path.read_bytes() for path in self.files_of(database)}

    def replace_files(self, database, contents):
        for path in self.files_of(database):
            path.unlink()
        for path, content in contents.items():
            path.write_bytes(content)
        if database == "audit":
            # When a file that is not loaded first came is history, and goes with the audit.
            seen = self.backups["folder"] if contents else {}
            for path, file in self.folder.items():
                is_known = path in seen and seen[path].text == file.text
                self.folder[path] = file._replace(arrival=seen[path].arrival if is_known else None)

    def lose(self):
        what = self.random.choice(["audit", "dest", "items", "_filedge_markers"])
        if (what == "audit" and not self.accepted_are_loaded()) or (
            what[0] == "_" and self.mode == "cdc" and not self.has_all_files()
        ):
            return
        self.log.append(f"lose {what}")
        if what in ("audit", "dest"):
            self.replace_files(what, {})
        else:
            self.sql(f"drop table if exists {what}")
        if what in ("dest", "items"):
            self.states = {state.lose_table() for state in self.states}
        self.after_accident()

    def restore(self):
        what = self.random.choice(["audit", "dest"])
        if self.has_all_files() if what == "dest" else self.accepted_are_loaded():
            self.log.append(f"restore {what}")
            self.replace_files(what, self.backups[what])
            if what == "dest" and self.random.random() < 0.3:
                self.log.append("without its markers")
                self.sql("drop table if exists _filedge_markers")
            if what == "dest":  # Whichever rows it loads again, it may take them from any copy.
                self.states |= {state.lose_table() for state in self.states}
            self.run()

    def after_accident(self):
        if self.mode != "truncate" and self.random.random() < 0.5:
            self.random.choice([self.grow, self.drop, self.copy, self.delete])()
        self.run()

    def accepted_are_loaded(self):
        return all(state.status(text) == "live" for text in self.accepted for state in self.states)

    def has_all_files(self):
        """Whether every live delivery could be loaded again."""
        return all(
            any(
                state.names.get(path) == text == file.text and not file.lies
                for path, file in self.folder.items()
            )
            for state in self.states
            for text in state.live()
            if state.records[text].rows
        )

    # Comparing

    def sql(self, statement):
        with closing(sqlite3.connect(self.root / "dest.db", isolation_level=None)) as connection:
            return connection.execute(statement).fetchall()

    def expect(self, states):
        exists = self.sql("select 1 from sqlite_master where name = 'items'")
        rows = sorted(self.sql("select id, name from items")) if exists else []
        self.states = {state for state in states if state.table(self.mode) == rows}
        if not self.states:
            self.fail(f"the table has {rows}; the model allows {[s.table(self.mode) for s in states]}")

    def check_rest(self):
        """After a whole run, nothing is left to do, and the audit agrees with the table."""
        runner = self.runner()
        with runner.context.reading() as session:
            stuck = [d for d in session.deliveries.unfinished() if d.state != "FAILED" and not d.held]
        lost = any(record.lost for state in self.states for record in state.records.values())
        differences = [] if lost else reconcile(runner).findings
        if stuck or differences or runner.format.pending_work():
            self.fail(f"left over: {stuck}, {differences}, {runner.format.pending_work()}")

    def fail(self, message):
        raise Differs("\n".join([*self.log, message]))


@contextmanager
def dying_at(step, nth):
    calls = itertools.count(1)

    def fatal(function):
        def wrapper(*arguments, **keywords):
            result = function(*arguments, **keywords)
            if next(calls) == nth:
                raise Killed
            return result

        return wrapper

    with ExitStack() as patches:
        patches.enter_context(mock.patch.object(StateWriter, "release", lambda *_: None))
        for owner, name in MOVING if step == "moving" else STEPS[step]:
            patches.enter_context(mock.patch.object(owner, name, fatal(getattr(owner, name))))
        yield
