// Inserts recalled memories before the user's prompt, as a separate message.
import {
  createSessionState,
  extractText,
  isUserPrompt,
  serializeSession,
  truncateMiddle,
} from './sessions.js'

export class RecallInjector {
  #ctx
  #connection
  #deliveries
  #getState = createSessionState(() => ({
    // Time spent waiting for the service in the current turn.
    elapsedMs: 0,
    // A compaction removed the snapshot, so the next step requests it even without a prompt.
    isSnapshotDue: false,
  }))

  constructor(ctx, connection, deliveries) {
    this.#ctx = ctx
    this.#connection = connection
    this.#deliveries = deliveries
  }

  /** Return `messages`, with a message of recalled memories before the first prompt if there are any. */
  async injectMemories(messages, session, step) {
    const state = this.#getState(session)
    const prompts = messages.filter(isUserPrompt)
    if (prompts.length === 0 && !(state.isSnapshotDue && step > 1)) return messages
    const timeoutMs = this.#connection.readTimeoutMs() - state.elapsedMs
    if (timeoutMs <= 0) return messages
    state.isSnapshotDue = false
    const startTime = performance.now()
    const params = { text: truncateMiddle(extractText(prompts)) }
    const delivery = await this.#deliveries.requestDelivery(session, 'session.prompt', params, timeoutMs)
    state.elapsedMs += performance.now() - startTime
    if (!delivery) return messages
    const message = this.#deliveries.createPendingNotice(session, delivery)
    return messages.toSpliced(Math.max(messages.indexOf(prompts[0]), 0), 0, message)
  }

  onSessionEvent(session, { type, data }) {
    const state = this.#getState(session)
    if (type === 'turn/start') state.elapsedMs = 0
    if (type === 'user/message') this.#deliveries.onMessageAppended(session, data.id)
    if (type === 'session/title') {
      const params = { session: serializeSession(this.#ctx, session), type: 'title' }
      this.#connection.sendNotification('session.event', params)
    }
    if (type === 'compaction/summary') {
      state.isSnapshotDue = true
      this.#deliveries.reportEvent(session, 'compacted')
    }
  }
}
