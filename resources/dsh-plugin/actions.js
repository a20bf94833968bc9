// Reports commands, reads, edits and failed commands, and applies the memories and holds that they recall.
import { resolve } from 'node:path'
import { extractText, getWorkingDirectory, truncateMiddle } from './sessions.js'

const MAX_OUTPUT_CHARS_PER_END = 4000
const KIND_BY_TOOL = new Map([
  ['bash', 'command'],
  ['pwsh', 'command'],
  ['read', 'read'],
  ['edit', 'edit'],
  ['write', 'edit'],
])

export class ActionReporter {
  #ctx
  #connection
  #deliveries
  // What each running call has recalled, and how much of its timeout remains.
  #calls = new WeakMap()

  constructor(ctx, connection, deliveries) {
    this.#ctx = ctx
    this.#connection = connection
    this.#deliveries = deliveries
  }

  /** Return the reason to deny `execution`, if a guard holds it. */
  async reportCall(execution) {
    const action = this.#parseAction(execution)
    if (!action) return undefined
    const { session } = execution.agent
    const timeoutMs = this.#connection.readTimeoutMs()
    const startTime = performance.now()
    const delivery = await this.#deliveries.requestDelivery(session, 'session.action', action, timeoutMs)
    // A `run_code` script can catch a denial, so a nested call needs the notice too.
    const isDenialVisible = delivery?.isHeld && !execution.parent
    if (isDenialVisible) this.#deliveries.reportEvent(session, 'delivered', delivery.id)
    this.#calls.set(execution, {
      command: action.kind === 'command' && !delivery?.isHeld ? action.text : undefined,
      notices: delivery && !isDenialVisible ? [this.#deliveries.createPendingNotice(session, delivery)] : [],
      remainingMs: timeoutMs - (performance.now() - startTime),
    })
    return delivery?.isHeld ? delivery.text : undefined
  }

  /** Return the messages to add after `result`. DSH accepts no context before a call. */
  async reportResult(execution, result) {
    const { command, notices = [], remainingMs } = this.#calls.get(execution) ?? {}
    const isFailure = result.isError || Boolean(result.value?.exitCode)
    if (!command || !isFailure || remainingMs <= 0) return notices
    const { session } = execution.agent
    const action = {
      kind: 'error',
      text: truncateMiddle(extractText([result]), MAX_OUTPUT_CHARS_PER_END),
      command,
    }
    const delivery = await this.#deliveries.requestDelivery(session, 'session.action', action, remainingMs)
    return delivery ? [...notices, this.#deliveries.createPendingNotice(session, delivery)] : notices
  }

  #parseAction({ agent, name, arguments: input }) {
    const kind = KIND_BY_TOOL.get(name)
    const text = kind === 'command' ? input?.command : input?.file_path
    if (!agent || !kind || typeof text !== 'string') return undefined
    if (kind === 'command') return { kind, text: truncateMiddle(text) }
    return { kind, text: resolve(getWorkingDirectory(this.#ctx, agent.session), text) }
  }
}
