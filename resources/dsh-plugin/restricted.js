// The plugin of a headless run that Moonkeep itself starts, in place of the relay. The model gets only the
// memory tools, and the service reads the result from standard output.
import { LONG_TIMEOUT_MS, ServiceConnection } from './connection.js'
import { registerTool } from './manifest.js'
import { countTokens, getTurnOutcome } from './sessions.js'

export const name = 'moonkeep-restricted'
export const inject = ['tools']

export function apply(ctx, { socket, task, tools, maxSteps }) {
  const connection = new ServiceConnection(socket)
  let stepCount = 0
  let tokens = 0

  const printResult = (result) =>
    process.stdout.write(`${JSON.stringify({ type: 'moonkeep', tokens, ...result })}\n`)

  async function callTool(toolName, args) {
    // The service replaces `session` with that of the task.
    const params = { name: toolName, arguments: args, session: { id: task }, task }
    const result = await connection.sendRequest('tool.call', params, { timeoutMs: LONG_TIMEOUT_MS })
    if (result.is_error) throw new Error(result.text)
    return result.text
  }

  ctx.tools.guard(({ name: toolName }) =>
    tools.some((tool) => tool.name === toolName) ? undefined : 'Only the memory tools are available.',
  )
  for (const tool of tools) registerTool(ctx, tool, callTool)

  ctx.on('agent/pre-step', (_, next) => {
    if (++stepCount <= maxSteps) return next()
    printResult({ outcome: 'exhausted' })
    return new Promise(() => {}) // the service now kills this process
  })
  ctx.on('session/event', (_, { type, data }) => {
    if (type === 'assistant/message' && data.usage) tokens += countTokens(data.usage)
    if (type === 'turn/end') printResult(getTurnOutcome(data.reason))
  })
  ctx.effect(() => () => connection.close())
}
