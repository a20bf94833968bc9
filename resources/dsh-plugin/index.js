// Moonkeep's plugin for DeepSeek Harness (DSH). It holds no memory logic: it reports DSH's events to the
// service and applies the responses. No error in this plugin may fail a turn.
//
// DSH's Python wheels embed Node.js 24 and its npm package runs on 22, so newer APIs are not available.
import { ActionReporter } from './actions.js'
import { LONG_TIMEOUT_MS, ServiceConnection } from './connection.js'
import { DeliveryTracker } from './deliveries.js'
import { ToolManifest } from './manifest.js'
import { installModelRouting } from './model-routing.js'
import { installPageRoutes } from './page-state.js'
import { RecallInjector } from './recall.js'
import {
  createNotice,
  createSessionState,
  extractText,
  getArchivedIds,
  getTurnOutcome,
  isInteractive,
  isRelayMessage,
  isSubagent,
  isUserPrompt,
  PLUGIN_NAME,
  serializeSession,
} from './sessions.js'
import { isPlaceholder, TaskRunner } from './tasks.js'

// DSH's plugin loader requires the export names `name`, `inject` and `apply`.
export const name = PLUGIN_NAME
export const inject = ['tools', 'systemPrompt', 'agents']

export function apply(ctx, config) {
  const connection = new ServiceConnection(config?.socket)
  const manifest = new ToolManifest(ctx, connection, callTool)
  const deliveries = new DeliveryTracker(ctx, connection)
  const recall = new RecallInjector(ctx, connection, deliveries)
  const actions = new ActionReporter(ctx, connection, deliveries)
  const tasks = new TaskRunner(ctx, connection)
  const getTurn = createSessionState(() => ({ isOpen: false, hasPrompt: false, toolNames: [] }))

  /** Wrap `listener` so that it logs its errors: an uncaught one in a listener or timer terminates DSH. */
  function catchErrors(listener) {
    return async (...args) => {
      try {
        return await listener(...args)
      } catch (error) {
        ctx.logger.debug(`moonkeep: ${error?.message}`)
      }
    }
  }

  async function callTool(toolName, args, execution) {
    const { session } = execution.agent
    const run = tasks.getActiveRun(session)
    if (run?.stopResult) {
      execution.concludeTurn()
      return 'This memory task has ended. The call was not made.'
    }
    if (!run) await connection.pingService()
    const params = { name: toolName, arguments: args, session: serializeSession(ctx, session) }
    const result = await connection.sendRequest('tool.call', params, { timeoutMs: LONG_TIMEOUT_MS })
    if (typeof result?.text !== 'string') {
      throw new Error(`Moonkeep's response to ${toolName} has no text. Ask the user to run: moonkeep doctor`)
    }
    if (result.is_error) throw new Error(result.text)
    return result.text
  }

  async function startDream(session) {
    await connection.pingService()
    const params = { session: serializeSession(ctx, session) }
    return connection.sendRequest('relay.dream', params, { timeoutMs: LONG_TIMEOUT_MS })
  }

  /** The SDK and headless profiles have no slash commands: there, `/dream` arrives as a prompt. */
  async function startDreamInCurrentTurn(agent, messages) {
    try {
      await startDream(agent.session)
    } catch (error) {
      return [createNotice(agent.session, `The dream did not start: ${error.message}`), ...messages]
    }
    tasks.removePlaceholder(agent)
    const taskMessage = await tasks.beginTask(agent)
    return taskMessage ? [...messages, taskMessage] : messages
  }

  /** Return the messages that the model receives in this step instead of `messages`. */
  function buildStepMessages({ agent, step, messages: queuedMessages }, messages) {
    tasks.countStep(agent, messages)
    if (messages.some(isPlaceholder)) return tasks.replacePlaceholder(agent, messages, queuedMessages)
    if (tasks.getActiveRun(agent.session)) return messages
    const prompt = extractText(messages.filter(isUserPrompt))
    if (prompt.trim() === '/dream') return startDreamInCurrentTurn(agent, messages)
    return recall.injectMemories(messages, agent.session, step)
  }

  function endTurn(agent, reason) {
    const turn = getTurn(agent.session)
    if (!turn.isOpen) return
    turn.isOpen = false
    const result = getTurnOutcome(reason)
    const wasTask = tasks.onTurnEnd(agent, result)
    if (wasTask || !turn.hasPrompt) return
    connection.sendNotification('relay.turn_ended', {
      session: serializeSession(ctx, agent.session),
      completed: result.outcome === 'completed',
      tools: turn.toolNames,
    })
  }

  let lastStateJson
  /** Send the service the status of this process's conversations, if it has changed. */
  function reportState() {
    const agents = ctx.agents.list().filter((agent) => !isSubagent(agent.session))
    const getIds = (status) =>
      agents.filter((agent) => agent.status === status).map(({ session }) => session.header.id)
    const state = {
      interactive: isInteractive(ctx),
      idle: getIds('idle'),
      busy: getIds('running'),
      archived: getArchivedIds(ctx),
    }
    const stateJson = JSON.stringify(state)
    if (stateJson !== lastStateJson) connection.sendNotification('relay.state', state)
    lastStateJson = stateJson
  }

  ctx.on('agent/pre-step', async (stepContext, next) => {
    const decision = await next()
    if (decision.kind !== 'enter' || isSubagent(stepContext.agent.session)) return decision
    const messages = await catchErrors(buildStepMessages)(stepContext, decision.messages)
    return messages ? { ...decision, messages } : decision
  })

  // A task's commands are refused by the guard below, and must recall nothing.
  ctx.on('tools/pre-execute', async (execution, next) => {
    const isTask = execution.agent && tasks.getActiveRun(execution.agent.session)
    const reason = isTask ? undefined : await catchErrors(() => actions.reportCall(execution))()
    return reason ? { kind: 'deny', reason } : next()
  })

  ctx.on('tools/post-execute', async (execution, result, next) => {
    const decision = await next()
    const notices = await catchErrors(() => actions.reportResult(execution, result))()
    if (!notices?.length) return decision
    return { ...decision, additionalContexts: [...(decision.additionalContexts ?? []), ...notices] }
  })

  ctx.on(
    'session/event',
    catchErrors((session, event) => {
      recall.onSessionEvent(session, event)
      if (event.type === 'turn/end') deliveries.onTurnEnd(session)
      if (isSubagent(session)) return
      const turn = getTurn(session)
      tasks.onSessionEvent(session, event)
      if (event.type === 'turn/start') Object.assign(turn, { isOpen: true, hasPrompt: false, toolNames: [] })
      if (event.type === 'user/message' && !isRelayMessage(event.data)) turn.hasPrompt = true
      if (event.type === 'tool/call') turn.toolNames.push(event.data.name)
      if (event.type === 'turn/end') endTurn(ctx.agents.get(session.header.id), event.data.reason)
    }),
  )

  ctx.on(
    'agent/status',
    catchErrors(async ({ agent, status }) => {
      // DSH 0.1 sends no turn/end for a turn that is cancelled while it waits for the model.
      if (status === 'idle') {
        deliveries.onTurnEnd(agent.session)
        endTurn(agent)
      }
      reportState()
      if (status !== 'idle') return
      await undefined // yield one microtask, so that DSH completes its transition to idle
      tasks.onIdle(agent)
      await manifest.refreshFromService()
    }),
  )

  ctx.on(
    'agent/inbox/inserted',
    catchErrors(({ agent, message }) => tasks.onMessageQueued(agent, message)),
  )

  const scheduleStateReport = () => void setImmediate(catchErrors(reportState))
  for (const event of ['agent/created', 'agent/disposed', 'domain/changed']) {
    ctx.on(event, scheduleStateReport)
  }
  ctx.inject(['sessionController', 'workspaceRegistry'], scheduleStateReport)

  // A task runs unattended, so it may not run commands or start subagents. `run_code` is allowed because one
  // preset calls every tool through it, and this guard checks those nested calls too.
  ctx.tools.guard(({ agent, name: toolName }) =>
    agent && tasks.getActiveRun(agent.session) && !manifest.hasTool(toolName) && toolName !== 'run_code'
      ? 'Only the memory tools are available during this task.'
      : undefined,
  )
  installModelRouting(ctx, tasks)
  installPageRoutes(ctx, connection)

  ctx.inject(['commands'], (scope) => {
    scope.commands.register({
      name: 'dream',
      description: "Review and tidy this conversation's memories (Moonkeep)",
      handler: ({ agent }) =>
        startDream(agent.session).then(
          (result) => ({ kind: 'success', text: String(result?.text) }),
          (error) => ({ kind: 'error', text: error.message }),
        ),
    })
  })

  // The service drops a task's lease on disconnect, and would attribute its later tool calls to the user.
  const stopAllTasks = catchErrors(() => {
    for (const agent of ctx.agents.list()) tasks.stopTask(agent, { outcome: 'failed' })
  })
  connection.onDisconnect(stopAllTasks)
  connection.onConnect(
    catchErrors(() => {
      lastStateJson = undefined
      reportState()
      return manifest.refreshFromService()
    }),
  )
  connection.registerHandler('task.offer', ({ conversation }) => tasks.queuePlaceholder(conversation))
  connection.registerHandler('task.stop', ({ conversation }) =>
    tasks.stopTask(ctx.agents.get(conversation), { outcome: 'failed' }),
  )
  ctx.effect(() => () => {
    stopAllTasks()
    connection.close()
  })
  connection.ensureSocket()
}
