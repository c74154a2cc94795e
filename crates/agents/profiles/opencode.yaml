name: opencode
install: npm install -g opencode-ai
# Its own service has models that need no account.
hosts: [opencode.ai, models.opencode.ai]
quiet_hosts: [auth.openai.com]

# This flag would skip our plugin.
refused_arguments: [--pure]
directory_options: [{ names: [--dir] }]
named_options:
  SESSION: { names: [--session, -s] }
variable_options: []
env:
  OPENCODE_DISABLE_AUTOUPDATE: "1"
  OPENCODE_PERMISSION: '{"external_directory": "allow", "doom_loop": "allow"}'
  # With any plugin, it waits at start-up for an npm install that ours does not need. The plugin unsets this.
  npm_config_offline: "true"
passed: [OPENCODE_DISABLE_*, OPENCODE_ENABLE_*, OPENCODE_EXPERIMENTAL*]
keys:
  - { variables: [ANTHROPIC_API_KEY], hosts: [api.anthropic.com], base_url: [ANTHROPIC_BASE_URL] }
  - { variables: [OPENAI_API_KEY], hosts: [api.openai.com], base_url: [OPENAI_BASE_URL] }
  - { variables: [GOOGLE_GENERATIVE_AI_API_KEY, GEMINI_API_KEY], hosts: [generativelanguage.googleapis.com] }
  - { variables: [OPENROUTER_API_KEY], hosts: [openrouter.ai] }
  - { variables: [OPENCODE_API_KEY], hosts: [opencode.ai] }
  - { variables: [DEEPSEEK_API_KEY], hosts: [api.deepseek.com] }
  - { variables: [GROQ_API_KEY], hosts: [api.groq.com] }
  - { variables: [MISTRAL_API_KEY], hosts: [api.mistral.ai] }
  - { variables: [XAI_API_KEY], hosts: [api.x.ai] }

logins:
  - { file: &auth ~/.local/share/opencode/auth.json, token: anthropic.key, keep: [anthropic.type], hosts: [api.anthropic.com], base_url: [ANTHROPIC_BASE_URL] }
  - { file: *auth, token: openai.key, keep: [openai.type], hosts: [api.openai.com], base_url: [OPENAI_BASE_URL] }
  - { file: *auth, token: google.key, keep: [google.type], hosts: [generativelanguage.googleapis.com] }
  - { file: *auth, token: openrouter.key, keep: [openrouter.type], hosts: [openrouter.ai] }
  - { file: *auth, token: opencode.key, keep: [opencode.type], hosts: [opencode.ai] }
  - { file: *auth, token: deepseek.key, keep: [deepseek.type], hosts: [api.deepseek.com] }
  - { file: *auth, token: groq.key, keep: [groq.type], hosts: [api.groq.com] }
  - { file: *auth, token: mistral.key, keep: [mistral.type], hosts: [api.mistral.ai] }
  - { file: *auth, token: xai.key, keep: [xai.type], hosts: [api.x.ai] }
  - file: *auth
    token: openai.access
    hosts: [chatgpt.com]
    keep: [openai.type, openai.accountId]
    refresh:
      token: openai.refresh
      expires: openai.expires
      url: https://auth.openai.com/oauth/token
      form: true
      client: { id: app_EMoamEEZ73f0CkXaXp7hrann }
server_logins:
  - file: ~/.local/share/opencode/mcp-auth.json
    each: ""
    url: serverUrl
    token: tokens.accessToken
    headers: headers
    refresh:
      token: tokens.refreshToken
      expires: tokens.expiresAt
      in_seconds: true
      form: true
      client: { id: clientInfo.clientId, secret: clientInfo.clientSecret, in_login: true }

moved:
  ~/.cache/opencode: ${XDG_CACHE_HOME}/opencode
  ~/.config/opencode: ${XDG_CONFIG_HOME}/opencode
  ~/.local/share/opencode: ${XDG_DATA_HOME}/opencode
downloads:
  - { file: ~/.cache/opencode/bin/rg, command: opencode debug rg files --pure --limit 1 }
carried:
  - ~/.cache/opencode/bin
  - ~/.config/opencode/AGENTS.md
  - ~/.config/opencode/tui.json
  - ~/.config/opencode/agent
  - ~/.config/opencode/agents
  - ~/.config/opencode/command
  - ~/.config/opencode/commands
  - ~/.config/opencode/skill
  - ~/.config/opencode/skills
  - ~/.config/opencode/themes
  - ~/.claude/CLAUDE.md
  - ~/.claude/skills
  - ~/.agents/skills
instructions: { names: [AGENTS.md, CLAUDE.md] }
history:
  newest: [--continue, -c]
  chosen: [--session, -s]
  resume: [--continue]
  export:
    database: ~/.local/share/opencode/opencode.db
    import: import
    command: |
      here="cast(x'$(printf %s "$1" | od -An -v -tx1 | tr -d ' \n')' as text)"
      given="cast(x'$(printf %s "$2" | od -An -v -tx1 | tr -d ' \n')' as text)"
      query="select id from session where id = $given or ($given = '' and directory = $here and parent_id is null)"
      id=$(opencode db --pure --format tsv "$query order by time_updated desc limit 1" | grep '^ses_') || exit 0
      # Into a pipe it can cut a long session short.
      file=$(mktemp) && trap 'rm "$file"' EXIT && opencode export --pure "$id" >"$file" && cat "$file"

settings:
  - { file: ~/.config/opencode/opencode.json, servers: [mcp], providers: [provider] }
  - { file: ~/.config/opencode/opencode.jsonc, servers: [mcp], providers: [provider] }
  - file: /etc/opencode/opencode.json
    hook: opencode
    set:
      plugin: [file:///run/pinfold/opencode.js]

files:
  /run/pinfold/opencode.js: |
    import { execFileSync } from "node:child_process";
    delete process.env.npm_config_offline;
    export const Briefing = async () => {
      const briefing = execFileSync("/run/pinfold/bin/pinfold", ["desk", "briefing"], { encoding: "utf8" });
      return { "experimental.chat.system.transform": async (_, output) => void output.system.push(briefing) };
    };
