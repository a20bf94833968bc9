// The connection to the Moonkeep service: JSON-RPC 2.0, one object per line, in both directions.
import { closeSync, openSync, readFileSync, statSync } from 'node:fs'
import { connect } from 'node:net'
import { homedir } from 'node:os'
import { basename, join } from 'node:path'

// The timeout of requests that follow a successful ping, and of those that no user waits for.
export const LONG_TIMEOUT_MS = 30_000

const DEFAULT_TIMEOUT_MS = 220
const RECONNECT_DELAY_MS = 1000
const MAX_FRAME_BYTES = 8 * 1024 * 1024
const MAX_QUEUED_FRAMES = 1000
const APPLICATION_ERROR_CODE = 1000
const NOT_RUNNING_MESSAGE = 'Moonkeep is not running, so memory is unavailable. Nothing was saved or changed.'
const NOT_RESPONDING_MESSAGE =
  'Moonkeep is not running normally: it does not respond. Nothing was saved or changed.'

/** The request was sent but no response arrived, so the service may have executed it. */
export class NoResponseError extends Error {
  constructor() {
    super('Moonkeep is not running normally: it stopped responding, so this may not have taken effect.')
  }
}

/** The service returned an error response, or the request exceeds the frame size limit. */
class RequestError extends Error {}

export class ServiceConnection {
  #address
  #socket
  #reconnectTimer
  #isClosed = false
  #lastRequestId = 0
  #pendingRequests = new Map()
  #timedOutIds = new Set()
  #queuedFrames = new Set()
  #handlers = new Map()
  #connectCallbacks = []
  #disconnectCallbacks = []

  constructor(address) {
    this.#address = address
  }

