// Serves the state that client.js displays: dream statuses and change counts, never memory text.
// DSH authenticates every request to a route of its `connection` service, which only the web profile has.
import { LONG_TIMEOUT_MS } from './connection.js'

const STATE_PATH = '/api/moonkeep.state'
const SKIP_DREAM_PATH = '/api/moonkeep.skip-dream'

export function installPageRoutes(ctx, connection) {
  // The stream controller of each open page.
  const streams = new Set()

  function broadcastUpdate(update) {
    const event = Buffer.from(`data: ${JSON.stringify(update)}\n\n`)
    for (const stream of streams) stream.enqueue(event)
  }

  /** Request the whole state. The service sends it, and then each change, as `page.update`. */
  function watchState() {
    if (streams.size > 0) connection.sendNotification('relay.watch_page', {})
  }

  function openEventStream({ signal }) {
    if (signal.aborted) return new Response(null, { status: 204 })
    let stream
    const body = new ReadableStream({
      start(controller) {
        stream = controller
      },
      cancel: () => streams.delete(stream),
    })
    stream.enqueue(Buffer.from('retry: 1000\n\n'))
    streams.add(stream)
    signal.addEventListener('abort', () => streams.delete(stream) && stream.close())
    watchState()
    const headers = { 'content-type': 'text/event-stream', 'cache-control': 'no-store, no-transform' }
    return new Response(body, { headers })
  }

  async function setDreamSkipped(request) {
    const { id, isSkipped } = (await request.json().catch(() => undefined)) ?? {}
    if (typeof id !== 'string' || typeof isSkipped !== 'boolean') {
      return new Response('Expected a JSON object with the string id and the boolean isSkipped.', {
        status: 400,
      })
    }
    return connection
      .sendRequest('conversation.set', { id, consolidation: !isSkipped }, { timeoutMs: LONG_TIMEOUT_MS })
      .then(
        () => new Response(null, { status: 204 }),
        (error) => new Response(error.message, { status: 502 }),
      )
  }

  connection.registerHandler('page.update', broadcastUpdate)
  connection.onConnect(watchState)
  connection.onDisconnect(() => broadcastUpdate({ isDisconnected: true }))
  ctx.inject(['connection'], (scope) => {
    const registerRoute = (path, method, handler) =>
      scope.connection.fetch?.register({
        path,
        methods: [method],
        requestBody: 'buffered',
        fetch: async (request) => handler(request),
      })
    registerRoute(STATE_PATH, 'GET', openEventStream)
    registerRoute(SKIP_DREAM_PATH, 'POST', setDreamSkipped)
    scope.effect(() => () => {
      for (const stream of streams) stream.close()
      streams.clear()
    })
  })
}
