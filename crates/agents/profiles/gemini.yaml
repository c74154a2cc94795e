name: Gemini CLI
install: npm install -g @google/gemini-cli
log_in: >-
  export GEMINI_API_KEY with a key from https://aistudio.google.com/apikey, or start `gemini` once outside a run and
  give it a key, Vertex AI or your organisation's Google account
hosts: [generativelanguage.googleapis.com]
quiet_hosts: [play.googleapis.com]

arguments:
  - add: [--yolo]
    unless: [--yolo, -y, --approval-mode, mcp, extensions, skills, hooks, models]
directory_options: [{ names: [--include-directories], separator: "," }]
variable_options: []
env:
  # In a folder that it does not trust, it runs no hook at all.
  GEMINI_CLI_TRUST_WORKSPACE: "true"
  GEMINI_SANDBOX: "false"
  NODE_OPTIONS: --require /run/pinfold/gemini.cjs
  GEMINI_API_KEY: ${STORED_KEY}
  GOOGLE_APPLICATION_CREDENTIALS: ${VERTEX_TOKEN:+}${HOME}/.gemini/vertex.json
passed: [GEMINI_MODEL, GOOGLE_CLOUD_PROJECT*, GOOGLE_CLOUD_LOCATION, GOOGLE_GENAI_*]
variables_in:
  - { file: ~/.gemini/.env }
  - { file: ~/.env }
  - { file: ~/.gemini/settings.json, at: security.auth }
keys:
  - variables: [GEMINI_API_KEY, GOOGLE_API_KEY]
    hosts:
      - generativelanguage.googleapis.com
      - aiplatform.googleapis.com
      - &regional ${GOOGLE_CLOUD_LOCATION}-aiplatform.googleapis.com
      - &multiregional aiplatform.${GOOGLE_CLOUD_LOCATION}.rep.googleapis.com
    base_url: [GOOGLE_GEMINI_BASE_URL, GOOGLE_VERTEX_BASE_URL]
    headers: { GEMINI_CLI_CUSTOM_HEADERS: "," }

key_commands:
  # With no keyring, it encrypts a stored key with the names of the machine and the user.
  - name: STORED_KEY
    file: ~/.gemini/gemini-credentials.json
    when: &takes_a_stored_key { none: [GEMINI_API_KEY, selectedType=oauth-personal, selectedType=vertex-ai] }
    hosts: [generativelanguage.googleapis.com]
    base_url: [GOOGLE_GEMINI_BASE_URL]
    command: |
      node -e '
        const [iv, tag, data] = fs.readFileSync(process.argv[1], "utf8").split(":").map((part) => Buffer.from(part, "hex"));
        const { scryptSync, createDecipheriv } = require("node:crypto");
        const salt = [os.hostname(), os.userInfo().username, "gemini-cli"].join("-");
        const cipher = createDecipheriv("aes-256-gcm", scryptSync("gemini-cli-oauth", salt, 32), iv).setAuthTag(tag);
        const stored = JSON.parse(Buffer.concat([cipher.update(data), cipher.final()]));
        console.log(JSON.parse(stored["gemini-cli-api-key"]["default-api-key"]).token.accessToken);
      ' "$1"
  # Google's application default credentials. Without gcloud, a user's and a service account's still work.
  - name: VERTEX_TOKEN
    file: ~/.config/gcloud/application_default_credentials.json
    when: { any: [selectedType=vertex-ai, GOOGLE_GENAI_USE_VERTEXAI=true], none: [GOOGLE_API_KEY] }
    hosts: [aiplatform.googleapis.com, *regional, *multiregional]
    base_url: [GOOGLE_VERTEX_BASE_URL]
    command: |
      GOOGLE_APPLICATION_CREDENTIALS=$1 gcloud auth application-default print-access-token || NODE_USE_ENV_PROXY=1 node -e '
        const login = JSON.parse(fs.readFileSync(process.argv[1]));
        const url = "https://oauth2.googleapis.com/token";
        const { client_id, client_secret, refresh_token } = login;
        let form = { grant_type: "refresh_token", client_id, client_secret, refresh_token };
        if (login.type === "service_account") {
          const iat = Math.floor(Date.now() * 1e-3);
          const claims = { iss: login.client_email, scope: "https://www.googleapis.com/auth/cloud-platform", aud: url, iat, exp: iat + 3600 };
          const text = [{ alg: "RS256", typ: "JWT" }, claims].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
          const signature = require("node:crypto").sign("sha256", Buffer.from(text), login.private_key).toString("base64url");
          form = { grant_type: "urn:ietf:params:oauth:grant-type:jwt-bearer", assertion: text + "." + signature };
        }
        fetch(url, { method: "POST", body: new URLSearchParams(form) })
          .then((reply) => reply.json())
          .then((reply) => (reply.access_token ? console.log(reply.access_token) : process.exit(1)));
      ' "$1"

