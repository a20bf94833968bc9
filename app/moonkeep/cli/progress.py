"""Sending a long-running request with a progress bar on standard error."""

from moonkeep.api.events import Event
from moonkeep.api.request import Request
from moonkeep.cli.connection import open_client


def send_with_progress[Result](
    request: Request[Result], description: str, *, in_bytes: bool = False
) -> Result:
    """Send `request` without a timeout. The bar follows its `progress` events, and only in a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    console = Console(stderr=True)
    columns = (
        description,
        BarColumn(),
        DownloadColumn() if in_bytes else MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task_id = progress.add_task("", total=None)

        def update_progress(event: Event) -> None:
            if event["type"] == "progress":
                progress.update(task_id, completed=event["done"], total=event["total"])

        with open_client(update_progress) as client:
            return client.send(request)
