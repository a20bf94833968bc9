// A DSH plugin for tests. It exposes the web interface's user actions, which the SDK lacks, over JSON-RPC.
import { randomUUID } from 'node:crypto'
import { createServer } from 'node:net'
import { createInterface } from 'node:readline'

export const inject = ['agents', 'commands']

export function apply(ctx, config) {
  const signal = new AbortController().signal
  const methods = {
    runCommand: async ({ id, line }) =>
      (await ctx.commands.execute(ctx.agents.get(id), line, [], signal))?.result,
    cancelTurn: ({ id }) => ctx.agents.get(id).cancel({ kind: 'user' }, { keepInbox: true }),
    isIdle: ({ id }) => ctx.agents.get(id).status === 'idle' && !ctx.agents.get(id).inbox.hasPending,
    // The remaining methods require the web profile.
    async createSession({ cwd }) {
      const workspace = await ctx.get('workspaceRegistry').create(cwd)
      return (await ctx.get('sessionController').create({ workspaceId: workspace.id })).sessionId
    },
    sendPrompt: ({ id, text, mode }) =>
      ctx
        .get('sessionController')
        .prompt({ sessionId: id, requestId: randomUUID(), mode, content: [{ type: 'text', text }] }, signal),
  }

  async function handleRequest({ id, method, params }) {
    try {
      return { id, result: (await methods[method](params)) ?? null }
    } catch (error) {
      return { id, error: { code: 1, message: String(error?.stack) } }
    }
  }

  const server = createServer((socket) => {
    createInterface(socket)
      .on('line', async (line) => socket.write(`${JSON.stringify(await handleRequest(JSON.parse(line)))}\n`))
      .on('error', () => {})
  })
  server.listen(config.socket).unref()
  ctx.effect(() => () => server.close())
}
