"""The names that commands print for workspaces."""

from moonkeep.api.methods.workspaces import ListWorkspaces
from moonkeep.cli.connection import ApiClient
from moonkeep.common.i18n import tr


def fetch_workspace_names(client: ApiClient) -> dict[str, str]:
    """Return the display names by workspace id."""
    workspaces = client.send(ListWorkspaces())["items"]
    return {"*": tr("everywhere")} | {workspace["id"]: workspace["name"] for workspace in workspaces}
