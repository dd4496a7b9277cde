//! Helpers that run cached statements.

use rusqlite::{Connection, OptionalExtension, Params, types::FromSql};

use crate::StoreError;

pub fn execute_statement(db: &Connection, sql: &str, params: impl Params) -> Result<(), StoreError> {
    db.prepare_cached(sql)?.execute(params)?;
    Ok(())
}

pub fn query_value<T: FromSql>(db: &Connection, sql: &str, params: impl Params) -> Result<Option<T>, StoreError> {
    Ok(db.prepare_cached(sql)?.query_row(params, |row| row.get(0)).optional()?)
}

pub fn query_column<T: FromSql>(db: &Connection, sql: &str, params: impl Params) -> Result<Vec<T>, StoreError> {
    Ok(db.prepare_cached(sql)?.query_map(params, |row| row.get(0))?.collect::<Result<_, _>>()?)
}

pub fn query_pairs<A: FromSql, B: FromSql>(
    db: &Connection,
    sql: &str,
    params: impl Params,
) -> Result<Vec<(A, B)>, StoreError> {
    Ok(db.prepare_cached(sql)?.query_map(params, |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?)
}
