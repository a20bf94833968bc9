"""Asking the user about an agent's write that was locked because it may hold a secret."""

import copy
import logging
from dataclasses import dataclass

from moonkeep.common.errors import MoonkeepError
from moonkeep.common.i18n import tr
from moonkeep.core.changes import Change, ChangeSet
from moonkeep.core.memory import is_model_source
from moonkeep.core.secrets import find_secrets
from moonkeep.service.inbox.submissions import Inbox
from moonkeep.storage.change_log import Edits

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SecretReview:
    """The question is an inbox proposal to unlock the memory."""

    inbox: Inbox

    def on_commit(self, change_set: ChangeSet, edits: Edits) -> None:
        is_model_text = is_model_source(change_set.actor) or change_set.action == "accept"
        # Unlocking, masking, editing or deleting the memory answers the question.
        answered_ids = {
            before.id
            for before, after in edits.memories
            if before
            and before.locked
            and not (
                after and after.locked and (after.content, after.state) == (before.content, before.state)
            )
        }
        try:
            if answered_ids:
                self.inbox.remove_secret_questions(answered_ids)
            for before, after in edits.memories if is_model_text else ():
                if after and after.locked and not (before and before.locked) and find_secrets(after):
                    reason = tr("This may hold a secret, so it is locked and no agent sees it.")
                    source = after.source if change_set.action == "accept" else change_set.actor
                    self.inbox.propose_changes(
                        [Change(after, copy.replace(after, locked=False))], reason, source
                    )
        except MoonkeepError as error:  # the write is committed, and the memory stays locked
            logger.warning("Could not update the inbox's questions about secrets: %s", error)
