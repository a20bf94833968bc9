import pytest
from hypothesis import given
from hypothesis import strategies as st

from moonkeep.core.records import parse_memory
from moonkeep.core.secrets import MASK, find_secrets, mask_certain_secrets, mask_memory, mask_secrets
from tests.support.secret_corpus import load_corpus

RANDOM_TOKEN = "q7Zt2Lw9Xc4Vb8Nm"
# Pairs of a template and the fake secret to insert into it.
SECRET_CASES = [
    ("export DEEPSEEK_API_KEY={}", f"sk-{RANDOM_TOKEN}{RANDOM_TOKEN}"),
    ("密钥是{}，别告诉别人", f"sk-ant-api03-{RANDOM_TOKEN}"),
    ("push with {} please", f"ghp_{RANDOM_TOKEN}{RANDOM_TOKEN}abcd"),
    ("aws id {}", "AKIA" + RANDOM_TOKEN.upper()),
    ("postgres://app:{}@db.example.invalid/shop", "hunter2!x"),
    ("Authorization: Bearer {}", RANDOM_TOKEN * 2),
    ('{{"client_secret": "{}"}}', RANDOM_TOKEN),
    ("DB_PASSWORD={}", "correcthorse"),
    ("The admin password is {}.", "Tr0ub4dor&3"),
    ("数据库密码：{}", "abc12345"),
    *(
        (text, RANDOM_TOKEN)
        for text in (
            "DB_PASSWORD_PROD={}",
            "SECRET_KEY_BASE={}",
            'os.environ["API_KEY"] = "{}"',
            'password: str = "{}"',
            r"{{\"password\": \"{}\"}}",
            "密码是：{}",
            "密码：“{}”",
            "数据库密码 {}",
            "The password for the staging database is {}",
            "the secret token: {}",
            "run it with --password {} today",
            "mysql -u root -p{} shop",
            "curl -s -u admin:{} localhost",
            "Authorization: Token {}",
            "AccountName=shop;AccountKey={};Port=1",
        )
    ),
    ("POSTGRES_PASSWORD: {}", "supersecret"),
    ("DB_PASSWORD = {}", "letmeinplease"),
    ("postgres://app:{}@db", "supersecret"),
    ("https://{}@example.invalid", RANDOM_TOKEN * 2),
    ("password={} and so on", "Xk9;mQ2,vLp8"),
    ("cookie {}", f"eyJ{RANDOM_TOKEN}.eyJ{RANDOM_TOKEN}.{RANDOM_TOKEN}"),
    (
        "key:\n{}\nthanks",
        f"-----BEGIN OPENSSH PRIVATE KEY-----\n{RANDOM_TOKEN * 4}\n-----END OPENSSH PRIVATE KEY-----",
    ),
]
HARMLESS_TEXTS = [
    'key = os.environ["KEY"]',
    "api_key = settings.api_key",
    "password=${DB_PASSWORD}",
    "token: <your token here>",
    "Fixed in 9fceb02d0ae598e95dc970b74767f19372d61af8",
    "The tenant is 123e4567-e89b-12d3-a456-426614174000",
    "The password is stored in Vault",
    "max_tokens = 4096",
    "sort_key = created_at",
    "Use sk-learn for the baseline",
    "git@example.invalid:team/shop.git and https://example.invalid:8443/a@b",
    "密码是保存在保险库里的",
    "密码是SHA256加盐存储",
    "The token is base64-encoded, and the password is argon2id-hashed",
    "tests pass: 120/120",
    "Design token: blue-500",
    "connect(password=db_pwd)",
    "http://localhost:3000?email=a@b.c",
    "idempotency_key=123e4567-e89b-12d3-a456-426614174000",
    "DB_PASSWORD: stored in Vault",
    "The tests pass python3.12 and the token limit is 128000",
    "mysql -p --port 3306, then secret_name=prod-db-1",
]


@pytest.mark.parametrize(("text", "secret"), SECRET_CASES)
def test_masking_replaces_only_the_secret(text, secret):
    assert mask_secrets(text.format(secret)) == text.format(MASK)


@pytest.mark.parametrize("text", HARMLESS_TEXTS)
def test_masking_preserves_harmless_text(text):
    assert mask_secrets(text) == text


@given(st.lists(st.sampled_from(SECRET_CASES + [(text, "") for text in HARMLESS_TEXTS]), max_size=5))
def test_neighbouring_lines_do_not_hide_a_secret(cases):
    masked = mask_secrets("\n".join(text.format(secret) if secret else text for text, secret in cases))
    assert [secret for _, secret in cases if secret and secret in masked] == []


@pytest.mark.parametrize("name", ["tuning", "held_out", "acceptance"])
@pytest.mark.parametrize("seed", range(3))
def test_corpus_credentials_are_masked_whole(name, seed):
    credentials, _ = load_corpus(name, seed)
    assert [text for text, secret in credentials if secret[-6:] in mask_secrets(text)] == []


@pytest.mark.parametrize("name", ["tuning", "held_out", "acceptance"])
@pytest.mark.parametrize("seed", range(3))
def test_corpus_look_alikes_are_not_locked(name, seed):
    _, harmless = load_corpus(name, seed)
    assert [text for text in harmless if find_secrets(parse_memory({"content": text}))] == []


@pytest.mark.parametrize(
    "text",
    [
        "DB_PASSWORD=correcthorse",
        "A valid password example: Abcd1234!",
        "token: Release2031",
        "signing_key = 4AEE18F83AFDEB23C0D19A7E",
        "deploy -u ci -p 3f2b8c1e9a4d4e7bb1c25d6e",
    ],
)
def test_doubtful_secret_is_not_masked_as_certain(text):
    assert mask_certain_secrets(text) == text != mask_secrets(text)


@pytest.mark.parametrize(
    ("fields", "secret"),
    [
        ({"title": "Database password", "content": "hunter2"}, "hunter2"),
        ({"keywords": ["密码"], "content": "Use Winter2031 on staging"}, "Winter2031"),
        ({"title": "Winter2031", "content": "The staging password"}, "Winter2031"),
        ({"triggers": {"tasks": ["find the API key"]}, "content": f"Use {RANDOM_TOKEN}"}, RANDOM_TOKEN),
        ({"triggers": {"commands": ["mysql -phunter2"]}, "content": "Slow"}, "hunter2"),
        ({"guards": ["sshpass -p hunter2"], "content": "Ask first"}, "hunter2"),
        ({"origin": "https://me:hunter2@example.invalid", "content": "Docs"}, "hunter2"),
        ({"content": "Xk92mvQ7pw!"}, "Xk92mvQ7pw!"),
    ],
)
def test_detection_covers_all_fields_together(fields, secret):
    memory = parse_memory(fields)
    assert find_secrets(memory) == {secret}
    assert secret not in repr(mask_memory(memory))
