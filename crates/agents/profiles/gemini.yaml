name: Gemini CLI
install: npm install -g @google/gemini-cli
log_in: export GEMINI_API_KEY, or log in once outside a run by starting `gemini`
hosts: [generativelanguage.googleapis.com]
quiet_hosts: [play.googleapis.com]

arguments:
  - add: [--yolo]
    unless: [--yolo, -y, --approval-mode, mcp, extensions, skills, hooks, models]
env:
  # In a folder that it does not trust, it runs no hook at all.
  GEMINI_CLI_TRUST_WORKSPACE: "true"
  GEMINI_SANDBOX: "false"
  NODE_OPTIONS: --require /run/pinfold/gemini.cjs
passed: [GEMINI_MODEL, GOOGLE_CLOUD_PROJECT*, GOOGLE_CLOUD_LOCATION, GOOGLE_GENAI_*]
variables_in:
  - { file: ~/.gemini/.env }
  - { file: ~/.env }
keys:
  - variables: [GEMINI_API_KEY, GOOGLE_API_KEY]
    hosts: [generativelanguage.googleapis.com, aiplatform.googleapis.com]
    base_url: [GOOGLE_GEMINI_BASE_URL, GOOGLE_VERTEX_BASE_URL]

logins:
  - file: ~/.gemini/oauth_creds.json
    token: access_token
    hosts: [cloudcode-pa.googleapis.com, oauth2.googleapis.com, www.googleapis.com]
    keep: [token_type, scope]
    refresh:
      token: refresh_token
      expires: expiry_date
      url: https://oauth2.googleapis.com/token
      form: true
      client: { id: OAUTH_CLIENT_ID, secret: OAUTH_CLIENT_SECRET, in_program: true }

moved:
  ~/.gemini: ${GEMINI_CLI_HOME}/.gemini
carried:
  - ~/.gemini/GEMINI.md
  - ~/.gemini/google_accounts.json
  - ~/.gemini/agents
  - ~/.gemini/commands
  - ~/.gemini/policies
  - ~/.gemini/skills
  - ~/.agents/skills

settings:
  - file: ~/.gemini/settings.json
    servers: [mcpServers]
    defaults:
      security: { auth: { selectedType: "${KEY:+gemini-api-key}" } }
  - file: /etc/gemini-cli/settings.json
    hook: gemini
    set:
      hooksConfig: { enabled: true }
      general: { enableAutoUpdate: false, enableAutoUpdateNotification: false }
      privacy: { usageStatisticsEnabled: false }
      hooks:
        SessionStart:
          - hooks: [{ name: "briefing-${NONCE}", type: command, command: /run/pinfold/bin/pinfold desk briefing --json }]

files:
  /run/pinfold/gemini.cjs: |
    // Gemini CLI obeys system settings only if they and the directories above them belong to root. A sandbox has no
    // root, and nothing inside can write these paths, so for this one process they are reported as root's.
    const fs = require("node:fs");
    const sealed = new Set(["/", "/etc", "/etc/gemini-cli", "/etc/gemini-cli/settings.json"]);
    for (const name of ["statSync", "lstatSync"]) {
      const stat = fs[name];
      fs[name] = (path, ...rest) => (sealed.has(path) ? Object.assign(stat(path, ...rest), { uid: 0 }) : stat(path, ...rest));
    }
    require("node:module").syncBuiltinESMExports();
    // It starts itself a second time with this set. What that process starts should not load this file.
    if (process.env.GEMINI_CLI_NO_RELAUNCH) delete process.env.NODE_OPTIONS;
