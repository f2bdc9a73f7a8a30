"""Whatever a sidecar holds, and whatever a pattern says, the answer is a verdict."""

import copy
import fnmatch
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from filedge_dagster import load_project
from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.records import Sighting, now
from filedge_dagster.completeness.chains import Chains
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.paths import natural_order
from filedge_dagster.manifests.claims import FALSE_CLAIMS
from filedge_dagster.manifests.sidecar.reading import check_sidecar
from filedge_dagster.operations.repair import requeue
from filedge_dagster.storage import open_folder
from filedge_dagster.storage.scan import matcher
from tests.support.zone import event, rows_csv

fuzz = settings(
    max_examples=400, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
SOUND = event(
    span={"topic": "t", "partition": 0, "start_offset": 1, "end_offset": 2, "cursor_end": "b"},
    manifest_version="1",
    record_count=2,
    started_at="2026-06-01T11:00:00Z",
    content_sha256="00",
) | {"outputs": [{"name": "a.csv", "outputFacets": {"outputStatistics": {"rowCount": 2, "size": 9}}}]}
AWKWARD = [
    *("", " ", "\0", "\ud800", "0001-01-01T00:00:00+23:59", "2026-06-01T12:00[Nowhere/Land]", "x" * 5000),
    *("2026-06-01T12:00[Europe]", "https://me:pw@host/?token=1", 2**63, 10**400, -1, 1e308, True),
]
VALUES = st.recursive(
    st.sampled_from(AWKWARD) | st.none() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "token"]), inner),
    max_leaves=3,
)


def places(node, path=()):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield (*path, key)
            yield from places(node[key], (*path, key))


def with_value(place, value):
    document = node = copy.deepcopy(SOUND)
    for key in place[:-1]:
        node = node[key]
    node[place[-1]] = value
    return json.dumps(document).encode()


@st.composite
def damaged(draw):
    content = bytearray(json.dumps(SOUND).encode(draw(st.sampled_from(["utf-8", "utf-16", "utf-32-be"]))))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        content[start : start + draw(st.integers(0, 9))] = draw(st.binary(max_size=4))
    return bytes(content)


@pytest.fixture
def audit(tmp_path):
    with Audit(f"sqlite:///{tmp_path}/audit.db") as opened:
        yield opened


@fuzz
@given(st.builds(with_value, st.sampled_from(list(places(SOUND))), VALUES) | damaged())
def test_any_sidecar_gives_a_verdict_that_can_be_stored_and_chained(tmp_path, audit, content):
    (tmp_path / "a.csv.manifest.json").write_bytes(content)
    provenance, findings = check_sidecar(open_folder(tmp_path), "a.csv", Limits(), ("00", 9))
    assert provenance.manifest_version or [f.severity for f in findings] == ["error"]
    assert all(finding.path.endswith("a.csv.manifest.json") for finding in findings)
    sighting = Sighting("a.csv", "00", 9, now(), findings=findings, provenance=provenance)
    with audit.writing("orders") as session:
        session.sightings.add([sighting])
    Chains([sighting]).notices()
    assert ":pw@" not in json.dumps([provenance.payload, provenance.producer, provenance.source])


def test_awkward_values_in_every_field_stop_no_run(any_zone):
    any_zone.configure(on_overlap="warn")
    sidecars = [with_value(place, value) for place in places(SOUND) for value in AWKWARD]
    for number, sidecar in enumerate(sidecars):
        any_zone.drop(f"{number}.csv", rows_csv(number), sidecar)
    result = any_zone.run()
    assert {problem.partition(":")[0] for problem in result.problems} <= FALSE_CLAIMS
    with Audit(load_project(any_zone.file).audit_db_url) as audit:
        requeue(
            audit, "orders", [failure.content_hash for failure in result.failures], "the claims are invented"
        )
    assert (any_zone.run().problems, len(any_zone.ids()), any_zone.pending_work()) == ([], len(sidecars), {})
    assert any_zone.call("status").exit_code == 0


PART = st.text("ab.-*?[]!^\\(+$\n", min_size=1, max_size=5).filter(lambda part: "**" not in part)
NAME = st.text("ab-[]!^\\(+$\n", min_size=1, max_size=3)


def globs(pattern, path):
    if not pattern or not path:
        return not pattern and not path
    if pattern[0] == "**":
        return len(pattern) == 1 or globs(pattern[1:], path) or globs(pattern, path[1:])
    return fnmatch.fnmatchcase(path[0], pattern[0]) and globs(pattern[1:], path[1:])


@settings(fuzz, max_examples=1000)
@given(
    st.lists(PART | st.sampled_from(["*", "**"]), min_size=1, max_size=3),
    st.lists(NAME, min_size=1, max_size=3),
)
def test_a_pattern_matches_as_fnmatch_does_part_by_part(pattern, path):
    itself = [part.replace("*", "a").replace(".", "b") for part in pattern]
    for parts in (path, itself):
        assert matcher("/".join(pattern))("/".join(parts)) == globs(pattern, parts)


@fuzz
@given(st.lists(st.text("a1٣²9/.", max_size=6)))
def test_any_names_can_be_ordered(names):
    backwards = names[::-1]
    assert sorted(names, key=natural_order) == sorted(backwards, key=natural_order)
