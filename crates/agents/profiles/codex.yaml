name: Codex
install: npm install -g @openai/codex
log_in: export OPENAI_API_KEY, or log in once outside a run with `codex login`
hosts: [api.openai.com, chatgpt.com]
# The last is for a tip of the day, which no setting turns off.
quiet_hosts: [auth.openai.com, ab.chatgpt.com, raw.githubusercontent.com]

arguments:
  - add: [--no-daemon]
    unless: [--no-daemon]
directory_options: [{ names: [--add-dir, --cd, -C] }]
named_options:
  PROFILE: { names: [--profile, -p] }
passed: [OPENAI_ORGANIZATION, OPENAI_PROJECT]
variables_in:
  - { file: "~/.codex/${PROFILE}.config.toml" }
  - { file: ~/.codex/config.toml }
  - { file: ~/.codex/.env }
keys:
  - variables: [CODEX_API_KEY, OPENAI_API_KEY]
    hosts: [api.openai.com, chatgpt.com]
    base_url: [openai_base_url, OPENAI_BASE_URL]

logins:
  - file: ~/.codex/auth.json
    keyring: &keyring
      attributes: { service: Codex Auth, username: "cli|${HASH}" }
      hash_of: ~/.codex
      when: { any: [cli_auth_credentials_store=keyring, cli_auth_credentials_store=auto] }
    token: tokens.access_token
    hosts: [chatgpt.com]
    base_url: [openai_base_url, OPENAI_BASE_URL]
    keep: [auth_mode, tokens.account_id]
    refresh:
      token: tokens.refresh_token
      identity: tokens.id_token
      time: last_refresh
      url: https://auth.openai.com/oauth/token
      client: { id: app_EMoamEEZ73f0CkXaXp7hrann }
  - file: ~/.codex/auth.json
    keyring: *keyring
    token: OPENAI_API_KEY
    hosts: [api.openai.com, chatgpt.com]
    base_url: [openai_base_url, OPENAI_BASE_URL]
    keep: [auth_mode]
server_logins:
  - keyring:
      attributes: { service: Codex MCP Credentials }
      when: { none: [mcp_oauth_credentials_store=file] }
    name: server_name
    url: url
    token: token_response.access_token
    headers: http_headers
    refresh:
      token: token_response.refresh_token
      expires: expires_at
      issuer_at: issuer
      form: true
      client: { id: client_id, secret: client_secret, in_login: true }
  - file: ~/.codex/.credentials.json
    each: ""
    name: server_name
    url: server_url
    token: access_token
    headers: http_headers
    refresh:
      token: refresh_token
      expires: expires_at
      issuer_at: issuer
      form: true
      client: { id: client_id, secret: client_secret, in_login: true }

moved:
  ~/.codex: ${CODEX_HOME}
carried:
  - ~/.codex/AGENTS.md
  - ~/.codex/agents
  - ~/.codex/prompts
  - ~/.codex/rules
  - ~/.codex/skills
  - ~/.agents/skills
scripts: [~/.codex/hooks]
history:
  sessions: ~/.codex/sessions
  depth: 3
  id: payload.id
  started_in: payload.cwd
  chosen: [resume, fork]
  resume: [resume, "${SESSION}"]

settings:
  # The interactive mode takes a key only from this file.
  - file: ~/.codex/auth.json
    only: []
    defaults:
      auth_mode: ${KEY:+apikey}
      OPENAI_API_KEY: ${KEY}
  - file: ~/.codex/config.toml
    servers: [mcp_servers]
    providers: [model_providers]
    commands: [hooks, notify]
    defaults:
      openai_base_url: ${OPENAI_BASE_URL}
    set: &contained
      approval_policy: never
      sandbox_mode: danger-full-access
      cli_auth_credentials_store: file
      mcp_oauth_credentials_store: file
      check_for_update_on_startup: false
      analytics: { enabled: false }
      # They are fetched from GitHub at every start.
      features: { plugins: false }
      projects: { "${WORKSPACE}": { trust_level: trusted } }
  - file: ~/.codex/${PROFILE}.config.toml
    servers: [mcp_servers]
    providers: [model_providers]
    commands: [hooks, notify]
    set: *contained
  - { file: ~/.codex/hooks.json, commands: [hooks] }
  - file: /etc/codex/requirements.toml
    hook: codex
    set:
      # Pinned, or a repository's configuration could turn hooks off.
      features: { hooks: true }
      hooks:
        SessionStart: [{ hooks: [{ type: command, command: /run/pinfold/bin/pinfold desk briefing --json }] }]
