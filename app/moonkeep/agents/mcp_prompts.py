"""The MCP prompts `remember`, `recall` and `dream`, which clients offer as slash commands."""

from typing import Any

from mcp import MCPError, types

from moonkeep.common.errors import MoonkeepError
from moonkeep.common.i18n import tr
from moonkeep.common.paths import Paths
from moonkeep.prompts.loader import PromptLoader

# The name of each prompt's optional argument.
_ARGUMENT_NAMES = {"remember": "text", "recall": "query", "dream": None}


async def list_prompts(*_: object) -> types.ListPromptsResult:
    texts = _load_texts()
    return types.ListPromptsResult(
        prompts=[
            types.Prompt(
                name=name,
                description=texts[name]["description"],
                arguments=[types.PromptArgument(name=key, description=texts[name][key], required=False)]
                if key
                else [],
            )
            for name, key in _ARGUMENT_NAMES.items()
        ]
    )


async def get_prompt(_context: object, request: types.GetPromptRequestParams) -> types.GetPromptResult:
    if request.name not in _ARGUMENT_NAMES:
        names = ", ".join(_ARGUMENT_NAMES)
        message = tr("Unknown prompt {name}. Use: {names}.", name=request.name[:40], names=names)
        raise MCPError(types.INVALID_PARAMS, message)
    texts = _load_texts()[request.name]
    value = (request.arguments or {}).get(_ARGUMENT_NAMES[request.name] or "", "").strip()
    text = f"{texts['with_argument']}\n\n{value}" if value else texts["without_argument"]
    return types.GetPromptResult(
        description=texts["description"],
        messages=[types.PromptMessage(role="user", content=types.TextContent(text=text))],
    )


def _load_texts() -> dict[str, dict[str, Any]]:
    try:
        return PromptLoader(Paths.from_environment().prompt_overrides).load_tables("commands")
    except MoonkeepError as error:
        raise MCPError(types.INTERNAL_ERROR, str(error)) from error
