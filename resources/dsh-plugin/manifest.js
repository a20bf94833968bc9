// Registers the guide and the memory tools with DSH. They are cached on disk, so that model requests stay
// identical while the service is not running.
import { readFileSync, renameSync, writeFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { LONG_TIMEOUT_MS } from './connection.js'

const CACHE_PATH = fileURLToPath(new URL('./manifest.json', import.meta.url))
// Sorts the guide after the system prompt's sections on DSH's built-in tools.
const GUIDE_SECTION_ORDER = 3200

export class ToolManifest {
  #ctx
  #connection
  #callTool
  #current = { guide: '', tools: [] }
  #disposers = []

  constructor(ctx, connection, callTool) {
    this.#ctx = ctx
    this.#connection = connection
    this.#callTool = callTool
    // DSH treats a section's text as a template, but not a variable's value, which may hold {{braces}}.
    ctx.systemPrompt.variable('moonkeep_guide', () => this.#current.guide)
    ctx.systemPrompt.section({
      name: 'moonkeep:guide',
      order: GUIDE_SECTION_ORDER,
      text: '{{moonkeep_guide}}',
    })
    try {
      this.#applyManifest(JSON.parse(readFileSync(CACHE_PATH, 'utf8')))
    } catch {
      // The cache is missing or invalid: refreshFromService() registers the tools.
    }
  }

  hasTool(toolName) {
    return this.#current.tools.some((tool) => tool.name === toolName)
  }

  async refreshFromService() {
    const options = { timeoutMs: LONG_TIMEOUT_MS, isBackground: true }
    if (!this.#applyManifest(await this.#connection.sendRequest('tool.list', {}, options))) return
    const temporaryPath = `${CACHE_PATH}.${process.pid}`
    writeFileSync(temporaryPath, JSON.stringify(this.#current), { mode: 0o600 })
    renameSync(temporaryPath, CACHE_PATH)
  }

  /** Replace the guide and the registered tools. Return false if the manifest is invalid or unchanged. */
  #applyManifest({ guide, tools }) {
    if (typeof guide !== 'string' || !tools.every(isValidTool)) return false
    if (JSON.stringify({ guide, tools }) === JSON.stringify(this.#current)) return false
    this.#current = { guide, tools }
    for (const dispose of this.#disposers.splice(0)) dispose()
    for (const tool of tools) this.#registerTool(tool)
    return true
  }

  #registerTool(tool) {
    try {
      this.#disposers.push(registerTool(this.#ctx, tool, this.#callTool))
    } catch (error) {
      // Another memory plugin has registered this name. The other tools still work.
      this.#ctx.logger.warn(`moonkeep: ${error.message}`)
    }
  }
}

/** Return the function that removes the tool again. */
export const registerTool = (ctx, { name, description, parameters }, callTool) =>
  ctx.tools.register({
    name,
    description,
    parameters,
    output: { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] },
    execute: (args, execution) => callTool(name, args, execution),
  })

const isValidTool = (tool) =>
  typeof tool?.name === 'string' && typeof tool.description === 'string' && tool.parameters?.type === 'object'
