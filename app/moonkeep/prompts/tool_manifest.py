"""The guide and the tool schemas. They need no store, so agents get them while the service is down."""

from typing import Any

from moonkeep.api.methods.tools import ToolDefinition, ToolManifest
from moonkeep.common.i18n import set_language
from moonkeep.common.paths import Paths
from moonkeep.core.settings.schema import Settings
from moonkeep.core.settings.validation import parse_settings
from moonkeep.prompts.loader import PromptLoader
from moonkeep.prompts.tool_arguments import TOOL_ARGUMENT_TYPES, build_field_schema, get_argument_fields


def build_manifest(prompts: PromptLoader) -> ToolManifest:
    texts = prompts.load_tables("tools")
    return {
        "guide": prompts.load_text("guide"),
        "tools": [_build_tool_definition(name, texts[name]) for name in TOOL_ARGUMENT_TYPES],
    }


def load_installed_manifest(paths: Paths) -> ToolManifest:
    """Set this process's language from the settings file, and build the manifest in that language."""
    data = paths.settings.read_bytes() if paths.settings.exists() else b""
    set_language(parse_settings(data, Settings())[0].general.language)
    return build_manifest(PromptLoader(paths.prompt_overrides))


def _build_tool_definition(name: str, texts: dict[str, str]) -> ToolDefinition:
    fields = get_argument_fields(TOOL_ARGUMENT_TYPES[name])
    properties = {
        key: build_field_schema(field) | ({"description": texts[key]} if key in texts else {})
        for key, field in fields.items()
    }
    parameters: dict[str, Any] = {"type": "object", "properties": properties}
    if required_names := [key for key, field in fields.items() if field.required]:
        parameters["required"] = required_names
    return {"name": name, "description": texts["description"], "parameters": parameters}
