"""No credential in a manifest is stored or shown, and all else stays as it was written."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from filedge_dagster.core.masking import is_plainly_harmless, mask, mask_json, mask_text
from tests.support.zone import event

CREDENTIALS = [
    {"Authorization": "Token hush"},
    {"headers": {"X-Acme-Session": "hush"}},
    {"request_headers": [["X-Acme", "hush"], {"name": "X-Acme", "value": "hush"}, "X-Api-Key: hush"]},
    {"environmentVariables": [{"name": "AWS_SECRET_ACCESS_KEY", "value": "hush"}]},
    {"Set-Cookie": ["sid=hush"]},
    {"cookies": {"sid": "hush"}},
    {"keyPassphrase": "hush"},
    {"auth": ["me", "hush"]},
    {"fs.azure.account.key.acme": "hush"},
    {"connectionString": "hush"},
    {"cursor": {"password": "hush"}},
    {"https://hush@example.org/": 1},
    "AccountName=a;AccountKey=hush+/hush==;EndpointSuffix=example.org",
    "Server=db;Pwd={hush;hush};Uid=me",
    "Server=db;Password=hush &hush",
    "host=db password='hush hush' user=me",
    "Endpoint=sb://example.org/;SharedAccessKey=hush=",
    "jdbc:oracle:thin:me/hush@db:1521:x",
    "me:hush@tcp(db:3306)/shop",
    "postgres://me:hush@db/shop",
    "https://hush@example.org/r.git",
    "git+https://hush:x-oauth-basic@example.org/r.git",
    "https://example.org/?a=1&key=hush&X-Amz-Signature=hush&private_token=hush",
    "https://hooks.slack.com/services/T0/B0/hush",
    "curl -H 'Cookie: a=hush; b=hush'",
    "sent Bearer hush1",
    'the body was {"password": "hush"}',
    "-----BEGIN PGP PRIVATE KEY BLOCK-----\nhush",
]
HARMLESS = [
    {
        "cursor_start": "eyJwYWdlIjoxfQ.abc",
        "cursor_end": "page?token=7",
        "nextPageToken": "a",
        "end_token": "b",
    },
    {"headers": {"Content-Type": "text/csv"}, "columns": {"headers": ["id", "name"]}},
    {"auth": {"method": "none"}, "password": None, "max_tokens": 5, "key": "id", "partition_key": "day"},
    {"fields": [{"name": "password", "type": "string"}], "author": "Ann", "secretary": "Bo"},
    "abfss://landing@acme.dfs.core.windows.net/orders",
    "sftp://me@example.org/in",
    "https://example.org/@ann?page_token=abc&sort=id",
    "arn:aws:secretsmanager:eu-west-1:1:secret:name",
    "file:///lake/pass=1/a.csv",
    "Bearer bonds, Basic information",
    "nodes[0].attrs.auth: should be an object",
    "Nk7NXl0RHME6Ban0n6yPwd==",
]


@pytest.mark.parametrize("value", CREDENTIALS, ids=str)
def test_a_credential_is_masked_in_values_and_in_json_text(value):
    document = {"before": 1, "facet": value, "after": "kept"}
    masked = mask(document)
    assert "hush" not in json.dumps(masked)
    assert (masked["before"], masked["after"]) == (1, "kept")
    assert json.loads(mask_json(json.dumps(document).replace("/", "\\/"))) == masked
    assert mask(masked) == masked


@pytest.mark.parametrize("value", HARMLESS, ids=str)
def test_a_document_without_credentials_stays_as_written(value):
    text = json.dumps({"facet": value}, indent=3)
    assert mask_json(text) == text


def test_the_rest_of_a_connection_string_stays():
    assert mask_text("Server=db;Pwd=hush;Uid=me") == "Server=db;Pwd=***;Uid=me"


@pytest.mark.parametrize(
    "text",
    [
        '{"a": {"password": "hush"}, "a": 1}',
        '{"url": "https://hush@h/", "secrets": ["hush", "hu',
        '{"pwd": hush}',
    ],
    ids=["repeated key", "cut short", "malformed"],
)
def test_faulty_json_is_masked_too(text):
    assert "hush" not in mask_json(text)


_WORDS = ["name", "key", "value", "token", "next_token", "headers", "auth", "Accept", "pwd", "12:30", "a-f:1"]
_TEXTS = [*_WORDS, "password=x", "https://u:p@h/", "Bearer abcdefgh1", "AKIA" + "A" * 16, '"token": "x"', "é"]


@settings(derandomize=True, database=None, deadline=None, max_examples=1000)
@given(
    st.recursive(
        st.sampled_from(_TEXTS) | st.integers(),
        lambda inner: (
            st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_TEXTS), inner, max_size=3)
        ),
        max_leaves=4,
    ),
    st.sampled_from([(",", ":"), (" ,\n", "\t : ")]),
)
def test_a_document_that_is_plainly_harmless_has_nothing_to_mask(document, separators):
    text = json.dumps(document, separators=separators, ensure_ascii=False)
    assert not is_plainly_harmless(text) or mask_json(text) == text


def test_an_ordinary_sidecar_is_plainly_harmless():
    assert is_plainly_harmless(
        json.dumps(event(span={"cursor_start": "a1", "cursor_end": "b2"}, record_count=3))
    )
