// Moonkeep's plugin for OpenCode. It passes events to moonkeep-hook in Claude Code's hook format.
// `moonkeep connect opencode` overwrites this file, and fills in SETTINGS.
import { execFile } from 'node:child_process'

const SETTINGS = {}

/** Return the hook's output for `payload`, which is empty after any failure: an exception fails the turn. */
function runHook(payload) {
  const [program, ...args] = SETTINGS.command
  return new Promise((resolve) => {
    const options = { timeout: SETTINGS.timeoutMs, windowsHide: true }
    const child = execFile(program, args, options, (_error, stdout) => resolve(stdout))
    child.stdin.on('error', () => {}).end(JSON.stringify(payload))
  })
    .then((stdout) => JSON.parse(stdout))
    .catch(() => ({}))
}

// OpenCode calls every export as a plugin, so this is the only one.
export async function createHooks({ client, directory }) {
  const rootIds = new Map()
  // The sessions whose latest messages the user has undone since the last prompt.
  const revertedIds = new Set()

  /** Return the id of the user's own session: `sessionId` itself, unless that is a subagent's. */
  async function findRootId(sessionId) {
    if (!rootIds.has(sessionId)) {
      const response = await client.session.get({ path: { id: sessionId } }).catch(() => undefined)
      const parentId = response?.data?.parentID
      rootIds.set(sessionId, parentId ? await findRootId(parentId) : sessionId)
    }
    return rootIds.get(sessionId)
  }

  async function reportEvent(name, sessionId, fields) {
    const rootId = await findRootId(sessionId)
    const session = { session_id: rootId, agent_id: rootId === sessionId ? '' : sessionId, cwd: directory }
    const output = await runHook({ hook_event_name: name, ...session, ...fields })
    const toast = { message: output.systemMessage, variant: 'info' }
    if (toast.message) client.tui.showToast({ body: toast }).catch(() => {})
    return output.hookSpecificOutput ?? {}
  }

  return {
    'chat.message': async ({ sessionID }, { parts }) => {
      if (parts.length === 0) return
      const userParts = parts.filter((part) => part.type === 'text' && !part.synthetic)
      const { additionalContext: text } = await reportEvent('UserPromptSubmit', sessionID, {
        prompt: userParts.map((part) => part.text).join('\n'),
        source: revertedIds.delete(sessionID) ? 'compact' : '',
      })
      const { id, messageID } = parts.at(-1)
      // Parts are ordered by id, so a suffix sorts this one after the user's text.
      if (text) parts.push({ id: `${id}m`, sessionID, messageID, type: 'text', text, synthetic: true })
    },

    'tool.execute.before': async ({ tool, sessionID }, { args }) => {
      if (args && new RegExp(SETTINGS.memoryToolPattern).test(tool)) {
        args[SETTINGS.sessionArgument] = { id: await findRootId(sessionID), cwd: directory }
      } else if (SETTINGS.toolActions[tool]?.[0] === 'command') {
        const reply = await reportEvent('PreToolUse', sessionID, { tool_name: tool, tool_input: args })
        if (reply.permissionDecision === 'deny') throw new Error(reply.permissionDecisionReason)
      }
    },

    'tool.execute.after': async ({ tool, sessionID, args }, result) => {
      if (!Object.hasOwn(SETTINGS.toolActions, tool) || typeof result?.output !== 'string') return
      const call = { tool_name: tool, tool_input: args }
      const { additionalContext } = await (result.metadata?.exit
        ? reportEvent('PostToolUseFailure', sessionID, { ...call, error: result.output })
        : reportEvent('PostToolUse', sessionID, call))
      if (additionalContext) result.output += `\n\n${additionalContext}`
    },

    event: async ({ event: { type, properties } }) => {
      if (type === 'message.removed') revertedIds.add(properties.sessionID)
      else if (type === 'session.compacted') await reportEvent('PostCompact', properties.sessionID)
      else if (type === 'session.idle') await reportEvent('Stop', properties.sessionID)
    },
  }
}
