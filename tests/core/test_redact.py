import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from filedge_dagster.core.redact import describe_url, redact_error, redact_url

SEPARATORS = st.sampled_from([*"/@#? :%&=;,[]\\\"'\n", "://", "?x=", "%zz", "@@"])
WORDS = ("QXA", "7391", "ZWB", "JKC")


@st.composite
def passwords(draw):
    words = draw(st.permutations(WORDS))[: draw(st.integers(1, 4))]
    return words[0] + "".join(draw(SEPARATORS) + word for word in words[1:])


@pytest.mark.parametrize(
    ("url", "described"),
    [
        ("postgresql://me:pw@db.example:5432/audit?sslmode=require", "postgresql://db.example/audit"),
        ("postgresql+psycopg://me:p/w@d@db.example/audit", "postgresql+psycopg://db.example/audit"),
        ("postgresql://me:pw@[::1]:5432,b:5433/audit", "postgresql://[::1],b/audit"),
        ("postgresql:///audit?host=/run/postgresql", "postgresql:///audit"),
        ("postgresql://me:sec/ret", "postgresql://***"),
        ("host=db password=secret", "***"),
        ("sqlite:////srv/my files/a@b.db", "sqlite:////srv/my files/a@b.db"),
    ],
)
def test_a_database_is_named_by_scheme_host_and_database(url, described):
    assert describe_url(url) == described


@settings(derandomize=True, max_examples=500, deadline=None)
@given(passwords(), st.sampled_from(["x://me:{}@host:1/db", "x://me:{}@host", "x://host/db?password={}"]))
def test_no_piece_of_a_password_shows(password, template):
    url = template.format(password)
    quoted = f"cannot use {url}: {password}"
    shown = describe_url(url) + redact_url(url) + redact_error(quoted, url)
    assert not [word for word in WORDS if word in shown]


@pytest.mark.parametrize(
    "url", ["postgresql://me:p%2Fw@db:5432/a", "s3://bucket/in@box/my files", "sqlite:////a b/c.db"]
)
def test_the_error_about_a_well_formed_url_is_kept(url):
    assert redact_error("Connection refused", url) == "Connection refused"


@pytest.mark.parametrize("url", ["s3://bucket/in@box", "abfs://files@account.example/in", "/srv/a:b@c"])
def test_a_folder_without_a_password_is_shown_as_it_is(url):
    assert redact_url(url) == url
