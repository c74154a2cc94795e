-- For both databases. Times are milliseconds since 1970, in columns that end in _at; columns that start with is_
-- hold 0 or 1; lists are words with spaces between them.
CREATE TABLE format (version BIGINT NOT NULL);

CREATE TABLE users (uid BIGINT PRIMARY KEY, name TEXT NOT NULL UNIQUE, groups TEXT NOT NULL, password TEXT, created_at BIGINT NOT NULL);
CREATE TABLE teams (name TEXT PRIMARY KEY, capabilities TEXT NOT NULL);
CREATE TABLE tokens (prefix TEXT PRIMARY KEY, hash TEXT NOT NULL UNIQUE, owner BIGINT NOT NULL, role TEXT NOT NULL, label TEXT NOT NULL,
  capabilities TEXT, device TEXT, is_login BIGINT NOT NULL, created_at BIGINT NOT NULL, expires_at BIGINT, used_at BIGINT, revoked_at BIGINT);
CREATE INDEX tokens_by_owner ON tokens (owner);
CREATE TABLE attempts (subject TEXT PRIMARY KEY, count BIGINT NOT NULL, expires_at BIGINT NOT NULL);
-- Set-up codes and link codes.
CREATE TABLE codes (hash TEXT PRIMARY KEY, adapter TEXT NOT NULL, actor TEXT NOT NULL, label TEXT NOT NULL, expires_at BIGINT NOT NULL);

CREATE TABLE hubs (id TEXT PRIMARY KEY, seen_at BIGINT NOT NULL);
CREATE TABLE mail (hub TEXT NOT NULL, sent_at BIGINT NOT NULL, letter TEXT NOT NULL);
CREATE TABLE devices (name TEXT PRIMARY KEY, owner BIGINT NOT NULL, groups TEXT NOT NULL, implements TEXT NOT NULL, platform TEXT,
  version TEXT, hub TEXT, session BIGINT, created_at BIGINT NOT NULL, seen_at BIGINT);
CREATE INDEX devices_by_owner ON devices (owner);

-- Copies of ledgers. A machine gets a new chain when its ledger no longer continues the old one.
CREATE TABLE chains (id TEXT PRIMARY KEY, machine TEXT NOT NULL, owner BIGINT NOT NULL, key TEXT NOT NULL, start TEXT NOT NULL,
  tip TEXT NOT NULL, events BIGINT NOT NULL, header TEXT, created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL, ended_at BIGINT);
CREATE UNIQUE INDEX chains_by_machine ON chains (machine, owner) WHERE ended_at IS NULL;
CREATE TABLE events (chain TEXT NOT NULL, seq BIGINT NOT NULL, owner BIGINT NOT NULL, time BIGINT NOT NULL, kind TEXT NOT NULL, run TEXT,
  action TEXT NOT NULL, verdict TEXT, summary TEXT NOT NULL, entry TEXT NOT NULL, PRIMARY KEY (chain, seq));
CREATE INDEX events_by_time ON events (time);
CREATE INDEX events_by_owner ON events (owner, time) WHERE owner > 0;
CREATE INDEX events_by_run ON events (run, kind) WHERE run IS NOT NULL;
CREATE INDEX run_starts ON events (time) WHERE kind = 'start';

CREATE TABLE asks (id TEXT PRIMARY KEY, device TEXT NOT NULL, owner BIGINT NOT NULL, fingerprint TEXT NOT NULL, listing TEXT NOT NULL,
  preview TEXT NOT NULL, choice TEXT, approver TEXT, approver_uid BIGINT, via TEXT, created_at BIGINT NOT NULL, expires_at BIGINT NOT NULL, closed_at BIGINT);
CREATE INDEX open_asks ON asks (device) WHERE closed_at IS NULL;
CREATE TABLE links (adapter TEXT NOT NULL, actor TEXT NOT NULL, owner BIGINT NOT NULL, label TEXT NOT NULL, created_at BIGINT NOT NULL, PRIMARY KEY (adapter, actor));
-- An ask as it is shown in one chat.
CREATE TABLE prompts (id TEXT PRIMARY KEY, ask TEXT NOT NULL, adapter TEXT NOT NULL, actor TEXT NOT NULL, message TEXT, is_done BIGINT NOT NULL, UNIQUE (ask, adapter, actor));
CREATE INDEX live_prompts ON prompts (adapter) WHERE is_done = 0;

CREATE TABLE config (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE files (path TEXT PRIMARY KEY, owner BIGINT NOT NULL, team TEXT NOT NULL, mode BIGINT NOT NULL, size BIGINT NOT NULL, modified_at BIGINT NOT NULL, content BYTEA NOT NULL);
CREATE TABLE oauth (owner BIGINT NOT NULL, name TEXT NOT NULL, token_url TEXT NOT NULL, client_id TEXT NOT NULL, scope TEXT, device_code TEXT,
  access_token TEXT, refresh_token TEXT, expires_at BIGINT, PRIMARY KEY (owner, name));
CREATE TABLE servers (owner BIGINT NOT NULL, name TEXT NOT NULL, url TEXT NOT NULL, oauth TEXT, token TEXT, PRIMARY KEY (owner, name));

-- Git repositories. A package is one whose path starts with packages/.
CREATE TABLE repos (path TEXT PRIMARY KEY, id TEXT NOT NULL UNIQUE, owner BIGINT NOT NULL, is_public BIGINT NOT NULL, head TEXT NOT NULL, refs TEXT NOT NULL,
  packs TEXT NOT NULL, reviewed TEXT, reviewer TEXT, updated_at BIGINT NOT NULL);
CREATE TABLE packs (repo TEXT NOT NULL, name TEXT NOT NULL, part BIGINT NOT NULL, bytes BYTEA NOT NULL, PRIMARY KEY (repo, name, part));
