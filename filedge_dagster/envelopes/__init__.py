"""Takes compression, archives and PGP off a file. `Unwrapper` is the entry point."""

from filedge_dagster.envelopes.spool import Spool as Spool
from filedge_dagster.envelopes.unwrapper import Payload as Payload
from filedge_dagster.envelopes.unwrapper import Unwrapper as Unwrapper
