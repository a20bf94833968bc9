# The hooks use the project's own tools, so their versions are pinned only in pyproject.toml and package.json.
repos:
  - repo: local
    hooks:
      - { id: ruff-check, name: ruff check, entry: uv run ruff check --fix, language: unsupported, types: [python] }
      - { id: ruff-format, name: ruff format, entry: uv run ruff format, language: unsupported, types: [python] }
      - { id: mypy, name: mypy, entry: uv run mypy, language: unsupported, files: ^app/, pass_filenames: false }
      - { id: imports, name: import layers, entry: uv run lint-imports, language: unsupported, files: ^app/, pass_filenames: false }
      - { id: biome, name: biome, entry: npm run --silent lint -- --write, language: unsupported, types: [javascript], pass_filenames: false }
