"""Installing the encoder model for semantic recall."""

from typing import TypedDict

import msgspec

from moonkeep.api.request import Request


class InstallResult(TypedDict):
    path: str


class InstallModel(Request[InstallResult]):
    """Download the encoder, or build it from the files in `folder`, and enable semantic recall.

    Sends `progress` events of the task `model`, in bytes. A concurrent request joins the running one.
    """

    method = "model.install"
    source_directory: str | None = msgspec.field(default=None, name="folder")
    mirror: str | None = None
