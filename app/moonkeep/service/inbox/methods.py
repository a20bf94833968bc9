"""The `inbox.*` methods."""

from moonkeep.api.methods.inbox import (
    AcceptInboxItem,
    AcceptResult,
    InboxItemList,
    ListInboxItems,
    RejectInboxItem,
    ReopenInboxItem,
)
from moonkeep.common.jobs import Job
from moonkeep.common.slices import map_in_slices
from moonkeep.service.inbox.acceptance import plan_acceptance
from moonkeep.service.inbox.items import serialize_item
from moonkeep.service.inbox.repository import InboxRepository
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.state.context import ServiceContext


class InboxMethods:
    def __init__(self, context: ServiceContext, repository: InboxRepository) -> None:
        self._context, self._repository = context, repository

    @register_rpc_method(ListInboxItems)
    def list_items(self, request: ListInboxItems) -> Job[InboxItemList]:
        items = sorted(self._repository.list_items(), key=lambda item: -item.count)
        records = yield from map_in_slices(lambda item: serialize_item(item, self._context.store), items)
        return {"items": records}

    @register_rpc_method(AcceptInboxItem)
    def accept_item(self, request: AcceptInboxItem) -> Job[AcceptResult]:
        yield from self._context.memory_index.build_content_index()
        item = self._repository.find_item(request.id)
        changes = plan_acceptance(self._context, item, request)
        change_set = self._context.store.commit_changes(changes, action="accept", reason=item.reason)
        self._repository.remove_item(item)
        return {"id": changes[0].after.id, "change_set": change_set.id if change_set else None}

    @register_rpc_method(RejectInboxItem)
    def reject_item(self, request: RejectInboxItem) -> None:
        self._repository.reject_item(self._repository.find_item(request.id))

    @register_rpc_method(ReopenInboxItem)
    def reopen_item(self, request: ReopenInboxItem) -> None:
        self._repository.reopen_item(request.id)
