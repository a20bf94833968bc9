// The relay's browser module. DSH serves this one file to its web page, and supplies React.
// Memory text comes from the conversation that the page already has, and the rest from page-state.js.
window.__ModuleLoader__.load({
  id: 'moonkeep-relay',
  factory(require) {
    const { createElement, useState, useSyncExternalStore } = require('react')
    const { MenuItemButton } = require('@deepseek-ai/dsh-client-ui-primitives')

    const NAMESPACE = 'moonkeep'
    // Keys that end in ".one" are the English singular.
    const MESSAGES = {
      en: {
        injected: 'Injected memory',
        memories: '{count} memories',
        'memories.one': '1 memory',
        reflection: 'Reflection',
        dream: 'Dream',
        added: 'Added {count} memories',
        'added.one': 'Added 1 memory',
        updated: 'Updated {count} memories',
        'updated.one': 'Updated 1 memory',
        archived: 'Archived {count} memories',
        'archived.one': 'Archived 1 memory',
        proposed: 'Sent {count} suggestions to the inbox',
        'proposed.one': 'Sent 1 suggestion to the inbox',
        unchanged: 'No changes',
        dreaming: 'Dreaming now',
        dreamed: 'Nothing new since its last dream',
        skipped: 'Dreams are skipped',
        skip: 'Skip dream',
        allow: 'Allow dream',
        failed: 'Not changed. Run moonkeep doctor',
      },
      zh: {
        injected: '已注入记忆',
        memories: '{count} 条记忆',
        'memories.one': '1 条记忆',
        reflection: '反思',
        dream: '梦境',
        added: '新增 {count} 条记忆',
        'added.one': '新增 1 条记忆',
        updated: '更新 {count} 条记忆',
        'updated.one': '更新 1 条记忆',
        archived: '归档 {count} 条记忆',
        'archived.one': '归档 1 条记忆',
        proposed: '{count} 条建议已送入收件箱',
        'proposed.one': '1 条建议已送入收件箱',
        unchanged: '没有改动',
        dreaming: '正在做梦',
        dreamed: '上次做梦后没有新内容',
        skipped: '已跳过做梦',
        skip: '跳过做梦',
        allow: '允许做梦',
        failed: '未能更改，请运行 moonkeep doctor',
      },
    }
    const STYLES = {
      bar: { color: 'var(--dsw-alias-label-tertiary)', fontSize: 13, lineHeight: '24px' },
      summary: { cursor: 'pointer', width: 'fit-content' },
      text: {
        background: 'var(--dsw-alias-markdown-code-block)',
        borderRadius: 8,
        color: 'var(--dsw-alias-label-secondary)',
        font: 'inherit',
        lineHeight: '20px',
        margin: '8px 0 0',
        maxHeight: 320,
        overflow: 'auto',
        overflowWrap: 'anywhere',
        padding: '8px 16px',
        whiteSpace: 'pre-wrap',
      },
    }

    let state = { conversations: {}, tasks: {} }
    const listeners = new Set()

    function applyUpdate({ conversations, tasks, isDisconnected }) {
      state = {
        conversations: isDisconnected ? {} : { ...state.conversations, ...conversations },
        tasks: { ...state.tasks, ...tasks },
      }
      for (const listener of listeners) listener()
    }

    function addListener(listener) {
      listeners.add(listener)
      return () => listeners.delete(listener)
    }

    const useServiceState = (select) => useSyncExternalStore(addListener, () => select(state))

    /** Keep an event stream open while the page is visible: a browser allows six connections per host. */
    function watchState() {
      let source
      function reopenStream() {
        source?.close()
        if (document.hidden) return
        source = new EventSource('api/moonkeep.state')
        source.onmessage = ({ data }) => applyUpdate(JSON.parse(data))
      }
      reopenStream()
      document.addEventListener('visibilitychange', reopenStream)
      return () => {
        document.removeEventListener('visibilitychange', reopenStream)
        source?.close()
      }
    }

    const formatCount = (t, key, count) => t(count === 1 ? `${key}.one` : key, { count })

    function MoonIcon({ isFilled, isCrossedOut, label }) {
      const attributes = {
        viewBox: '2 2 20 20',
        width: 14,
        height: 14,
        fill: isFilled ? 'currentColor' : 'none',
        stroke: 'currentColor',
        strokeWidth: 1.5,
        strokeLinecap: 'round',
        strokeLinejoin: 'round',
        ...(label ? { role: 'img' } : { 'aria-hidden': true }),
      }
      return createElement(
        'svg',
        attributes,
        label && createElement('title', null, label),
        createElement('path', { d: 'M11 4.1A8 8 0 1 0 19.9 13A6.5 6.5 0 0 1 11 4.1z' }),
        isCrossedOut && createElement('path', { d: 'M4 4l16 16' }),
      )
    }

    function ConversationMoon({ sessionId, t }) {
      const status = useServiceState(({ conversations }) => conversations[sessionId]?.moon)
      if (!status || status === 'none') return null
      const icon = { isFilled: status === 'dreamed', isCrossedOut: status === 'skipped', label: t(status) }
      return createElement(MoonIcon, icon)
    }

    function SkipDreamItem({ sessionId, useMenuOpenState, t }) {
      const [, setMenuOpen] = useMenuOpenState()
      const [hasFailed, setHasFailed] = useState(false)
      const isAllowed = useServiceState(({ conversations }) => conversations[sessionId]?.consolidation)
      if (isAllowed === undefined) return null

      async function toggleDream() {
        const request = { method: 'POST', body: JSON.stringify({ id: sessionId, isSkipped: isAllowed }) }
        const response = await fetch('api/moonkeep.skip-dream', request).catch(() => undefined)
        if (response?.ok) setMenuOpen(false)
        else setHasFailed(true)
      }
      const icon = createElement(MoonIcon, { isCrossedOut: isAllowed })
      const label = t(hasFailed ? 'failed' : isAllowed ? 'skip' : 'allow')
      return createElement(MenuItemButton, { icon, onSelect: toggleDream }, label)
    }

    function FoldedBar({ labels, notices }) {
      return createElement(
        'details',
        { style: STYLES.bar },
        createElement('summary', { style: STYLES.summary }, labels.join(' · ')),
        ...notices.map(({ text }) => createElement('pre', { style: STYLES.text, tabIndex: 0 }, text)),
      )
    }

    function TaskBar({ notice, t }) {
      const counts = useServiceState(({ tasks }) => tasks[notice.task.id])
      const changes = Object.entries(counts ?? {}).map(([key, count]) => formatCount(t, key, count))
      if (counts && changes.length === 0) changes.push(t('unchanged'))
      return createElement(FoldedBar, { labels: [t(notice.task.kind), ...changes], notices: [notice] })
    }

    function TurnBars({ turn, useChat, t }) {
      // A string, because a selector's result is compared by identity.
      const noticesJson = useChat(({ nodes }) =>
        JSON.stringify(
          [...nodes.values()]
            .filter(({ data }) => data?.source?.kind === 'plugin:moonkeep-relay')
            .filter(({ location }) => location.turn?.turn === turn.turn)
            .map(({ data: { source, content } }) => ({ ...source, text: content[0].text })),
        ),
      )
      const notices = JSON.parse(noticesJson)
      const taskNotice = notices.find(({ task }) => task)
      if (taskNotice) return createElement(TaskBar, { notice: taskNotice, t })
      if (notices.length === 0) return null
      const count = notices.reduce((sum, { memoryCount = 0 }) => sum + memoryCount, 0)
      const labels = [t('injected'), ...(count > 0 ? [formatCount(t, 'memories', count)] : [])]
      return createElement(FoldedBar, { labels, notices })
    }

    const COMPONENTS_BY_SLOT = {
      'conversation.chat.turnTail': TurnBars,
      'sidebar.session.row.leading': ConversationMoon,
      'sidebar.workspaces.session.menu.item': SkipDreamItem,
    }

    function apply(ctx) {
      ctx.effect(() => ctx.locale.register(NAMESPACE, MESSAGES))
      ctx.effect(watchState)
      for (const [name, component] of Object.entries(COMPONENTS_BY_SLOT)) {
        const options = { name, id: NAMESPACE, order: 350, locale: NAMESPACE }
        ctx.slots.inject(name, () => ctx.slots.register(options, component))
      }
    }
    return { inject: ['slots', 'locale'], apply }
  },
})
