//! Connection pools for the business's SQLite files. A missing file is created from its seed.

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags, limits::Limit};
use tokio::sync::Semaphore;

use crate::{
    ActionConfig,
    error::{AttemptError, SeedError},
};

const MAX_CONCURRENT_READERS: usize = 4;
/// SQLite's length limit also applies to whole rows and schemas, which may be larger than any result.
const MIN_ROW_LIMIT_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct PoolRegistry(Mutex<HashMap<PathBuf, Arc<SqlitePool>>>);

pub struct SqlitePool {
    path: PathBuf,
    idle_connections: Mutex<Vec<Connection>>,
    pub read_permits: Arc<Semaphore>,
    /// Writes wait on this semaphore in FIFO order instead of polling for SQLite's lock.
    pub write_permit: Arc<Semaphore>,
}

impl PoolRegistry {
    pub fn get_or_create_pool(&self, path: PathBuf) -> Arc<SqlitePool> {
        self.0.lock().entry(path).or_insert_with_key(|path| Arc::new(SqlitePool::new(path.clone()))).clone()
    }
}

impl SqlitePool {
    fn new(path: PathBuf) -> Self {
        Self {
            path,
            idle_connections: Mutex::default(),
            read_permits: Arc::new(Semaphore::new(MAX_CONCURRENT_READERS)),
            write_permit: Arc::new(Semaphore::new(1)),
        }
    }

    /// Returns an idle or new connection, creating the database from `seed` if it is missing. Blocks the thread.
    pub fn acquire_connection(&self, config: &ActionConfig, seed: Option<&str>) -> Result<Connection, AttemptError> {
        if !self.path.exists() {
            // Authors delete the file to reset the database, and open connections would still see the old file.
            self.idle_connections.lock().clear();
            let seed =
                seed.ok_or_else(|| AttemptError::new_not_sent("the database file does not exist, and has no seed"))?;
            let to_seed_error =
                |error| AttemptError::new_not_sent(format!("the database could not be made from {seed}: {error}"));
            create_database(&self.path, &config.directory.join(seed)).map_err(to_seed_error)?;
        }
        if let Some(connection) = self.idle_connections.lock().pop() {
            return Ok(connection);
        }
        open_connection(&self.path, config).map_err(|_| AttemptError::new_not_sent("the database could not be opened"))
    }

    pub fn release_connection(&self, connection: Connection) {
        if connection.is_autocommit() {
            self.idle_connections.lock().push(connection);
        }
    }
}

fn open_connection(path: &Path, config: &ActionConfig) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    let max_length = config.max_response_bytes.max(MIN_ROW_LIMIT_BYTES);
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, max_length.try_into().unwrap_or(i32::MAX))?;
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection.set_prepared_statement_cache_capacity(128);
    connection.pragma_update(None, "foreign_keys", true)?;
    Ok(connection)
}

/// Creates the database at `path` atomically. Concurrent threads and processes are serialized by a lock on the `seed`
/// file.
fn create_database(path: &Path, seed: &Path) -> Result<(), SeedError> {
    let seed = File::open(seed)?;
    seed.lock()?;
    if path.exists() {
        return Ok(());
    }
    let statements = io::read_to_string(&seed)?;
    if let Some(directory) = path.parent() {
        fs::create_dir_all(directory)?;
    }
    let temporary_path = path.with_added_extension("new");
    let file = File::create(&temporary_path)?;
    if let Err(error) = apply_seed(Connection::open(&temporary_path)?, &statements).map(drop) {
        fs::remove_file(&temporary_path)?;
        return Err(error);
    }
    file.sync_all()?;
    drop(file);
    // SQLite would replay a deleted database's journal into the new one.
    for suffix in ["-journal", "-wal", "-shm"] {
        let mut stale_journal_path = path.as_os_str().to_owned();
        stale_journal_path.push(suffix);
        if fs::exists(&stale_journal_path)? {
            fs::remove_file(&stale_journal_path)?;
        }
    }
    Ok(fs::rename(&temporary_path, path)?)
}

/// Creates an in-memory database from `seed`, equivalent to the file that `create_database` would create.
pub fn create_in_memory(seed: &Path) -> Result<Connection, SeedError> {
    apply_seed(Connection::open_in_memory()?, &fs::read_to_string(seed)?)
}

fn apply_seed(connection: Connection, statements: &str) -> Result<Connection, SeedError> {
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection.execute_batch("pragma journal_mode = memory; pragma synchronous = off")?;
    connection.execute_batch(statements).map_err(|error| match error {
        // The error's `Display` output would quote the remainder of the seed.
        rusqlite::Error::SqlInputError { msg: message, sql, offset, .. } => {
            let error_offset = statements.len().saturating_sub(sql.len()) + usize::try_from(offset).unwrap_or(0);
            let line = statements.bytes().take(error_offset).filter(|byte| *byte == b'\n').count() + 1;
            SeedError::InvalidStatement { line, message }
        }
        other => SeedError::Sqlite(other),
    })?;
    if !connection.is_autocommit() {
        connection.execute_batch("commit")?;
    }
    Ok(connection)
}
