//! Dumps a SQLite file as text.

use std::path::Path;

use rusqlite::Connection;

/// Returns SQL that recreates the database at `path`, with one row per line.
pub fn dump_database(path: &Path) -> String {
    let database = Connection::open(path).unwrap();
    let query_strings = |query: &str| -> Vec<String> {
        database.prepare(query).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    };
    let dump_pragma = |name| query_strings(&format!("SELECT 'PRAGMA {name} = ' || {name} FROM pragma_{name}"));
    let mut statements = [dump_pragma("application_id"), dump_pragma("user_version")].concat();
    statements.extend(query_strings("SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL"));
    for table in query_strings("SELECT name FROM sqlite_schema WHERE type = 'table'") {
        let values = query_strings(&format!("SELECT 'quote(\"' || name || '\")' FROM pragma_table_info('{table}')"));
        let values = values.join(" || ', ' || ");
        statements
            .extend(query_strings(&format!("SELECT 'INSERT INTO {table} VALUES (' || {values} || ')' FROM {table}")));
    }
    statements.join(";\n") + ";\n"
}
