"""The resources in a user's own definitions, with and without a project."""

import dagster as dg
import pytest
from dagster._core.remote_representation.external_data import RepositorySnap

import filedge_dagster as fd
from tests.support import corpus, moose, precept
from tests.support.deployment import QUIET, materialize, metadata
from tests.support.rivet import Export, flip_byte, orders, parts_of
from tests.support.site import unhappy
from tests.support.zone import put, rows_csv

KINDS = {
    fd.RivetResource: (lambda folder: Export(folder).full(orders([1, 2])), "it/export"),
    fd.PreceptResource: (lambda folder: precept.write(folder, precept.manifest()), "it/billing/write"),
    fd.MooseResource: (lambda folder: moose.write(folder, moose.manifest()), "it/manifest"),
    fd.CorpusResource: (corpus.write, "it/manuals"),
    fd.PipelineResource: (lambda folder: put(folder / "a.csv", rows_csv(1)), "it/landed"),
}


@pytest.fixture
def there(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "there").mkdir()
    return tmp_path / "there"


def own_definitions(resource, **options):
    options = {"check_specs": resource.get_check_specs(), **options}

    @dg.multi_asset(specs=resource.get_asset_specs(), required_resource_keys={"it"}, **options)
    def own(context: dg.AssetExecutionContext):
        yield from context.resources.it.get_events(context)

    return dg.Definitions([own], resources={"it": resource})


@pytest.mark.parametrize("kind", KINDS)
def test_specs_and_events_need_no_project_and_write_nothing(there, kind):
    write, key = KINDS[kind]
    write(there)
    resource = kind(dir=there, name="it", settle_seconds=0)
    events, specs = list(resource.get_events()), resource.get_asset_specs()
    made = {e.asset_key.to_user_string() for e in events if isinstance(e, dg.AssetMaterialization)}
    results = {e.asset_check_key: e.passed for e in events if isinstance(e, dg.AssetCheckEvaluation)}
    assert key in made <= {spec.key.to_user_string() for spec in specs}
    assert results == {check.key: True for check in resource.get_check_specs()}
    dg.Definitions.validate_loadable(dg.Definitions(specs))
    with dg.DagsterInstance.ephemeral() as instance:
        result = materialize(own_definitions(resource), instance)
        assert (result.success, len(result.get_asset_check_evaluations())) == (True, len(results))
        assert metadata(instance, key)
    assert [path.name for path in there.parent.iterdir()] == ["there"]


def test_an_own_asset_gets_each_write_once_and_only_what_it_selects(there):
    precept.write(there, precept.manifest())
    precept.write(there, precept.manifest("other", state="failed", workflow="meters"))
    defs = own_definitions(fd.PreceptResource(dir="there", name="it", settle_seconds=0), can_subset=True)
    with dg.DagsterInstance.ephemeral() as instance:
        assert unhappy(materialize(defs, instance, "it/billing")) == {}
        precept.write(there, precept.manifest("new", state="failed", workflow="unknown"))
        for _ in range(2):
            assert unhappy(materialize(defs, instance)) == {
                "meters verified": "ERROR",
                "manifest verified": "ERROR",
            }
        assert len(instance.fetch_materializations(dg.AssetKey(["it", "billing", "write"]), 9).records) == 1


def test_damage_shows_even_if_the_asset_declares_no_check(there):
    flip_byte(parts_of(Export(there).full(orders([1])))[0])
    defs = own_definitions(fd.RivetResource(dir="there", name="it", settle_seconds=0), check_specs=None)
    with dg.DagsterInstance.ephemeral() as instance:
        assert unhappy(materialize(defs, instance)) == {"export verified": "ERROR"}


@pytest.mark.parametrize(("keys", "added"), [({}, None), ({"audit_db_url": "sqlite:///own.db"}, 1)])
def test_only_an_audit_can_compare_an_ingestion_with_one_that_it_overwrote(there, keys, added):
    resource = fd.CorpusResource(dir="there", name="it", settle_seconds=0, **keys)
    for rows in (corpus.ROWS[1:], corpus.ROWS):
        corpus.write(there, rows)
        [event] = (
            e
            for e in resource.get_events()
            if isinstance(e, dg.AssetMaterialization) and "manuals" in e.asset_key.path
        )
    assert getattr(event.metadata.get("added"), "value", None) == added


