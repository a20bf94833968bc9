"""The composition root: builds every handler on one opened store."""

from datetime import UTC, datetime

from moonkeep.common.paths import Paths
from moonkeep.service.conversations.methods import ConversationMethods
from moonkeep.service.conversations.repository import ConversationRepository
from moonkeep.service.dreams.coordinator import DreamCoordinator
from moonkeep.service.inbox.conflicts import ConflictProposer
from moonkeep.service.inbox.methods import InboxMethods
from moonkeep.service.inbox.secret_review import SecretReview
from moonkeep.service.inbox.submissions import Inbox
from moonkeep.service.injection.explain import RecallExplainer
from moonkeep.service.injection.feedback import RecallFeedback
from moonkeep.service.injection.history import RecallHistory
from moonkeep.service.injection.methods import SessionMethods
from moonkeep.service.injection.planner import InjectionPlanner
from moonkeep.service.injection.recorder import TurnRecorder
from moonkeep.service.injection.selection import MemorySelector
from moonkeep.service.injection.snapshots import SnapshotCache
from moonkeep.service.injection.usage import UsageCounters
from moonkeep.service.learning.methods import LearningMethods
from moonkeep.service.memories.captures import CaptureMethods
from moonkeep.service.memories.commands import MemoryCommands
from moonkeep.service.memories.erasure import Erasure
from moonkeep.service.memories.history import HistoryMethods
from moonkeep.service.memories.id_completion import IdCompleter
from moonkeep.service.memories.queries import MemoryQueries
from moonkeep.service.model_installer import ModelInstaller
from moonkeep.service.notes.file_context import FileContext
from moonkeep.service.notes.file_references import FileReferences
from moonkeep.service.notes.follower import Follower
from moonkeep.service.notes.sharing import Sharing
from moonkeep.service.runtime.scheduler import Clock, Scheduler
from moonkeep.service.state.context import open_context
from moonkeep.service.status import StatusMethods
from moonkeep.service.sync.methods import SyncMethods
from moonkeep.service.tasks.agent_launcher import AgentLauncher
from moonkeep.service.tasks.turn_observer import TurnObserver
from moonkeep.service.tools.dispatch import ToolDispatcher
from moonkeep.service.transfer.exporter import Exporter
from moonkeep.service.transfer.importer import Importer
from moonkeep.service.workspaces import WorkspaceMethods


class Service:
    """`socket_address` is `None` when a CLI command hosts the service for its own requests."""

    def __init__(
        self,
        paths: Paths,
        scheduler: Scheduler,
        socket_address: str | None = None,
        clock: Clock = lambda: datetime.now(UTC),
    ) -> None:
        self.context = context = open_context(paths, clock, scheduler, is_resident=socket_address is not None)
        self.conversations = conversations = ConversationRepository(context)
        self.inbox = inbox = Inbox(context)
        context.store.on_commit.add(SecretReview(inbox).on_commit)
        recall_history, snapshots, erasure = RecallHistory(context), SnapshotCache(context), Erasure(context)
        memory_commands = MemoryCommands(context, snapshots, erasure)
        feedback, usage = RecallFeedback(context, recall_history), UsageCounters(context)
        follower, file_references = Follower(context, inbox), FileReferences(context)
        file_context = FileContext(follower, file_references)
        planner = InjectionPlanner(
            context, conversations, snapshots, MemorySelector(context, feedback), file_context
        )
        self.launcher = launcher = AgentLauncher(context, socket_address)
        observer = TurnObserver(context)
        self.dreams = dreams = DreamCoordinator(
            context, conversations, inbox, file_references, launcher, observer
        )
        self._erasure, self._sync = erasure, SyncMethods(context)
        context.store.on_commit.add(ConflictProposer(context, inbox).on_commit)
        self._learning = LearningMethods(context, conversations, inbox, launcher)
        self._model_installer = ModelInstaller(context)
        self.status = StatusMethods(context, inbox, dreams, socket_address)
        # Every object that has a method decorated with `register_rpc_method`.
        self.rpc_handlers: list[object] = [
            self.status,
            self._model_installer,
            self._learning,
            ToolDispatcher(context, conversations, inbox, erasure, dreams, launcher, observer),
            SessionMethods(
                context,
                conversations,
                planner,
                TurnRecorder(context, recall_history, usage),
                follower,
                observer,
            ),
            memory_commands,
            CaptureMethods(context, conversations, memory_commands),
            MemoryQueries(context, usage, feedback),
            IdCompleter(context),
            erasure,
            HistoryMethods(context, memory_commands, erasure),
            InboxMethods(context, inbox.repository),
            recall_history,
            feedback,
            usage,
            RecallExplainer(context, conversations, planner),
            ConversationMethods(context, conversations, dreams),
            WorkspaceMethods(context),
            context.pause,
            context.events,
            *dreams.rpc_handlers,
            Importer(context, conversations, follower),
            follower,
            Sharing(context, follower),
            Exporter(context),
            self._sync,
        ]
        context.spawn_job(context.access_policy.secret_scan.scan_store(is_resident=context.is_resident))
        self._sync.start()
        # Last, so that every text store has registered before an interrupted erase resumes.
        erasure.finish_queued_tasks()
        if context.is_resident:
            context.spawn_job(context.memory_index.build_content_index())

    def close(self) -> None:
        self._learning.close()
        self.launcher.close()
        self._model_installer.close()
        self.context.memory_file.flush()  # a merge may queue more text
        self._erasure.finish_queued_tasks()
        self._sync.close()
        self.context.close()
