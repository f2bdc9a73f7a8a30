"""Calls a manifest format through the registry."""

from filedge_dagster.core.limits import Limits
from filedge_dagster.manifests.base import VerifyRequest
from filedge_dagster.manifests.registry import FORMATS


def verify_as(kind, folder, limits, only=None):
    return FORMATS[kind].verify(VerifyRequest(folder, folder.list(), limits, only))


def recognize_as(kind, folder, listing):
    return FORMATS[kind].recognize(VerifyRequest(folder, listing, Limits()))
