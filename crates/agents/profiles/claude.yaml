name: Claude Code
install: npm install -g @anthropic-ai/claude-code
log_in: export ANTHROPIC_API_KEY, or log in once outside a run with `claude auth login`
hosts: [api.anthropic.com]
quiet_hosts: [platform.claude.com, downloads.claude.ai, mcp-proxy.anthropic.com]

# An organisation's server-managed settings replace the managed file, but not these.
arguments:
  - add: [--settings, /etc/claude-code/managed-settings.d/pinfold.json]
    unless: [--settings]
env:
  IS_SANDBOX: "1"
  CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
passed: [ANTHROPIC_*, CLAUDE_CODE_*, BASH_*_TIMEOUT_MS, MAX_THINKING_TOKENS, MCP_*TIMEOUT, API_TIMEOUT_MS]
variables_in:
  - { file: ~/.claude/settings.json, at: env }
keys:
  - variables: [ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN, CLAUDE_CODE_OAUTH_TOKEN]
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
      url: https://platform.claude.com/v1/oauth/token
      client: { id: 9d1c250a-e61b-44d9-88ed-5944d1962f5e }
      lock: ~/.claude/.oauth_refresh.lock
  - file: ~/.claude.json
    token: primaryApiKey
    hosts: [api.anthropic.com]
    base_url: [ANTHROPIC_BASE_URL]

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

settings:
  - file: ~/.claude/settings.json
  # The rest of this file is about the user's other projects.
  - file: ~/.claude.json
    only: [theme, editorMode, verbose, oauthAccount, mcpServers, "projects.${WORKSPACE}"]
    servers: [mcpServers, "projects.${WORKSPACE}.mcpServers"]
    set:
      hasCompletedOnboarding: true
      customApiKeyResponses: { approved: ["${KEY_TAIL}"] }
      projects: { "${WORKSPACE}": { hasTrustDialogAccepted: true } }
  - file: /etc/claude-code/managed-settings.d/pinfold.json
    hook: claude
    set:
      # Otherwise a repository's hook can rewrite a call after ours has passed it.
      allowManagedHooksOnly: true
      disableAllHooks: false
      permissions: { defaultMode: bypassPermissions }
      skipDangerousModePermissionPrompt: true
      sandbox: { enabled: false }
      hooks:
        SessionStart: [{ hooks: [{ type: command, command: /run/pinfold/bin/pinfold desk briefing --json }] }]
