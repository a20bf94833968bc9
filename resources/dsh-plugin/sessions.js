// Predicates and converters for DSH's sessions and messages.
import { randomUUID } from 'node:crypto'

export const PLUGIN_NAME = 'moonkeep-relay'

export const isSubagent = (session) => session.header.origin === 'subagent'

/** A subagent's task has the source kind "user" too, so check isSubagent() first. */
export const isUserPrompt = (message) => message.source.kind === 'user'

// DSH 0.1 puts some of these in `source.plugin`. Other messages, such as reminders, require no action.
const ACTIONABLE_SOURCES = new Set(['user', 'subagent-settled', 'agent-message', 'tool-jobs', 'schedule'])

/** Whether the agent must act on the message: it is a prompt, or the result of background work. */
export const isActionable = ({ source }) => ACTIONABLE_SOURCES.has(source.plugin ?? source.kind)

export const extractText = (messages) =>
  messages
    .flatMap((message) => message.content)
    .filter((block) => block.type === 'text')
    .map((block) => block.text)
    .join('\n')

const OUTCOME_BY_END_REASON = { completed: 'completed', 'max-tokens': 'completed', error: 'failed' }

/** Convert the `reason` of a turn/end event to the `outcome` and `error` of a task. */
export const getTurnOutcome = (reason) => ({
  outcome: OUTCOME_BY_END_REASON[reason?.kind] ?? 'interrupted',
  error: reason?.error?.message,
})

export const countTokens = ({ inputTokens, outputTokens, cacheReadTokens = 0, cacheWriteTokens = 0 }) =>
  inputTokens + outputTokens + cacheReadTokens + cacheWriteTokens

/** Only the web profile has `sessionController`. In other profiles, the last reply is the run's output. */
export const isInteractive = (ctx) => Boolean(ctx.get('sessionController'))

export const getArchivedIds = (ctx) => [...(ctx.get('workspaceRegistry')?.archivedSessionIds ?? [])]

export const getWorkingDirectory = (ctx, session) =>
  ctx.get('workingDirectory')?.get(session) ?? session.header.cwd ?? process.cwd()

/** Keep both ends of a long `text`: a question, like an error message, precedes or follows a log. */
export const truncateMiddle = (text, maxCharsPerEnd = 100_000) =>
  text.length <= 2 * maxCharsPerEnd
    ? text
    : `${text.slice(0, maxCharsPerEnd)}\n${text.slice(-maxCharsPerEnd)}`

/** Convert `session` to the `session` parameter of Moonkeep's methods. */
export function serializeSession(ctx, session) {
  const title = ctx.get('sessionTitle')?.get(session)?.title
  return {
    id: session.header.id,
    cwd: getWorkingDirectory(ctx, session),
    agent: 'dsh',
    ...(title && { title }),
    ...(isSubagent(session) && { subagent: true, parent: findRootSessionId(ctx, session) }),
  }
}

function findRootSessionId(ctx, session) {
  const parent = ctx.agents.get(session.header.parentSession)?.session
  return parent && isSubagent(parent) ? findRootSessionId(ctx, parent) : session.header.parentSession
}

/**
 * Session format 4 (DSH 0.2) fails the turn on the source kind "plugin", which format 3 requires.
 * `pageFields` are stored with the message for client.js, and do not reach the model.
 */
export const createNotice = (session, text, { summary = 'Moonkeep', ...pageFields } = {}) => ({
  id: randomUUID(),
  role: 'user',
  content: [{ type: 'text', text }],
  source: {
    ...(session.header.version >= 4
      ? { kind: `plugin:${PLUGIN_NAME}`, ...pageFields }
      : { kind: 'plugin', plugin: PLUGIN_NAME }),
    form: 'notice',
    summary,
  },
})

export const isRelayMessage = ({ source }) =>
  source.kind === `plugin:${PLUGIN_NAME}` || source.plugin === PLUGIN_NAME

/** Return a getter of per-session state, made by `createState` and garbage-collected with the session. */
export function createSessionState(createState) {
  const states = new WeakMap()
  return (session) => states.get(session) ?? states.set(session, createState()).get(session)
}
