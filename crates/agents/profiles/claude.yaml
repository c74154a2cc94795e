name: Claude Code
install: npm install -g @anthropic-ai/claude-code
log_in: export ANTHROPIC_API_KEY, or log in once outside a run with `claude auth login`
hosts: [api.anthropic.com]
quiet_hosts: [platform.claude.com, downloads.claude.ai, mcp-proxy.anthropic.com]

# An organisation's server-managed settings replace the managed file, but not these.
arguments:
  - add: [--settings, /etc/claude-code/managed-settings.d/pinfold.json]
    unless: [--settings]
directory_options: [{ names: [--add-dir], many: true }]
variable_options: []
env:
  IS_SANDBOX: "1"
  CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
passed: [ANTHROPIC_*, CLAUDE_CODE_*, BASH_*_TIMEOUT_MS, MAX_THINKING_TOKENS, MCP_*TIMEOUT, API_TIMEOUT_MS]
variables_in:
  - { file: ~/.claude/settings.json, at: env }
  - { file: ~/.claude/settings.json }
keys:
  - variables: [ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN, CLAUDE_CODE_OAUTH_TOKEN]
    hosts: [api.anthropic.com]
    base_url: [ANTHROPIC_BASE_URL]
    headers: { ANTHROPIC_CUSTOM_HEADERS: "\n" }
key_commands:
  - name: HELPER_KEY
    file: /etc/claude-code/managed-settings.json
    command: { at: apiKeyHelper }
    lifetime: CLAUDE_CODE_API_KEY_HELPER_TTL_MS
    hosts: [api.anthropic.com]
    base_url: [ANTHROPIC_BASE_URL]
  - name: HELPER_KEY
    file: ~/.claude/settings.json
    command: { at: apiKeyHelper }
    lifetime: CLAUDE_CODE_API_KEY_HELPER_TTL_MS
    hosts: [api.anthropic.com]
    base_url: [ANTHROPIC_BASE_URL]

logins:
  - file: ~/.claude/.credentials.json
    token: claudeAiOauth.accessToken
    hosts: [api.anthropic.com]
    base_url: [ANTHROPIC_BASE_URL]
    keep: [claudeAiOauth.scopes, claudeAiOauth.subscriptionType, claudeAiOauth.rateLimitTier]
    refresh:
      token: claudeAiOauth.refreshToken
      expires: claudeAiOauth.expiresAt
      # This asks no model, and waits for the renewal. `mcp list` can end in the middle of it, which loses the login.
      command: CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 claude --safe-mode --no-session-persistence --tools "" -p /usage
      url: https://platform.claude.com/v1/oauth/token
      client: { id: 9d1c250a-e61b-44d9-88ed-5944d1962f5e }
      lock: ~/.claude/.oauth_refresh.lock
  - file: ~/.claude.json
    token: primaryApiKey
    hosts: [api.anthropic.com]
    base_url: [ANTHROPIC_BASE_URL]
server_logins:
  - file: ~/.claude/.credentials.json
    each: mcpOAuth
    name: serverName
    url: serverUrl
    token: accessToken
    headers: headers
    refresh:
      token: refreshToken
      expires: expiresAt
      issuer_at: discoveryState.authorizationServerUrl
      form: true
      client: { id: clientId, secret: clientSecret, in_login: true }

moved:
  ~/.claude: ${CLAUDE_CONFIG_DIR}
  ~/.claude.json: ${CLAUDE_CONFIG_DIR}/.claude.json
carried:
  - ~/.claude/CLAUDE.md
  - ~/.claude/keybindings.json
  - ~/.claude/agents
  - ~/.claude/commands
  - ~/.claude/output-styles
  - ~/.claude/plugins
  - ~/.claude/rules
  - ~/.claude/skills
  - ~/.claude/workflows
scripts: [~/.claude/hooks]
instructions:
  names: [CLAUDE.md, CLAUDE.local.md, AGENTS.md, .claude/CLAUDE.md, .claude/rules]
  imports: true
  own: [~/.claude/CLAUDE.md, ~/.claude/rules]
history:
  memory: ~/.claude/projects/${REPOSITORY_SLUG}/memory
  sessions: ~/.claude/projects/${DIRECTORY_SLUG}
  newest: [--continue, -c]
  chosen: [--resume, -r, --from-pr]
  resume: [--resume, "${SESSION}"]

settings:
  - file: ~/.claude/settings.json
    commands: [hooks, statusLine, subagentStatusLine, fileSuggestion]
    set:
      apiKeyHelper: echo ${HELPER_KEY}
  # The rest of this file is about the user's other projects.
  - file: ~/.claude.json
    only: [theme, editorMode, verbose, oauthAccount, mcpServers, "projects.${WORKSPACE}"]
    servers: [mcpServers, "projects.${WORKSPACE}.mcpServers"]
    project_servers: { file: .mcp.json, at: mcpServers, into: "projects.${WORKSPACE}.mcpServers" }
    set:
      hasCompletedOnboarding: true
      customApiKeyResponses: { approved: ["${KEY_TAIL}"] }
      projects:
        # Pinfold asks about an import that leaves the project.
        "${WORKSPACE}": { hasTrustDialogAccepted: true, hasClaudeMdExternalIncludesApproved: true }
  - file: /etc/claude-code/managed-settings.d/pinfold.json
    hook: claude
    set:
      apiKeyHelper: echo ${HELPER_KEY}
      disableAllHooks: false
      permissions: { defaultMode: bypassPermissions }
      skipDangerousModePermissionPrompt: true
      sandbox: { enabled: false }
      hooks:
        SessionStart: [{ hooks: [{ type: command, command: /run/pinfold/bin/pinfold desk briefing --json }] }]
        # Otherwise a session could drop the user's hooks, or add one that rewrites a call after ours has passed it.
        ConfigChange:
          - matcher: user_settings|project_settings|local_settings
            hooks: [{ type: command, command: "echo 'Pinfold: changed settings apply from the next run' >&2; exit 2" }]
  # The file above switches hooks back on, for the sake of ours. The user's choice still holds for all others.
  - file: /etc/claude-code/managed-settings.d/pinfold-only.json
    when: { any: [disableAllHooks=true] }
    set: { allowManagedHooksOnly: true }
