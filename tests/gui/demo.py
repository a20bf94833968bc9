"""A small demo store in English or Chinese, populated through the socket API."""

from datetime import UTC, datetime, timedelta

# Columns: workspace, layer, age in hours, other fields, English content, Chinese content.
_MEMORIES = [
    (
        "atlas-api",
        "lesson",
        0.1,
        {"keywords": ["deploy", "migration", "staging"], "importance": 2, "source": "agent:claude-code"},
        "Run the database migration before you deploy to staging. The other order takes checkout down.",
        "部署到预发环境之前先执行数据库迁移。顺序反了会导致下单接口不可用。",
    ),
    (
        "*",
        "rules",
        2,
        {"pinned": True},
        "Never push to main. Open a pull request.",
        "不要直接推送到 main，先提合并请求。",
    ),
    (
        "storefront",
        "fact",
        5,
        {},
        "We use npm for packages in the storefront.",
        "店铺前端使用 npm 管理依赖。",
    ),
    (
        "atlas-api",
        "project",
        9,
        {"projects": ["billing"], "subcategory": "decisions"},
        "Money is stored in whole cents, never as floats.",
        "金额一律以分为单位存整数，不用浮点数。",
    ),
    ("*", "user", 26, {}, "I like short answers, with the code first.", "我喜欢简短的回答，先给代码。"),
    (
        "storefront",
        "topic",
        50,
        {"goal": "Ship by March"},
        "Moving the cart to server components",
        "把购物车迁移到服务端组件",
    ),
    (
        "atlas-api",
        "fact",
        75,
        {},
        "The integration tests need Redis on port 6380.",
        "集成测试需要 6380 端口上的 Redis。",
    ),
    (
        "atlas-api",
        "fact",
        100,
        {},
        "Test database: postgres://app:made-up-4fj29@db/test",
        "测试数据库：postgres://app:made-up-4fj29@db/test",
    ),
    (
        "storefront",
        "lesson",
        150,
        {},
        "Safari drops the session cookie without SameSite.",
        "不设置 SameSite 时，Safari 会丢掉会话 cookie。",
    ),
    ("atlas-api", "fact", 200, {}, "Releases go out on Thursdays.", "每周四发布。"),
    ("*", "soul", 300, {}, "Say so when you are not sure.", "没有把握时要直说。"),
]
_PHRASES = {
    "prompt": ("Deploy the database migration to staging", "把数据库迁移部署到预发环境"),
    "tests": ("Why do the integration tests fail to reach Redis?", "集成测试为什么连不上 Redis？"),
    "cookie": ("Fix the session cookie in Safari", "修复 Safari 的会话 cookie 问题"),
    "pnpm": ("We use pnpm for packages in the storefront.", "店铺前端使用 pnpm 管理依赖。"),
    "why pnpm": ("You corrected me when I ran npm install.", "我运行 npm install 时你纠正了我。"),
    "images": ("Product images go through the CDN resizer.", "商品图片都要经过 CDN 缩放。"),
    "retries": ("Webhooks retry five times, then alert #billing.", "Webhook 重试五次后通知账务群。"),
    "port": ("The integration tests need Redis on port 6381.", "集成测试需要 6381 端口上的 Redis。"),
    "why port": ("The port changed in this conversation.", "端口在这次对话中改了。"),
    "flaky": ("The tests are flaky today.", "今天的测试不太稳定。"),
    "why flaky": ("It was only true that day.", "只在当天成立。"),
    "query": ("database mig", "数据库"),
    "notes": (
        "# Style\n\n- Prefer small pull requests.\n- Write the test first.\n- Name things for their job.\n",
        "# 风格\n\n- 合并请求尽量小。\n- 先写测试。\n- 按用途命名。\n",
    ),
}


class DemoStore:
    def __init__(self, service, home, language="en"):
        self._service, self._home, self._language_index = service, home, int(language == "zh")
        self.notes_path = home / ".claude" / "CLAUDE.md"

    def get_phrase(self, name):
        return _PHRASES[name][self._language_index]

    def install_agents(self):
        for directory in (".dsh", ".claude", "atlas-api", "storefront"):
            (self._home / directory).mkdir(exist_ok=True)
        self.notes_path.write_text(self.get_phrase("notes"), encoding="utf-8")

    def populate_store(self):
        self.install_agents()
        self._simulate_dream()
        self._service.call(
            "memory.add", memories=[self._build_record(*row) for row in _MEMORIES if "Redis" not in row[4]]
        )
        self.send_prompt("cookie", "codex", "storefront")
        self.suggest_memory("images")

    def send_prompt(self, name, agent, workspace, conversation=None):
        session = self._build_session(conversation or name, agent, workspace)
        self._service.call("session.prompt", session=session, text=self.get_phrase(name))

    def suggest_memory(self, name, reason=""):
        arguments = {"content": self.get_phrase(name), "reason": reason}
        session = self._build_session("cookie", "codex", "storefront")
        self._service.call("tool.call", name="memory_suggest", arguments=arguments, session=session)

    def save_memory(self):
        session = self._build_session("prompt", "claude-code", "atlas-api")
        self._service.call(
            "tool.call",
            name="memory_save",
            arguments={"content": self.get_phrase("retries")},
            session=session,
        )

    def _build_session(self, conversation, agent, workspace):
        return {"id": conversation, "agent": agent, "cwd": str(self._home / workspace)}

    def _build_record(self, workspace, layer, age_hours, fields, *texts):
        return fields | {
            "content": texts[self._language_index],
            "layer": layer,
            "workspace": workspace if workspace == "*" else str(self._home / workspace),
            "created_at": (datetime.now(UTC) - timedelta(hours=age_hours)).isoformat(),
        }

    def _simulate_dream(self):
        """Act as the DSH relay for a dream that updates one memory and forgets another."""
        session = self._build_session("tests", "dsh", "atlas-api")
        redis_text = next(row[4 + self._language_index] for row in _MEMORIES if "Redis" in row[4])
        with self._service.connect_client() as relay:

            def call_tool(name, **arguments):
                result = relay.call("tool.call", name=name, arguments=arguments, session=session)
                assert not result["is_error"], result["text"]

            relay.call("relay.state", interactive=True, idle=["tests"], busy=[], archived=[])
            relay.call("session.prompt", session=session, text=self.get_phrase("tests"))
            call_tool("memory_save", content=redis_text)
            call_tool("memory_save", content=self.get_phrase("flaky"))
            ids = {item["content"]: item["id"] for item in relay.call("memory.list")["items"]}
            relay.call("relay.turn_ended", session=session, completed=True, tools=[])
            relay.call("dream.start", conversation="tests")
            relay.call("relay.next_task", conversation="tests")
            call_tool(
                "memory_update",
                id=ids[redis_text],
                content=self.get_phrase("port"),
                reason=self.get_phrase("why port"),
            )
            call_tool("memory_forget", id=ids[self.get_phrase("flaky")], reason=self.get_phrase("why flaky"))
            relay.call("relay.task_ended", conversation="tests", outcome="completed", tokens=4210)
            while relay.call("relay.next_task", conversation="tests"):
                relay.call("relay.task_ended", conversation="tests", outcome="completed")
