// Requests memory text, and tells the service whether the model received it.
import { randomUUID } from 'node:crypto'
import { NoResponseError } from './connection.js'
import { createNotice, createSessionState, serializeSession } from './sessions.js'

export class DeliveryTracker {
  #ctx
  #connection
  // The delivery id of each notice that DSH has not yet appended to the session's history, by message id.
  #getPendingIds = createSessionState(() => new Map())

  constructor(ctx, connection) {
    this.#ctx = ctx
    this.#connection = connection
  }

  /** Call `method`, and return `{id, text, isHeld, memoryCount}`, or undefined if it fails or has no text. */
  async requestDelivery(session, method, params, timeoutMs) {
    const id = randomUUID()
    const request = { session: serializeSession(this.#ctx, session), delivery: id, ...params }
    const result = await this.#connection.sendRequest(method, request, { timeoutMs }).catch((error) => {
      if (error instanceof NoResponseError) this.reportEvent(session, 'undelivered', id)
    })
    if (typeof result?.text !== 'string' || !result.text) return undefined
    const memoryCount = (result.snapshot?.length ?? 0) + (result.recalled?.length ?? 0)
    return { id, text: result.text, isHeld: result.hold === true, memoryCount }
  }

  /** Keep `delivery` pending until DSH appends the returned message to the history. */
  createPendingNotice(session, delivery) {
    const message = createNotice(session, delivery.text, { memoryCount: delivery.memoryCount })
    this.#getPendingIds(session).set(message.id, delivery.id)
    return message
  }

  onMessageAppended(session, messageId) {
    const pendingIds = this.#getPendingIds(session)
    if (pendingIds.has(messageId)) this.reportEvent(session, 'delivered', pendingIds.get(messageId))
    pendingIds.delete(messageId)
  }

  onTurnEnd(session) {
    const pendingIds = this.#getPendingIds(session)
    for (const deliveryId of pendingIds.values()) this.reportEvent(session, 'undelivered', deliveryId)
    pendingIds.clear()
  }

  reportEvent(session, type, delivery) {
    const params = { session: serializeSession(this.#ctx, session), type, delivery }
    this.#connection.sendOrQueueNotification('session.event', params)
  }
}
