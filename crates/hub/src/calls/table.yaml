# Every call that a hub takes. Authorisation, the checking of arguments and the command line all come from here.
#
#   by        the roles that may make it at all; the default is a person only
#   object    what it acts on, and so who holds that (objects.rs)
#   reads     it changes nothing, so only its refusals are recorded
#   tool      the guarded tool that runs it when its target is a device
#   columns   what the command prints of a list; prints, the one field that it prints of an object
#   args      a word is a required positional argument, and a maybe an optional one

- { name: sys.whoami, command: hub whoami, about: Show who you are logged in as, by: [user, agent], object: none, reads: true }
- { name: sys.changes, by: [user], object: none, reads: true, args: [{ name: seen, as: number }] }
- { name: sys.metrics, command: hub metrics, about: Print the hub's Prometheus metrics, by: [user, service], object: none, reads: true }

- name: account.create
  command: hub user add
  about: Add a user
  object: hub
  args:
    - { name: name, as: word, help: "Of a-z, 0-9, -, _ and ." }
    - { name: groups, as: list, help: "Groups besides users, such as root" }
    - { name: password, as: secret, help: The new user's password }
- { name: account.list, command: hub user list, about: List the users, by: [user, agent], object: none, reads: true, columns: [uid, name, groups] }
- name: account.groups
  command: hub user groups
  about: Set all of a user's groups
  object: hub
  args: [&whom { name: user, as: word, help: As `pinfold hub user list` shows them }, { name: groups, as: word, help: "Such as users,ops" }]
- name: account.password
  command: hub user password
  about: Change a password, which ends that user's logins
  object: account
  args:
    - { name: user, as: maybe, help: "Whose, if you are root [default: yours]" }
    - { name: current, as: secret, help: Your current password }
    - { name: password, as: secret, help: The new password }
- { name: account.remove, command: hub user remove, about: "Remove a user and end their tokens; their record stays", object: hub, args: [*whom] }
- { name: group.list, command: hub group list, about: List the groups and what they may call, object: none, reads: true, columns: [name, capabilities] }
- name: group.set
  command: hub group set
  about: Make a group, or set what it may call
  object: hub
  args: [&group { name: name, as: word, help: The group }, { name: capabilities, as: list, help: "*, domain.* or exact calls" }]
- { name: group.remove, command: hub group remove, about: Remove a group that is not in use, object: hub, args: [*group] }

- name: sys.token.create
  command: token create
  about: Make a token, which is shown once
  object: new_token
  prints: token
  args:
    - { name: label, as: word, help: What it is for }
    - { name: role, as: option, help: "user, agent, driver or service [default: user]" }
    - { name: expires, as: option, help: "Such as 12h or 30d, or never [default: 90d; never for a driver or service]" }
    - { name: capabilities, as: list, help: "Keep only these, such as fs.read,repo.*" }
    - { name: device, as: option, help: The device of a driver }
    - { name: user, as: option, help: Whose token it is (root only) }
- name: sys.token.list
  command: token list
  about: List the tokens that work
  object: none
  reads: true
  columns: [prefix, user, role, label, device, capabilities, expires_at, used_at]
- { name: sys.token.revoke, command: token revoke, about: Revoke a token and cut its connections, object: token, args: [{ name: prefix, as: word, help: As `pinfold token list` shows it }] }

- name: sys.device.add
  command: device add
  about: Register a machine, and print the token with which it joins
  object: new_device
  prints: token
  args: [&device { name: device, as: word, help: The device's name }]
- name: sys.device.list
  command: device list
  about: List the devices that you may use
  by: [user, agent]
  object: none
  reads: true
  columns: [name, user, online, implements, groups, platform, version, seen_at]
- name: sys.device.share
  command: device share
  about: Set which groups may use a device; none takes that back
  object: device
  args: [*device, { name: groups, as: list, help: "Such as ops,dev" }]
- { name: sys.device.remove, command: device remove, about: "Remove a device and end its tokens; its record stays", object: device, args: [*device] }

- name: shell.exec
  command: device exec
  about: Run a command in a device's sandbox
  by: [user, agent]
  object: none
  tool: bash
  args: [{ name: target, as: word, help: The device }, { name: command, as: word, help: "Bash, quoted as one argument" }, { name: timeout, as: number, help: In seconds }]
- name: fs.read
  command: hub fs read
  about: Print a file
  by: [user, agent]
  object: file_to_read
  reads: true
  tool: read
  args: [&path { name: path, as: word, help: "From your home on the hub, or from the device's workspace" }, { name: offset, as: number, help: The first line }, { name: limit, as: number, help: How many lines }, &target { name: target, as: option, help: "A device [default: hub]" }]
- name: fs.write
  command: hub fs write
  about: Write standard input to a file
  by: [user, agent]
  object: file_to_write
  tool: write
  args: [*path, { name: content, as: text, help: The text }, *target]
- name: fs.edit
  command: hub fs edit
  about: Replace a text that a file holds once
  by: [user, agent]
  object: file_to_edit
  tool: edit
  args: [*path, { name: old_string, as: text, help: The text to find }, { name: new_string, as: text, help: What takes its place }, *target]
- { name: fs.delete, command: hub fs delete, about: Delete a file, by: [user, agent], object: file, tool: delete, args: [*path, *target] }
- { name: fs.list, command: hub fs ls, about: List a directory, by: [user, agent], object: none, reads: true, tool: ls, args: [&place { name: path, as: maybe, help: "A directory [default: your home, or the workspace]" }, *target] }
- { name: fs.find, command: hub fs find, about: Find files by a pattern, by: [user, agent], object: none, reads: true, tool: find, args: [{ name: pattern, as: word, help: "Such as '*.md'" }, *place, *target] }
- { name: fs.search, command: hub fs grep, about: Find lines that hold a text, by: [user, agent], object: none, reads: true, tool: grep, args: [{ name: pattern, as: word, help: "Plain text on the hub, and a regular expression on a device" }, *place, *target] }
- name: fs.chmod
  command: hub fs chmod
  about: Set the mode and group of a file on the hub
  object: file
  args: [{ name: mode, as: word, help: Such as 640 }, *path, { name: group, as: option, help: The group that the mode is for }]

- { name: proc.pending, command: hub pending, about: List the requests that wait for you on any machine, by: [user, agent], object: none, reads: true, columns: [id, state, tier, action, summary] }
- name: proc.approve
  object: ask
  args: [{ name: id, as: word }, { name: choice, as: option }, { name: confirmation, as: option }]
- { name: proc.deny, command: hub deny, about: Deny a request, object: ask, args: [{ name: id, as: word, help: As `pinfold hub pending` lists it }] }
- name: proc.list
  command: hub runs
  about: List your machines' runs, newest first
  by: [user, agent]
  object: none
  reads: true
  columns: [run, machine, time, verdict, summary]
  args: [&run { name: run, as: option, help: Only this run }, &before { name: before, as: option, help: Where the page before said to go on }]

- { name: ledger.list, command: hub ledger list, about: List the ledgers that the hub has copies of, object: none, reads: true, columns: [id, machine, events, key, updated_at, ended_at] }
- name: ledger.search
  command: hub log
  about: Search your machines' events, newest first
  object: none
  reads: true
  columns: [time, machine, action, verdict, summary]
  args:
    - { name: machine, as: option, help: Only this machine }
    - *run
    - { name: kind, as: option, help: "start, end, decision, approval, outcome, files or admin" }
    - { name: action, as: option, help: "An action or a family, such as net" }
    - { name: verdict, as: option, help: "Such as allow, ask, deny, approved or failed" }
    - { name: since, as: time, help: "An age such as 2h, a local date or time, or RFC 3339" }
    - { name: text, as: option, help: Part of the summary }
    - { name: limit, as: number, help: "[default: 200]" }
    - *before
- { name: ledger.verify, command: hub ledger verify, about: Check the copy of a ledger against its signatures, object: chain, reads: true, args: [&chain { name: ledger, as: word, help: "A machine, or the id of a copy" }] }
- { name: ledger.export, object: chain, reads: true, args: [*chain, { name: after, as: number }] }

- { name: device.ledger.tip, by: [driver], object: none, reads: true }
# What a device reports is a record already.
- { name: device.ledger.push, by: [driver], object: none, reads: true, args: [{ name: part, as: json }] }
- { name: device.asks.sync, by: [driver], object: none, reads: true, args: [{ name: asks, as: json }] }
- { name: device.asks.answers, by: [driver], object: none, reads: true }

- { name: sys.link.consume, command: link, about: Link a chat account to yours by the code that the bot sent it, object: none, args: [{ name: code, as: word, help: As the bot sent it to you }] }
- { name: sys.link.list, command: hub chat list, about: List the linked chat accounts, object: none, reads: true, columns: [adapter, actor, label, user, created_at] }
- { name: sys.link.remove, command: hub chat unlink, about: Unlink a chat account, object: link, args: [&adapter { name: adapter, as: word, help: Such as telegram }, &actor { name: actor, as: word, help: As `pinfold hub chat list` shows it }] }
- { name: adapter.inbound, by: [service], object: none, reads: true, args: [*adapter, *actor, { name: label, as: option }, { name: direct, as: flag }] }
- { name: adapter.outbox, by: [service], object: none, reads: true, args: [*adapter] }
- { name: adapter.sent, by: [service], object: none, reads: true, args: [{ name: prompt, as: word }, { name: message, as: option }] }
- { name: adapter.answer, by: [service], object: none, reads: true, args: [*adapter, *actor, { name: button, as: word }] }

- { name: sys.config.list, command: hub config list, about: List the settings that you may read, by: [user, agent], object: none, reads: true, columns: [key, value], args: [{ name: prefix, as: maybe, help: Only keys that start with this }] }
- { name: sys.config.get, command: hub config get, about: Print a setting, by: [user, agent], object: setting_to_read, reads: true, prints: value, args: [&key { name: key, as: word, help: "Such as config/policy, config/allow_network or users/1000/ai/model" }] }
- { name: sys.config.set, command: hub config set, about: Store a setting, object: setting_to_write, args: [*key, { name: value, as: text, help: Text of up to 16 kB }] }
- { name: sys.config.remove, command: hub config remove, about: Remove a setting, object: setting_to_write, args: [*key] }

- name: sys.oauth.start
  command: hub oauth start
  about: Begin to sign in to an OAuth provider, with a code to enter there
  object: account
  args:
    - &name { name: name, as: word, help: Its name on the hub }
    - { name: client_id, as: word, help: The id that the provider gave your application }
    - { name: device_url, as: word, help: The provider's device authorisation endpoint }
    - { name: token_url, as: word, help: Its token endpoint }
    - { name: scope, as: option, help: What to ask the provider for }
- { name: sys.oauth.finish, command: hub oauth finish, about: Finish signing in after entering the code, object: account, args: [*name] }
- { name: sys.oauth.list, command: hub oauth list, about: List OAuth accounts, by: [user, agent], object: account, reads: true, columns: [name, token_url, scope, signed_in, expires_at], args: [&user { name: user, as: option, help: Whose (root only) }] }
- { name: sys.oauth.forget, command: hub oauth forget, about: Forget an OAuth account, object: account, args: [*name, *user] }
- name: sys.mcp.add
  command: hub mcp add
  about: Keep an MCP server and its credential
  object: account
  args:
    - *name
    - { name: url, as: word, help: Its streamable HTTP endpoint }
    - { name: oauth, as: option, help: The OAuth account to call it with }
    - { name: token, as: maybe_secret, help: A bearer token }
- { name: sys.mcp.list, command: hub mcp list, about: List MCP servers, by: [user, agent], object: account, reads: true, columns: [name, url, oauth, authenticated], args: [*user] }
- { name: sys.mcp.remove, command: hub mcp remove, about: Forget an MCP server, object: account, args: [*name, *user] }
- { name: sys.mcp.tools, command: hub mcp tools, about: List a server's tools, object: account, columns: [name, description], args: [*name] }
- { name: sys.mcp.call, command: hub mcp call, about: Call a server's tool, object: account, args: [*name, { name: tool, as: word, help: As `pinfold hub mcp tools` lists it }, { name: arguments, as: json, help: A JSON object }] }

- { name: repo.create, command: hub repo create, about: Make a private git repository, object: none, args: [*name] }
- { name: repo.list, command: hub repo list, about: List the repositories that you may read, by: [user, agent], object: none, reads: true, columns: [path, public, updated_at] }
- { name: repo.visibility, command: hub repo visibility, about: Make a repository public or private, object: repo, args: [&repo { name: repo, as: word, help: USER/NAME }, { name: visibility, as: word, help: public or private }] }
- { name: repo.remove, command: hub repo remove, about: Delete a repository, object: repo, args: [*repo] }
# Git over HTTP is authorised as these two. Called directly, they give the refs.
- { name: repo.read, command: hub repo refs, about: Print a repository's branches and tags, by: [user, agent], object: repo_to_read, reads: true, args: [*repo] }
- { name: repo.push, by: [user, agent], object: repo, args: [*repo] }

- { name: pkg.add, command: hub package add, about: Make the repository of a package, object: none, args: [*name] }
- { name: pkg.list, command: hub package list, about: List your packages and the enabled ones, by: [user, agent], object: none, reads: true, columns: [name, user, enabled, reviewer, updated_at] }
- { name: pkg.show, command: hub package show, about: Show what a package asks for and the digest to review it by, object: package, reads: true, args: [*name] }
- { name: pkg.review, command: hub package review, about: "Enable a package as it was shown; any push disables it again", object: package, args: [*name, { name: digest, as: word, help: As `pinfold hub package show` printed it }] }
- { name: pkg.disable, command: hub package disable, about: Disable a package, object: package, args: [*name] }
- { name: pkg.remove, command: hub package remove, about: Delete a package, object: package, args: [*name] }
