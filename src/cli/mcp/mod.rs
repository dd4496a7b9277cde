//! `tramline mcp`: guides one external agent, for one customer, over standard input and output.

mod elicit;
mod handler;
mod secret_page;

use rmcp::ServiceExt;
use tramline_runtime::{AgentClient, AgentConfig};
use tramline_types::message::{Customer, normalize_phone};
use tramline_workspace::Workspace;

use super::{CliError, StoreArgs, error::ArgumentError, require_valid_workspace};
use crate::{capability::CapabilityReport, wiring};

#[derive(clap::Args)]
pub struct McpArgs {
    /// The customer that the agent serves, by the id that /v1/chat would be given
    #[arg(long, env = "TRAMLINE_CUSTOMER", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    customer: String,
    /// The customer's phone number, if you vouch for it
    #[arg(long, value_parser = parse_phone)]
    phone: Option<String>,
    /// The customer's name
    #[arg(long)]
    name: Option<String>,
    /// A procedure or action that the agent may start; repeat it for more [default: the procedures on the menu]
    #[arg(long = "goal", value_name = "NAME")]
    goals: Vec<String>,
    /// The model behind the agent. If it has passed `tramline model check`, it is shown one frame at a time
    #[arg(long, value_name = "NAME")]
    agent_model: Option<String>,
    #[command(flatten)]
    store: StoreArgs,
}

fn parse_phone(text: &str) -> Result<String, ArgumentError> {
    normalize_phone(text).ok_or(ArgumentError::InvalidPhone)
}

impl McpArgs {
    pub async fn run(&self, workspace: &Workspace) -> Result<(), CliError> {
        require_valid_workspace(workspace, &["business", "model", "handoff"])?;
        super::init_logging();
        let store = self.store.open_store(workspace).await?;
        let runtime = wiring::build_runtime(workspace, store, wiring::build_unconfigured_registry())?;
        runtime.publisher().sync_workspace(workspace).await?;
        let is_paged = match &self.agent_model {
            Some(model) => {
                CapabilityReport::load(runtime.store(), model).await?.is_some_and(|report| report.has_passed)
            }
            None => false,
        };
        let customer = Customer { id: Some(self.customer.clone()), phone: self.phone.clone(), name: self.name.clone() };
        let config = AgentConfig { customer, goals: self.goals.clone(), is_paged };
        let agent = AgentClient::new(runtime.clone(), &workspace.compiled, config).await?;
        tracing::info!(paged = is_paged, "started");

        let handler = handler::McpHandler::new(agent, runtime.business().clone());
        let serve_result = handler.serve(rmcp::transport::stdio()).await.map_err(Box::new)?.waiting().await;
        // Drain, so that a write in flight when the client disconnects still has its outcome stored.
        runtime.drain().await;
        serve_result?;
        Ok(())
    }
}
