CREATE TABLE head(pruned, anchor, last, tip, key, signature);
CREATE TABLE events(seq INTEGER PRIMARY KEY, time, kind, run, workspace, action, verdict, summary, detail, hash, seal);
CREATE TABLE rotations(last INTEGER PRIMARY KEY, tip, old, new, signature);
CREATE TABLE facets(first INTEGER PRIMARY KEY, run, action, verdict, kind, workspace, earliest, latest, places);
CREATE INDEX facets_by_run ON facets(run);
CREATE TABLE asks(id PRIMARY KEY, run, workspace, request, state, created, waits_until, expires, run_ended, answered_by, commitment, summary, question);
CREATE INDEX asks_by_request ON asks(request, workspace);
CREATE TABLE grants(id PRIMARY KEY, workspace, run, expires, terms, commitment);
