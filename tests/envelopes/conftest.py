import pytest

from tests.support.wrappings import GnuPG


@pytest.fixture(scope="session")
def gpg():
    """GnuPG with the keys `us`, `bank` and `other`."""
    with GnuPG() as program:
        for name in ("us", "bank", "other"):
            program.make(name)
        yield program
