//! Opens the database: permissions, durability settings, schema and format version.

use std::{
    fs::{DirBuilder, OpenOptions},
    io::{self, ErrorKind},
    path::Path,
    time::{Duration, Instant},
};

use rusqlite::{Connection, ErrorCode, TransactionBehavior, config::DbConfig};

use crate::{FORMAT_VERSION, StoreError};

/// "Tram" in ASCII, which distinguishes this file from another program's.
const APPLICATION_ID: i64 = 0x5472_616d;
/// How long to wait for another process's write.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

pub fn open_in_memory() -> Result<Connection, StoreError> {
    let mut db = Connection::open_in_memory()?;
    initialize_database(&mut db)?;
    Ok(db)
}

pub fn open(path: &Path) -> Result<Connection, StoreError> {
    let build_error =
        |reason: &dyn std::fmt::Display| StoreError::Misconfigured(format!("{}: {reason}", path.display()));
    // An absolute path is never read as a `file:` URI.
    let absolute_path = std::path::absolute(path).map_err(|error| build_error(&error))?;
    if would_create_address_name(&absolute_path) {
        // The path is not quoted, because it can contain a password.
        let reason = "its address is neither a file's path nor a Redis URL; write one such as redis://HOST:6379 \
                      (`:memory:` works only with --store)";
        return Err(StoreError::Misconfigured(reason.into()));
    }
    if absolute_path.is_dir() {
        return Err(build_error(&"this is a folder; name a file in it"));
    }
    create_private_file(&absolute_path).map_err(|error| build_error(&error))?;
    let mut db = Connection::open(&absolute_path).map_err(|error| build_error(&error))?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    match initialize_database(&mut db) {
        Err(StoreError::Corrupt) => return Err(build_error(&"this file is damaged or is not a Tramline store")),
        other => other?,
    }
    enable_write_ahead_log(&db)?;
    db.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;
         PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 33554432;",
    )?;
    Ok(db)
}

/// Whether opening `path` would create a file or directory named like part of a mistyped address: `host:6379`,
/// `user:password@host`, `redis:` or `:memory:`. An existing one may hold data, so it still opens.
fn would_create_address_name(path: &Path) -> bool {
    let mut new_names = path.ancestors().take_while(|ancestor| !ancestor.exists()).filter_map(Path::file_name);
    new_names.any(|name| {
        let name = name.to_string_lossy();
        name.rsplit_once(':')
            .is_some_and(|(_, port)| name.contains('@') || port.bytes().all(|byte| byte.is_ascii_digit()))
    })
}

/// SQLite gives its WAL and shared-memory files the permissions of the main file.
fn create_private_file(path: &Path) -> io::Result<()> {
    let mut directory_builder = DirBuilder::new();
    let mut file_options = OpenOptions::new();
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        directory_builder.mode(0o700);
        file_options.mode(0o600);
    }
    if let Some(parent) = path.parent() {
        directory_builder.recursive(true).create(parent)?;
    }
    // An existing file is left unopened: closing it would drop the locks that this process holds on it.
    match file_options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

fn initialize_database(db: &mut Connection) -> Result<(), StoreError> {
    db.set_prepared_statement_cache_capacity(64);
    // Without this, SQLite compiles some cached statements again whenever their parameters change.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    if is_schema_empty(db)? {
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have created the schema since the first check.
        if is_schema_empty(&transaction)? {
            transaction.execute_batch(include_str!("schema.sql"))?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", FORMAT_VERSION)?;
        }
        transaction.commit()?;
    }
    let application_id: i64 = db.pragma_query_value(None, "application_id", |row| row.get(0))?;
    match db.pragma_query_value(None, "user_version", |row| row.get(0))? {
        FORMAT_VERSION if application_id == APPLICATION_ID => Ok(()),
        format if application_id == APPLICATION_ID && format > FORMAT_VERSION => Err(StoreError::NewerFormat(format)),
        _ => Err(StoreError::Corrupt),
    }
}

fn is_schema_empty(db: &Connection) -> rusqlite::Result<bool> {
    db.query_row("SELECT NOT EXISTS (SELECT 1 FROM sqlite_schema)", [], |row| row.get(0))
}

/// Retries, because changing the journal mode can return `SQLITE_BUSY` without waiting for the busy timeout.
fn enable_write_ahead_log(db: &Connection) -> rusqlite::Result<()> {
    let started_at = Instant::now();
    loop {
        match db.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && started_at.elapsed() < BUSY_TIMEOUT =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            result => return result,
        }
    }
}

/// Rewrites the file and empties the write-ahead log. `secure_delete` is not enough: rebalancing a tree leaves
/// copies of rows in the unused middle of pages.
pub fn purge_deleted_data(db: &Connection) -> Result<(), StoreError> {
    db.execute_batch("VACUUM")?;
    if db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
        return Err(StoreError::Unavailable("another process is reading the file; erase again when it ends".into()));
    }
    Ok(())
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::Error::{FromSqlConversionFailure, IntegralValueOutOfRange, InvalidColumnType, Utf8Error};
        if matches!(
            error,
            FromSqlConversionFailure(..) | IntegralValueOutOfRange(..) | InvalidColumnType(..) | Utf8Error(..)
        ) {
            return Self::Corrupt;
        }
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::Full,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Corrupt,
            _ => Self::Unavailable(format!("SQLite: {error}")),
        }
    }
}
