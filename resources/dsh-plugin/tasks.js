// Runs the turns that the service requests: reflections, and the rounds of a dream.
//
// `task.offer` only queues a placeholder message. The task is fetched when the placeholder's turn begins, so
// the service knows exactly which tool calls belong to it, and a placeholder left by a crash runs nothing.
//
// A `result` is the payload of `relay.task_ended`: {outcome, error, tokens}.
import { LONG_TIMEOUT_MS } from './connection.js'
import {
  countTokens,
  createNotice,
  createSessionState,
  extractText,
  getArchivedIds,
  isActionable,
  isInteractive,
  isRelayMessage,
  isUserPrompt,
} from './sessions.js'

const PLACEHOLDER_TEXT = 'Moonkeep'

export class TaskRunner {
  #ctx
  #connection
  #getState = createSessionState(() => ({
    // The queued message that reserves a turn for a task.
    placeholder: undefined,
    // {task, stepCount, tokenCount, stopResult} while a task runs. `stopResult` is set once it must stop.
    run: undefined,
    // The relay ended a turn, so DSH's queue may hold messages that nothing will start.
    shouldResumeQueue: false,
  }))

  constructor(ctx, connection) {
    this.#ctx = ctx
    this.#connection = connection
  }

  getActiveRun(session) {
    return this.#getState(session).run
  }

  async queuePlaceholder(sessionId) {
    if (getArchivedIds(this.#ctx).includes(sessionId))
      throw new Error(`conversation ${sessionId} is archived`)
    const agent = this.#ctx.agents.get(sessionId) ?? (await this.#reopenSession(sessionId))
    const state = this.#getState(agent.session)
    if (state.placeholder) return
    state.placeholder = createPlaceholder(agent.session)
    agent.followup(state.placeholder)
  }

  /** Return `messages` with the placeholder replaced by its task, or removed if there is no task. */
  async replacePlaceholder(agent, messages, queuedMessages) {
    const state = this.#getState(agent.session)
    const otherMessages = messages.filter((message) => !isPlaceholder(message))
    const placeholder = messages.find((message) => message.id === state.placeholder?.id)
    if (placeholder) state.placeholder = undefined
    if (otherMessages.some(isActionable)) {
      if (placeholder) this.#reportResult(agent, { outcome: 'interrupted' })
      return otherMessages
    }
    const taskMessage = placeholder && (await this.beginTask(agent))
    if (taskMessage) return [{ ...taskMessage, id: placeholder.id }, ...otherMessages]
    state.shouldResumeQueue = true
    // Messages that are not in `queuedMessages` are context, which DSH adds again to the next turn.
    return queuedMessages.every(isPlaceholder) ? [] : otherMessages
  }

  /** Fetch the conversation's next task and assign the current turn to it. Return its message, if any. */
  async beginTask(agent) {
    const { session } = agent
    const state = this.#getState(session)
    const run = { stepCount: 0, tokenCount: undefined }
    state.run = run
    const task = await this.#connection
      .sendRequest('relay.next_task', { conversation: session.header.id }, { timeoutMs: LONG_TIMEOUT_MS })
      .catch((error) => {
        run.stopResult ??= { outcome: 'failed', error: error.message }
      })
    if (run.stopResult) this.#finishRun(agent, run.stopResult)
    if (run.stopResult || typeof task?.text !== 'string') {
      state.run = undefined
      return undefined
    }
    run.task = task
    return createNotice(session, task.text, { summary: task.summary, task: { id: task.id, kind: task.kind } })
  }

  /** Count a step against the task's limit. An actionable message ends the task, and the turn goes on. */
  countStep(agent, messages) {
    const run = this.getActiveRun(agent.session)
    if (!run) return
    if (messages.some(isActionable)) this.#finishRun(agent, { outcome: 'interrupted' })
    else if (++run.stepCount >= run.task.max_steps) this.stopTask(agent, { outcome: 'exhausted' })
  }

  /** Add the usage of each model response to the active run's token count. */
  onSessionEvent(session, { type, data }) {
    const run = this.getActiveRun(session)
    if (!run || type !== 'assistant/message' || !data.usage) return
    run.tokenCount = (run.tokenCount ?? 0) + countTokens(data.usage)
  }

  /** An actionable `message` interrupts a running task. A user's prompt also interrupts a queued one. */
  onMessageQueued(agent, message) {
    const { run, placeholder } = this.#getState(agent.session)
    if (!run && placeholder && isUserPrompt(message)) this.#reportResult(agent, { outcome: 'interrupted' })
    if (!run || !isActionable(message)) return
    this.removePlaceholder(agent)
    run.stopResult ??= { outcome: 'interrupted' }
    // A cancelled agent is briefly idle, which an SDK client would interpret as the end of its own run.
    if (isInteractive(this.#ctx)) this.stopTask(agent, run.stopResult)
  }

  /** Cancel the running task's turn, and keep the user's queued messages. */
  stopTask(agent, result) {
    const state = this.#getState(agent.session)
    this.removePlaceholder(agent)
    if (!state.run) return
    state.run.stopResult ??= result
    state.shouldResumeQueue = true
    agent.cancel({ kind: 'hook', reason: 'moonkeep' }, { keepInbox: true })
  }

  removePlaceholder(agent) {
    const state = this.#getState(agent.session)
    if (state.placeholder) agent.inbox.remove(state.placeholder.id)
    state.placeholder = undefined
  }

  /** Report the end of the turn's task. Return whether the turn had one. */
  onTurnEnd(agent, result) {
    const { run, placeholder } = this.#getState(agent.session)
    if (run) this.#finishRun(agent, run.stopResult ?? result)
    else if (placeholder && result.outcome !== 'completed')
      this.#reportResult(agent, { outcome: 'interrupted' })
    return Boolean(run)
  }

  /** After a cancelled or empty turn, DSH resumes its queue only when a new message is inserted. */
  onIdle(agent) {
    const state = this.#getState(agent.session)
    if (state.shouldResumeQueue && agent.inbox.hasPending) {
      const message = createPlaceholder(agent.session)
      agent.followup(message)
      agent.inbox.remove(message.id)
    }
    state.shouldResumeQueue = false
  }

  #finishRun(agent, result) {
    const state = this.#getState(agent.session)
    const { tokenCount } = state.run
    state.run = undefined
    this.#reportResult(agent, { ...result, tokens: tokenCount })
  }

  #reportResult(agent, result) {
    this.#connection.sendNotification('relay.task_ended', {
      conversation: agent.session.header.id,
      ...result,
    })
    // Deferred, because a session's listener may not append to that session's log.
    if (result.outcome !== 'completed') queueMicrotask(() => this.removePlaceholder(agent))
  }

  async #reopenSession(sessionId) {
    const result = await this.#ctx.get('sessionController')?.resolveAgent(sessionId)
    if (!result?.agent) throw new Error(result?.error?.message ?? `conversation ${sessionId} is not open`)
    return result.agent
  }
}

const createPlaceholder = (session) => createNotice(session, PLACEHOLDER_TEXT)

/** The relay's other queued messages hold the memories that a tool call recalled. */
export const isPlaceholder = (message) =>
  isRelayMessage(message) && extractText([message]) === PLACEHOLDER_TEXT
