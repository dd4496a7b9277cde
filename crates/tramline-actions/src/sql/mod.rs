//! The SQLite back end: runs each attempt on a blocking thread, with a pooled connection.

mod pool;
mod rows;
mod transaction;
mod validate;

use std::{path::Path, sync::Arc, time::Instant};

use tramline_types::{
    graph::{Action, ActionCall, ActionProtocol, SqlSpec, SqlStatement},
    value::{Fields, Value},
};

use crate::{
    ActionConfig, ActionError,
    backend::{ActionBackend, ActionHealth, Attempt, InvalidAction},
    error::AttemptError,
    render::RequestRenderer,
};
use pool::PoolRegistry;
use transaction::SqlJob;

pub struct SqliteBackend {
    config: Arc<ActionConfig>,
    pools: PoolRegistry,
}

impl SqliteBackend {
    pub fn new(config: Arc<ActionConfig>) -> Self {
        Self { config, pools: PoolRegistry::default() }
    }
}

impl ActionBackend for SqliteBackend {
    type Spec = SqlSpec;

    async fn attempt(&self, spec: &SqlSpec, attempt: Attempt<'_>) -> Result<Value, AttemptError> {
        let Attempt { call, files, timeout, .. } = attempt;
        let deadline = Instant::now() + timeout;
        let renderer = RequestRenderer::new(call, &self.config, files);
        let bind_parameters = |statement: &SqlStatement| -> Result<Vec<_>, _> {
            statement
                .parameters
                .iter()
                .map(|template| renderer.render_json(template).map(rows::to_sql_parameter))
                .collect()
        };
        let parameters = spec.statements.iter().map(bind_parameters).collect::<Result<_, _>>()?;
        let path = renderer.render_text(&spec.database.path)?;
        // The compiler cannot see a URL that comes from the environment, and the seed would create a file of that name.
        if path.contains("://") {
            return Err(AttemptError::new_not_sent("the database's `path` is a URL; only a SQLite file is supported"));
        }
        let pool = self.pools.get_or_create_pool(self.config.directory.join(path));
        let semaphore =
            Arc::clone(if call.action.as_write().is_some() { &pool.write_permit } else { &pool.read_permits });
        let Ok(Ok(permit)) = tokio::time::timeout(timeout, semaphore.acquire_owned()).await else {
            return Err(AttemptError::new_not_sent("the database is busy").with_retry());
        };
        // The blocking task needs an owned call. The inputs are omitted, because `parameters` holds their values.
        let ActionCall { action, types, key, .. } = call;
        let call = ActionCall { action: action.clone(), types: types.clone(), key: key.clone(), inputs: Fields::new() };
        let config = self.config.clone();
        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            let ActionProtocol::Sql(sql) = &call.action.transport.protocol else {
                return Err(AttemptError::new_not_sent("it is not a SQL action"));
            };
            SqlJob { call: &call, sql, config: &config, parameters, deadline }.run(&pool)
        });
        task.await.unwrap_or_else(|_| Err(AttemptError::new_unknown("the database's thread stopped")))
    }

    fn validate(actions: &[&Action], directory: &Path) -> Result<Vec<InvalidAction>, ActionError> {
        validate::validate_statements(actions, directory)
    }

    async fn check_health(&self, _spec: &SqlSpec, _action: &Arc<Action>) -> Result<ActionHealth, ActionError> {
        Ok(ActionHealth::Validated)
    }
}
