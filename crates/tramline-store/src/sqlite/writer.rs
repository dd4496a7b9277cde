//! The single thread that owns the connection, with group commit: writes that are queued together share one sync.

use std::{sync::mpsc, time::Duration};

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::sql::execute_statement;
use crate::StoreError;

const MAX_BATCH_JOBS: usize = 256;
/// After a batch with this many writes, more are likely to follow, and a short delay spreads the next sync over more of
/// them. A single conversation is never delayed.
const MIN_JOBS_FOR_BATCH_DELAY: usize = 3;
const BATCH_DELAY: Duration = Duration::from_micros(500);

#[derive(Clone, Copy, PartialEq)]
pub enum TransactionMode {
    Read,
    Write,
    /// Runs outside any transaction.
    NoTransaction,
}

pub enum SqliteWriter {
    Thread(mpsc::Sender<Box<dyn WriterJob>>),
    /// An in-memory database does no I/O, so its jobs run on the caller's thread.
    Inline(Mutex<Connection>),
}

impl SqliteWriter {
    pub fn spawn(db: Connection) -> Result<Self, StoreError> {
        let (sender, jobs) = mpsc::channel();
        let thread = std::thread::Builder::new().name("store".into()).spawn(move || run_writer_loop(&db, &jobs));
        thread.map_err(|error| StoreError::Unavailable(error.to_string()))?;
        Ok(Self::Thread(sender))
    }

    /// Returns once the transaction is synced. `operation` runs again if its batch is rolled back.
    pub async fn submit<T: Send + 'static>(
        &self,
        mode: TransactionMode,
        operation: impl Fn(&Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (result_sender, receiver) = oneshot::channel();
        let job = Box::new(PendingJob { mode, operation, output: None, result_sender });
        match self {
            Self::Thread(sender) => drop(sender.send(job)),
            Self::Inline(db) => execute_batch(&db.lock(), mode, vec![job]),
        }
        receiver.await.map_err(|_| StoreError::Unavailable("the SQLite writer has stopped".into()))?
    }
}

pub trait WriterJob: Send {
    fn mode(&self) -> TransactionMode;
    fn execute(&mut self, db: &Connection) -> Result<(), StoreError>;
    fn finish(self: Box<Self>, commit_result: Result<(), StoreError>);
}

struct PendingJob<T, F> {
    mode: TransactionMode,
    operation: F,
    output: Option<T>,
    result_sender: oneshot::Sender<Result<T, StoreError>>,
}

impl<T: Send, F: Fn(&Connection) -> Result<T, StoreError> + Send> WriterJob for PendingJob<T, F> {
    fn mode(&self) -> TransactionMode {
        self.mode
    }

    fn execute(&mut self, db: &Connection) -> Result<(), StoreError> {
        self.output = Some((self.operation)(db)?);
        Ok(())
    }

    fn finish(self: Box<Self>, commit_result: Result<(), StoreError>) {
        if let Some(result) = commit_result.and(Ok(self.output)).transpose() {
            // The caller may have stopped waiting.
            drop(self.result_sender.send(result));
        }
    }
}

fn run_writer_loop(db: &Connection, jobs: &mpsc::Receiver<Box<dyn WriterJob>>) {
    while let Ok(first_job) = jobs.recv() {
        let mut reads = Vec::new();
        let mut writes = Vec::new();
        for job in std::iter::once(first_job).chain(jobs.try_iter()).take(MAX_BATCH_JOBS) {
            match job.mode() {
                TransactionMode::Read => reads.push(job),
                TransactionMode::Write => writes.push(job),
                TransactionMode::NoTransaction => execute_batch(db, TransactionMode::NoTransaction, vec![job]),
            }
        }
        let should_delay = (MIN_JOBS_FOR_BATCH_DELAY..MAX_BATCH_JOBS / 2).contains(&writes.len());
        execute_batch(db, TransactionMode::Read, reads);
        execute_batch(db, TransactionMode::Write, writes);
        if should_delay {
            std::thread::sleep(BATCH_DELAY);
        }
    }
}

/// Runs `batch` in one transaction. If that fails, each job is retried alone, so a successful batch needs no
/// savepoints.
fn execute_batch(db: &Connection, mode: TransactionMode, mut batch: Vec<Box<dyn WriterJob>>) {
    if batch.is_empty() {
        return;
    }
    let begin_result = match mode {
        TransactionMode::Read => execute_statement(db, "BEGIN", []),
        TransactionMode::Write => execute_statement(db, "BEGIN IMMEDIATE", []),
        TransactionMode::NoTransaction => Ok(()),
    };
    let batch_result = begin_result.clone().and_then(|()| {
        for job in &mut batch {
            job.execute(db)?;
        }
        if mode == TransactionMode::NoTransaction { Ok(()) } else { execute_statement(db, "COMMIT", []) }
    });
    if batch_result.is_err() && !db.is_autocommit() {
        // If this fails too, the next BEGIN reports it and rolls back again.
        drop(execute_statement(db, "ROLLBACK", []));
    }
    if batch_result.is_err() && begin_result.is_ok() && batch.len() > 1 {
        for job in batch {
            execute_batch(db, mode, vec![job]);
        }
    } else {
        for job in batch {
            job.finish(batch_result.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sqlite::sql::query_column;

    #[test]
    fn failed_job_is_rolled_back_and_rest_of_batch_commits_once() {
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch("CREATE TABLE numbers (number)").unwrap();
        let mut batch = Vec::<Box<dyn WriterJob>>::new();
        let mut receivers = Vec::new();
        for number in 1..=3 {
            let (result_sender, receiver) = oneshot::channel();
            let operation = move |db: &Connection| {
                execute_statement(db, "INSERT INTO numbers VALUES (?)", [number])?;
                if number == 2 { Err(StoreError::Full) } else { Ok(number) }
            };
            batch.push(Box::new(PendingJob { mode: TransactionMode::Write, operation, output: None, result_sender }));
            receivers.push(receiver);
        }
        execute_batch(&db, TransactionMode::Write, batch);
        let results: Vec<_> = receivers.iter_mut().map(|receiver| receiver.try_recv().unwrap()).collect();
        assert_eq!(results, [Ok(1), Err(StoreError::Full), Ok(3)]);
        assert_eq!(query_column::<i32>(&db, "SELECT number FROM numbers", []).unwrap(), [1, 3]);
    }
}
