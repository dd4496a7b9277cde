-- SQLite stores the text of each CREATE statement, including the comments inside it, so that text must not change.
--
-- Stored name           Name in the Rust code
-- n                     row_id
-- live                  is_live
-- due, prune            due_at, prune_at
-- takeovers             takeover_count
-- head, waiting         inbox_head, inbox_count
-- logged                log_count
-- marks, mark           dedupe keys
-- answers, answer       responses
-- members               index entries

-- Rows are keyed by a sequential integer, so that conversations which are active together share pages.
CREATE TABLE conversations (
    n INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    -- 0 once deleted: the row then only anchors the log, answers and marks until they expire.
    live INTEGER NOT NULL DEFAULT 1,
    token INTEGER,
    -- When the lease expires if there is a token, otherwise when to wake.
    due INTEGER,
    takeovers INTEGER NOT NULL DEFAULT 0,
    -- The inbox holds the numbers from head up to, and not including, head + waiting.
    head INTEGER NOT NULL DEFAULT 0,
    waiting INTEGER NOT NULL DEFAULT 0,
    logged INTEGER NOT NULL DEFAULT 0,
    -- When its first log entry, answer or mark expires.
    prune INTEGER,
    progress TEXT
);
CREATE INDEX by_due ON conversations (due) WHERE due IS NOT NULL;
CREATE INDEX by_prune ON conversations (prune) WHERE prune IS NOT NULL;

CREATE TABLE states (n INTEGER PRIMARY KEY, state TEXT NOT NULL);
CREATE TABLE inbox (n INTEGER, seq INTEGER, body TEXT NOT NULL, PRIMARY KEY (n, seq)) WITHOUT ROWID;
CREATE TABLE marks (n INTEGER, mark BLOB, at INTEGER NOT NULL, PRIMARY KEY (n, mark)) WITHOUT ROWID;
CREATE TABLE answers (n INTEGER, mark BLOB, at INTEGER NOT NULL, answer TEXT NOT NULL, UNIQUE (n, mark));
CREATE TABLE log (n INTEGER, seq INTEGER, at INTEGER NOT NULL, entry TEXT NOT NULL, UNIQUE (n, seq));

CREATE TABLE members (id TEXT, name TEXT, at INTEGER NOT NULL, PRIMARY KEY (id, name)) WITHOUT ROWID;
CREATE INDEX by_entry ON members (name, at, id);

CREATE TABLE records (collection TEXT, key TEXT, value TEXT NOT NULL, UNIQUE (collection, key));