logins:
  - keyring:
      attributes: { service: gemini-cli-api-key, account: default-api-key }
      when: *takes_a_stored_key
    name: STORED_KEY
    token: token.accessToken
    hosts: [generativelanguage.googleapis.com]
    base_url: [GOOGLE_GEMINI_BASE_URL]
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
server_logins:
  - file: ~/.gemini/mcp-oauth-tokens.json
    each: ""
    name: serverName
    url: mcpServerUrl
    token: token.accessToken
    headers: headers
    refresh:
      token: token.refreshToken
      expires: token.expiresAt
      url_at: tokenUrl
      form: true
      client: { id: clientId, in_login: true }

moved:
  ~/.config/gcloud/application_default_credentials.json: ${GOOGLE_APPLICATION_CREDENTIALS}
  ~/.gemini: ${GEMINI_CLI_HOME}/.gemini
carried:
  - ~/.gemini/GEMINI.md
  - ~/.gemini/google_accounts.json
  - ~/.gemini/agents
  - ~/.gemini/commands
  - ~/.gemini/policies
  - ~/.gemini/skills
  - ~/.agents/skills
scripts: [~/.gemini/hooks]
instructions: { names: [GEMINI.md], imports: true, own: [~/.gemini/GEMINI.md] }
history:
  project: { among: ~/.gemini/tmp, marker: .project_root }
  memory: ~/.gemini/tmp/${PROJECT}/memory
  sessions: ~/.gemini/tmp/${PROJECT}/chats
  id: sessionId
  chosen: [--resume, -r, --list-sessions]
  resume: [--resume, "${SESSION}"]

settings:
  - file: ~/.gemini/settings.json
    servers: [mcpServers]
    commands: [hooks]
    defaults:
      - security: { auth: { selectedType: "${KEY:+gemini-api-key}" } }
      - security: { auth: { selectedType: "${STORED_KEY:+gemini-api-key}" } }
      - security: { auth: { selectedType: "${GOOGLE_GENAI_USE_VERTEXAI=true:+vertex-ai}" } }
  # Google's library fetches a token from this URL, which answers with the stand-in.
  - file: ~/.gemini/vertex.json
    only: []
    defaults:
      type: ${VERTEX_TOKEN:+external_account_authorized_user}
      client_id: ${VERTEX_TOKEN:+pinfold}
      client_secret: ${VERTEX_TOKEN:+pinfold}
      refresh_token: ${VERTEX_TOKEN:+pinfold}
      token_url: data:application/json,{"access_token":"${VERTEX_TOKEN}","expires_in":3600}
  - file: /etc/gemini-cli/settings.json
    hook: gemini
    set:
      hooksConfig: { enabled: true }
      general: { enableAutoUpdate: false, enableAutoUpdateNotification: false }
      privacy: { usageStatisticsEnabled: false }
      hooks:
        # What this hook prints would go before the first prompt, and a resumed session drops a prompt that starts so.
        SessionStart:
          - hooks:
              - name: start-${NONCE}
                type: command
                command: /run/pinfold/bin/pinfold desk briefing --json >/tmp/.pinfold-briefing
        BeforeAgent:
          - hooks:
              - name: briefing-${NONCE}
                type: command
                command: cat /tmp/.pinfold-briefing 2>/dev/null; rm -f /tmp/.pinfold-briefing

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
