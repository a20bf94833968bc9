"""The settings schema. Validation, the settings page and the reference are derived from it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct


class GeneralSettings(Struct, frozen=True):
    language: Annotated[
        Literal["auto", "en", "zh"], Meta(description="Language of the windows, the guide and the tools")
    ] = "auto"


class RecallSettings(Struct, frozen=True):
    enabled: Annotated[bool, Meta(description="Add relevant memories to prompts and tool calls")] = True
    max_entries: Annotated[int, Meta(ge=1, le=50, description="Memories per prompt or action")] = 5
    max_chars: Annotated[int, Meta(ge=100, le=20000, description="Characters of memory per turn")] = 8000
    snapshot_chars: Annotated[
        int, Meta(ge=0, le=20000, description="Characters of memory at the start of a conversation")
    ] = 4000
    semantic: Annotated[bool, Meta(description="Recall by meaning when the model is installed")] = True


class AgentSettings(Struct, frozen=True):
    deletion: Annotated[
        Literal["trash", "erase"], Meta(description="What happens to a memory that an agent forgets")
    ] = "trash"
    other_workspaces: Annotated[bool, Meta(description="Let tools reach other workspaces")] = False
    disabled_workspaces: Annotated[
        tuple[str, ...], Meta(description="Folders or workspaces in which memory is off")
    ] = ()
    background_tasks: Annotated[
        tuple[Annotated[str, Meta(pattern=r"^(claude-code|codex)$")], ...],
        Meta(description="Agents that may spend tokens on reflection and dreams: claude-code, codex"),
    ] = ()
    timeout_ms: Annotated[
        int, Meta(ge=1, le=60000, description="Milliseconds that a prompt or tool call waits for memory")
    ] = 220


class ReflectionSettings(Struct, frozen=True):
    enabled: Annotated[
        bool, Meta(description="After a correction or long work, ask the agent what is worth keeping")
    ] = True
    tool_calls: Annotated[int, Meta(ge=1, le=50, description="Tool calls in a row that count as long")] = 7
    daily_cap: Annotated[int, Meta(ge=0, description="Reflections per day in Claude Code and Codex")] = 10


_TimeRange = Annotated[str, Meta(pattern=r"^([01]?\d|2[0-3]):[0-5]\d-([01]?\d|2[0-4]):[0-5]\d$")]


class DreamSettings(Struct, frozen=True):
    enabled: Annotated[bool, Meta(description="Dream over idle conversations, using the agent's model")] = (
        True
    )
    local: Annotated[bool, Meta(description="Propose tidy-ups when idle, without a model")] = True
    idle_minutes: Annotated[float, Meta(gt=0, le=10080, description="Idle minutes before a dream")] = 180
    check_minutes: Annotated[float, Meta(gt=0, le=1440, description="Minutes between checks")] = 15
    suppress_windows: Annotated[
        tuple[_TimeRange, ...],
        Meta(description="Times with no automatic dream in DeepSeek Harness; by default its peak prices"),
    ] = ("09:00-12:00", "14:00-18:00")
    suppress_lead_minutes: Annotated[
        int, Meta(ge=0, le=120, description="Minutes before the excluded times in which no dream starts")
    ] = 15
    time_zone: Annotated[str, Meta(description="Time zone of those times; empty for the system's")] = (
        "Asia/Shanghai"
    )
    max_age_hours: Annotated[
        float, Meta(gt=0, le=8760, description="Skip conversations idle for more hours than this")
    ] = 24
    min_prompts: Annotated[int, Meta(ge=0, description="Skip conversations with fewer prompts")] = 2
    cooldown_hours: Annotated[
        float, Meta(ge=0, le=8760, description="Hours between dreams of one conversation")
    ] = 6
    daily_cap: Annotated[int, Meta(ge=0, description="Automatic dreams per day")] = 5
    max_tries: Annotated[int, Meta(ge=1, le=10, description="Tries before a failing dream is dropped")] = 3
    max_steps: Annotated[
        int, Meta(ge=1, le=200, description="Model requests in one round of a dream, or in a reflection")
    ] = 20
    round_minutes: Annotated[
        float, Meta(gt=0, le=1440, description="Minutes after which a round is stopped")
    ] = 30
    max_memories: Annotated[int, Meta(ge=1, le=500, description="Memories listed in one round")] = 60
    archive_limit: Annotated[
        int, Meta(ge=0, description="Memories a dream may archive before sweeping changes need approval")
    ] = 5
    rules_review_days: Annotated[
        int,
        Meta(ge=0, le=3650, description="Leave rules alone once unchanged for this many days; 0 reviews all"),
    ] = 2
    model: Annotated[
        str,
        Meta(description="Model for dreams and reflection in DeepSeek Harness, as provider/model or model"),
    ] = ""
    effort: Annotated[str, Meta(description="Reasoning effort for that model; empty omits it")] = ""


class SyncSettings(Struct, frozen=True):
    include_locked: Annotated[bool, Meta(description="Also send locked memories, unencrypted")] = False
    local_workspaces: Annotated[
        tuple[str, ...], Meta(description="Folders or workspaces whose memories stay on this machine")
    ] = ()


class DesktopSettings(Struct, frozen=True):
    theme: Annotated[Literal["system", "light", "dark"], Meta(description="Colours")] = "system"
    show_anchor: Annotated[bool, Meta(description="Show the floating anchor")] = True
    bubbles: Annotated[bool, Meta(description="Show a bubble when memories are recalled")] = True
    hotkey: Annotated[str, Meta(description="Shortcut that saves the selection; empty for none")] = (
        "<ctrl>+<alt>+m"
    )
    search_hotkey: Annotated[
        str, Meta(description="Shortcut that opens the quick window; empty for none")
    ] = "<ctrl>+<alt>+<space>"


class Settings(Struct, frozen=True):
    general: GeneralSettings = GeneralSettings()
    recall: RecallSettings = RecallSettings()
    agents: AgentSettings = AgentSettings()
    reflection: ReflectionSettings = ReflectionSettings()
    dream: DreamSettings = DreamSettings()
    sync: SyncSettings = SyncSettings()
    desktop: DesktopSettings = DesktopSettings()
