//! Prepares the catalog's SQL against its database without executing it, so that errors are reported before they affect
//! a customer.

use std::{path::Path, time::Duration};

use rusqlite::{Connection, OpenFlags};
use tramline_types::graph::{Action, ActionProtocol, DatabaseSpec, RequestTemplatePart};

use super::{pool, transaction::describe_prepare_error};
use crate::{ActionError, InvalidAction};

const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

struct ValidationDatabase {
    connection: Connection,
    /// The help text for a statement that fails to prepare.
    help: String,
}

/// Prepares every statement of the SQL actions among `actions`. No file is created or changed.
pub fn validate_statements(actions: &[&Action], directory: &Path) -> Result<Vec<InvalidAction>, ActionError> {
    let sql_actions: Vec<_> = actions
        .iter()
        .filter_map(|action| match &action.transport.protocol {
            ActionProtocol::Sql(sql) => Some((action, sql)),
            _ => None,
        })
        .collect();
    // A catalog has one database.
    let Some((_, sql)) = sql_actions.first() else { return Ok(Vec::new()) };
    let ValidationDatabase { connection, help } = open_database(&sql.database, directory)?;
    let mut invalid_actions = Vec::new();
    for (action, sql) in sql_actions {
        for statement in &sql.statements {
            let reason = match connection.prepare(&statement.text) {
                Ok(prepared) if prepared.readonly() || action.as_write().is_some() => continue,
                Ok(_) => "a read cannot change the database".into(),
                Err(error) => match describe_prepare_error(&error) {
                    Some(message) => message.to_owned(),
                    None => error.to_string(),
                },
            };
            invalid_actions.push(InvalidAction { action_name: action.name.clone(), reason, help: help.clone() });
        }
    }
    Ok(invalid_actions)
}

/// Opens the database file if it exists, or else the seed in memory.
fn open_database(database: &DatabaseSpec, directory: &Path) -> Result<ValidationDatabase, ActionError> {
    let render_part = |part: &RequestTemplatePart| match part {
        RequestTemplatePart::Text(text) => Some(text.clone()),
        RequestTemplatePart::Environment(name) => std::env::var(name).ok().filter(|value| !value.is_empty()),
        RequestTemplatePart::Placeholder(..) => None,
    };
    let path: Option<String> = database.path.0.iter().map(render_part).collect();
    if let Some(path) = path.map(|path| directory.join(path))
        && path.exists()
    {
        let connection = open_read_only(&path).map_err(ActionError::UnreadableDatabase)?;
        let mut help = String::from("Check it against the database's tables.");
        if let Some(seed) = &database.seed {
            help += &format!(" Changes to {seed} do not reach a database that exists.");
        }
        return Ok(ValidationDatabase { connection, help });
    }
    let seed = database.seed.as_ref().ok_or(ActionError::MissingDatabase)?;
    let connection = pool::create_in_memory(&directory.join(seed))
        .map_err(|cause| ActionError::InvalidSeed { seed: seed.clone(), cause })?;
    Ok(ValidationDatabase { connection, help: format!("Check it against the tables in {seed}.") })
}

fn open_read_only(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // SQLite does not read the file until the first statement.
    connection.query_row("select count(*) from sqlite_schema", [], |_| Ok(()))?;
    Ok(connection)
}