def test_an_entrys_keys_and_a_translator_are_keywords(there):
    class Raw(fd.FiledgeTranslator):
        def get_asset_spec(self, data):
            return data.spec.replace_attributes(key=data.spec.key.with_prefix("raw"))

    Export(there).full(orders([1, 2]))
    resource = fd.RivetResource(dir="there", name="it", dest_table="t", settle_seconds=0, translator=Raw())
    assert next(resource.get_events()).asset_key.path == ["raw", "it", "export"]
    assert (resource.verify().ok, resource.run()["rows_committed"], resource.status()) == (True, 2, [])


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({}, "either dir or project"),
        ({"dir": "a", "project": "filedge.yaml"}, "either dir or project"),
        ({"dir": "a", "setle_seconds": 1}, "Did you mean 'settle_seconds'"),
        ({"dir": "a", "alerts": [{"to": ["json://127.0.0.1"]}]}, "need audit_db_url"),
        ({"project": fd.Project(moose={"it": {"dir": "a"}})}, "is a moose entry"),
        ({"project": fd.Project(), "settle_seconds": 1}, "beside project"),
    ],
)
def test_wrong_keywords_are_refused_with_their_cause(there, keys, cause):
    with pytest.raises(fd.FiledgeError, match=cause):
        fd.PreceptResource(name="it", **keys)


def test_a_missing_folder_fails_the_checks_and_then_raises(there):
    events = fd.MooseResource(dir="nowhere", name="it").get_events()
    assert [next(events).passed, next(events).passed] == [False, False]
    with pytest.raises(fd.FiledgeError, match="landing_unavailable"):
        next(events)


def test_no_secret_is_in_a_snapshot_or_a_repr_and_a_run_still_has_them(there):
    entry = {"dir": "memory://user:hush-1@host/runs", "storage_options": {"secret": "hush-2"}}
    connector = {"type": "postgres", "url": "postgresql://user:hush-3@127.0.0.1:1/db"}
    resources = {
        "a": fd.PreceptResource(name="it", **entry),
        "b": fd.RivetResource(name="it", project=fd.Project(connector=connector, rivet={"it": entry})),
    }

    @dg.asset
    def uses(a: fd.PreceptResource, b: fd.RivetResource):
        return [a.entry.dir, a.entry.storage_options, b.entry.dir, b.project.connector.url]

    defs = dg.Definitions([uses], resources=resources)
    with dg.DagsterInstance.ephemeral() as instance:
        result = materialize(defs, instance)
        stored = [RepositorySnap.from_def(defs.get_repository_def()), *instance.all_logs(result.run_id)]
    shown = [*map(dg.serialize_value, stored), *(f"{r!r} {r} {r.model_dump()}" for r in resources.values())]
    assert "hush" not in "".join(shown)
    assert "memory://user:***@host/runs" in shown[0]
    assert str(result.output_for_node("uses")).count("hush") == 4


def test_variables_and_run_config_are_read_by_the_run(there, monkeypatch):
    @dg.op
    def look(a: fd.CorpusResource, b: fd.CorpusResource):
        return [a.entry.dir, a.entry.storage_options, b.entry.dir]

    resources = {
        "a": fd.CorpusResource(dir=dg.EnvVar("SHELF"), name="a", storage_options={"key": dg.EnvVar("SHELF")}),
        "b": fd.CorpusResource.configure_at_launch(),
    }
    job = dg.GraphDefinition("looks", node_defs=[look]).to_job(resource_defs=resources)
    monkeypatch.setenv("SHELF", str(there))
    put(there / "filedge.yaml", "corpora: {b: {dir: shelf}}")
    config = {"resources": {"b": {"config": {"name": "b", "project": "there/filedge.yaml"}}}}
    result = job.execute_in_process(QUIET | config)
    assert result.output_for_node("look") == [str(there), {"key": str(there)}, str(there / "shelf")]
