import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from filedge_dagster.audit import tables
from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.migrations import upgrade
from filedge_dagster.core.errors import Unavailable


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    return (
        f"sqlite:///{tmp_path}/audit.db"
        if request.param == "sqlite"
        else request.getfixturevalue("postgres_url")
    )


@pytest.fixture
def engine(url):
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    yield engine
    engine.dispose()


def test_the_migrations_build_the_tables_that_a_new_database_gets(engine):
    with engine.begin() as connection:
        upgrade(connection)
        context = MigrationContext.configure(connection, opts={"version_table": tables.VERSION_TABLE})
        assert context.get_current_revision() == tables.REVISION
        assert compare_metadata(context, tables.metadata) == []


def test_dagsters_own_version_table_is_left_alone(url, engine):
    with engine.begin() as connection:
        connection.execute(sa.text("create table alembic_version as select 'dagster' as version_num"))
    with Audit(url) as audit, audit.connect(write=True) as connection:
        upgrade(connection)
        assert connection.scalar(sa.text("select version_num from alembic_version")) == "dagster"


def test_a_database_from_a_later_release_is_refused(url):
    with Audit(url) as audit, audit.connect(write=True) as connection:
        connection.execute(sa.text(f"update {tables.VERSION_TABLE} set version_num = '9999'"))
    with pytest.raises(Unavailable, match="newer filedge-dagster"), Audit(url) as audit, audit.connect():
        pass
