//! `tramline customer`: exports or erases everything stored about one person.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use tramline_runtime::ConversationRepository;
use tramline_store::ConversationId;

use tramline_workspace::Workspace;

use super::{CliError, StoreArgs, format_count};
use crate::wiring;

#[derive(clap::Subcommand)]
pub enum CustomerCommand {
    /// Print the customer's conversations, with their transcripts and traces, as JSON
    Export(CustomerArgs),
    /// Delete the customer's conversations for good
    Erase(CustomerArgs),
}

#[derive(clap::Args)]
pub struct CustomerArgs {
    /// A WhatsApp phone number with its country code, a WhatsApp user id, or a /v1/chat customer id
    customer: String,
    #[command(flatten)]
    store: StoreArgs,
}

impl CustomerCommand {
    pub async fn run(&self, workspace: &Workspace) -> Result<(), CliError> {
        let (Self::Export(args) | Self::Erase(args)) = self;
        let store = args.store.open_store(workspace).await?;
        let channels = wiring::build_unconfigured_registry();
        let repository = ConversationRepository::new(&store, &channels);
        let mut conversations = BTreeMap::new();
        if let Self::Erase(_) = self {
            conversations.extend(repository.list_unfinished_erasures().await?);
        }
        match find_conversations(&args.customer, &repository, workspace).await {
            // An interrupted erasure may already have removed every alias.
            Err(error) if !conversations.is_empty() => eprintln!("Finishing an earlier erasure; {error}."),
            lookup_result => conversations.extend(lookup_result?),
        }
        match self {
            Self::Export(_) => {
                let max_turns = workspace.settings.business.limits.max_history_turns;
                let mut exports = Vec::new();
                for id in conversations.keys() {
                    exports.push(repository.export(id, max_turns).await?);
                }
                writeln!(io::stdout(), "{:#}", serde_json::json!(exports))?;
            }
            Self::Erase(_) => {
                for (id, business_number) in &conversations {
                    repository.erase(id, business_number).await?;
                }
                writeln!(io::stdout(), "Erased {}.", format_count(conversations.len(), "conversation"))?;
            }
        }
        Ok(())
    }
}

/// Returns each conversation of the customer whose phone number or id is `identifier`, paired with its business number.
pub async fn find_conversations(
    identifier: &str,
    repository: &ConversationRepository<'_>,
    workspace: &Workspace,
) -> Result<Vec<(ConversationId, String)>, CliError> {
    let conversations = repository.find_by_identifier(identifier, wiring::get_business_number(workspace)).await?;
    if conversations.is_empty() {
        return Err(CliError::CustomerNotFound);
    }
    Ok(conversations)
}
