// Routes a task's model requests to the model that the user configured for dreams.
//
// DSH records a route that is changed in `agent/request` in the session, and would keep that model for the
// user's own turns. The request is therefore redirected later, in `llm/stream`.

export function installModelRouting(ctx, tasks) {
  const redirectedRequests = new WeakSet()

  async function* streamFromTaskModel(options, task) {
    const { reasoningEffort: _reasoningEffort, maxTokens: _maxTokens, ...request } = options
    Object.assign(request, resolveRoute(ctx, task.model, options.provider))
    if (task.effort) request.reasoningEffort = task.effort
    redirectedRequests.add(request)
    // `replayState` is valid only for the model that produced it, and the session records the user's model.
    for await (const { replayState: _replayState, ...chunk } of ctx.get('llm').stream(request)) yield chunk
  }

  ctx.on('llm/stream', (options, next) => {
    const session = ctx.agents.get(options.sessionId)?.session
    const task = session && tasks.getActiveRun(session)?.task
    const shouldRedirect = task?.model && !options.purpose && !redirectedRequests.has(options)
    return shouldRedirect ? streamFromTaskModel(options, task) : next()
  })
}

/** Parse `modelSetting` as `provider/model` if its prefix is a provider: a model's name may contain a slash. */
function resolveRoute(ctx, modelSetting, defaultProvider) {
  const [prefix, ...rest] = modelSetting.split('/')
  const hasProvider =
    rest.length > 0 &&
    ctx
      .get('llm')
      .listProviders()
      .some(({ id }) => id === prefix)
  return hasProvider
    ? { provider: prefix, model: rest.join('/') }
    : { provider: defaultProvider, model: modelSetting }
}