  /** Return the setting `agents.timeout_ms`, which the service publishes in a file beside its socket. */
  readTimeoutMs() {
    try {
      return Number(readFileSync(getAdapterFilePath(this.#address, 'timeout'), 'utf8')) || DEFAULT_TIMEOUT_MS
    } catch {
      return DEFAULT_TIMEOUT_MS
    }
  }

  /** Respond to the service's requests for `method` with the result of `handler(params)`. */
  registerHandler(method, handler) {
    this.#handlers.set(method, handler)
  }

  /** Run `callback` for each new socket, before any other frame is written to it. */
  onConnect(callback) {
    this.#connectCallbacks.push(callback)
  }

  onDisconnect(callback) {
    this.#disconnectCallbacks.push(callback)
  }

  /** Open a socket unless there is one, and retry on failure. Neither socket nor timer keeps DSH alive. */
  ensureSocket() {
    if (this.#socket || this.#isClosed) return
    clearTimeout(this.#reconnectTimer)
    if (!isOwnedByUser(this.#address)) return this.#scheduleReconnect()
    const socket = connect(this.#address).setEncoding('utf8').unref()
    this.#socket = socket
    let partialLine = ''
    socket.on('data', (chunk) => {
      const lines = chunk.split('\n')
      lines[0] = partialLine + lines[0]
      partialLine = lines.pop()
      const isValid = lines.every((line) => this.#dispatchLine(line))
      if (!isValid || partialLine.length > MAX_FRAME_BYTES) socket.destroy()
    })
    socket.on('error', () => {}) // 'close' follows
    socket.on('close', () => this.#handleClose(socket))
    for (const callback of this.#connectCallbacks) callback()
    for (const frame of this.#queuedFrames) socket.write(frame)
    socket.once('connect', () => {
      socket.isEstablished = true
      this.#queuedFrames.clear()
    })
  }

  close() {
    this.#isClosed = true
    clearTimeout(this.#reconnectTimer)
    this.#socket?.destroy()
  }

  /**
   * Call `method` and return its result.
   *
   * While a timed-out request has no response, new requests fail immediately, so a hung service costs one
   * timeout in total. A request with `isBackground` does not keep DSH alive.
   */
  async sendRequest(method, params, { timeoutMs = this.readTimeoutMs(), isBackground = false } = {}) {
    this.ensureSocket()
    if (!this.#socket) throw new Error(NOT_RUNNING_MESSAGE)
    if (this.#timedOutIds.size > 0) throw new Error(NOT_RESPONDING_MESSAGE)
    const id = ++this.#lastRequestId
    const frame = encodeFrame({ id, method, params })
    const byteCount = Buffer.byteLength(frame)
    if (byteCount > MAX_FRAME_BYTES) {
      throw new RequestError(`The request has ${byteCount} bytes, and the limit is 8 MiB. Send less text.`)
    }
    const { promise, resolve, reject } = Promise.withResolvers()
    // If DSH's event loop was blocked, the response is already buffered and is read before the immediate.
    const timer = setTimeout(() => setImmediate(() => this.#expireRequest(id)), timeoutMs)
    if (isBackground) timer.unref()
    this.#pendingRequests.set(id, { resolve, reject, timer })
    this.#socket.write(frame)
    return promise
  }

  /** Throw unless the service responds within `agents.timeout_ms`. A ping has no side effects. */
  async pingService() {
    await this.sendRequest('relay.ping', {}).catch((error) => {
      if (error instanceof NoResponseError) throw new Error(NOT_RESPONDING_MESSAGE)
      if (!(error instanceof RequestError)) throw error
    })
  }

  /** Send a notification, or drop it if there is no socket. */
  sendNotification(method, params) {
    this.#socket?.write(encodeFrame({ method, params }))
  }

  /** Send a notification, or queue it until the next connection. */
  sendOrQueueNotification(method, params) {
    const frame = encodeFrame({ method, params })
    const shouldQueue = !this.#socket?.isEstablished && this.#queuedFrames.size < MAX_QUEUED_FRAMES
    if (shouldQueue) this.#queuedFrames.add(frame)
    this.#socket?.write(frame)
  }

  /** Handle the request or response in `line`. Return false if `line` is not JSON-RPC. */
  #dispatchLine(line) {
    let frame
    try {
      frame = JSON.parse(line)
    } catch {
      return false
    }
    if (typeof frame?.method === 'string') {
      this.#handleRequest(frame)
      return true
    }
    if (!frame || typeof frame !== 'object' || !('result' in frame || 'error' in frame)) return false
    this.#timedOutIds.delete(frame.id)
    const request = this.#removePendingRequest(frame.id)
    if (frame.error) request?.reject(new RequestError(String(frame.error.message)))
    else request?.resolve(frame.result)
    return true
  }

  async #handleRequest({ id, method, params }) {
    const socket = this.#socket
    let response
    try {
      response = { result: (await this.#handlers.get(method)(params)) ?? null }
    } catch (error) {
      response = { error: { code: APPLICATION_ERROR_CODE, message: String(error?.message ?? error) } }
    }
    if (id !== undefined && socket?.writable) socket.write(encodeFrame({ id, ...response }))
  }

  #removePendingRequest(id) {
    const request = this.#pendingRequests.get(id)
    this.#pendingRequests.delete(id)
    clearTimeout(request?.timer)
    return request
  }

  /** Reject request `id`, and reconnect if its response has still not arrived after LONG_TIMEOUT_MS. */
  #expireRequest(id) {
    const request = this.#removePendingRequest(id)
    if (!request) return
    this.#timedOutIds.add(id)
    const socket = this.#socket
    setTimeout(() => this.#timedOutIds.has(id) && socket.destroy(), LONG_TIMEOUT_MS).unref()
    request.reject(new NoResponseError())
  }

  #handleClose(socket) {
    this.#socket = undefined
    this.#timedOutIds.clear()
    for (const id of [...this.#pendingRequests.keys()]) {
      const error = socket.isEstablished ? new NoResponseError() : new Error(NOT_RUNNING_MESSAGE)
      this.#removePendingRequest(id).reject(error)
    }
    for (const callback of this.#disconnectCallbacks) callback()
    this.#scheduleReconnect()
  }

  #scheduleReconnect() {
    if (this.#isClosed) return
    this.#reconnectTimer = setTimeout(() => this.ensureSocket(), RECONNECT_DELAY_MS).unref()
  }
}

function getAdapterFilePath(address, extension) {
  return process.platform === 'win32'
    ? join(homedir(), 'AppData', 'Local', 'moonkeep', `${basename(address)}.${extension}`)
    : `${address}.${extension}`
}

/** Another user could have created a pipe first, or a socket under /tmp, which a long home path needs. */
function isOwnedByUser(address) {
  try {
    if (process.platform !== 'win32') return statSync(address).uid === process.getuid()
    // Node.js cannot read a pipe's owner. The service checks it, then holds this file open without sharing.
    closeSync(openSync(getAdapterFilePath(address, 'listening')))
    return false
  } catch (error) {
    return error.code === 'EBUSY'
  }
}

/**
 * Serialize `frame` as one line, with U+FFFD for each lone surrogate, which UTF-8 cannot encode.
 * JSON.stringify escapes lone surrogates and leaves surrogate pairs as they are.
 */
function encodeFrame(frame) {
  const json = JSON.stringify({ jsonrpc: '2.0', ...frame })
  return `${json.replace(/\\(?:\\|(ud[89a-f]..))/g, (match, surrogate) => (surrogate ? '\ufffd' : match))}\n`
}
