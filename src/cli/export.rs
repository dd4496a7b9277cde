//! `tramline test --export`: saves a stored conversation as a case.

use std::{
    fs,
    io::{self, Write},
};

use tramline_regression::{
    CASES_DIRECTORY, TestTarget,
    export::{MAX_EXPORTED_TURNS, export_case},
};
use tramline_runtime::ConversationRepository;
use tramline_store::ConversationId;
use tramline_workspace::Workspace;

use super::{CliError, StoreArgs, customer, require_valid_workspace};
use crate::wiring;

/// `identifier` is a conversation id, or else a customer's phone number or id.
pub async fn export_cases(workspace: &Workspace, identifier: &str, store: &StoreArgs) -> Result<(), CliError> {
    require_valid_workspace(workspace, &["business"])?;
    let store = store.open_store(workspace).await?;
    let channels = wiring::build_unconfigured_registry();
    let repository = ConversationRepository::new(&store, &channels);
    let id = ConversationId(identifier.to_owned());
    let ids = match repository.get_view(&id).await {
        Ok(_) => vec![id],
        Err(_) => {
            let conversations = customer::find_conversations(identifier, &repository, workspace).await?;
            conversations.into_iter().map(|(id, _)| id).collect()
        }
    };
    let output_directory = workspace.directory.join(CASES_DIRECTORY).join("exported");
    for id in ids {
        let view = repository.get_view(&id).await?;
        let turns = repository.list_turns(&id, MAX_EXPORTED_TURNS).await?;
        let case = export_case(&turns, &view.customer, TestTarget::from_workspace(workspace, &channels))
            .ok_or(CliError::NoRunToExport)?;
        // The file is not named after the conversation id, which is a hash of the customer's phone number.
        let path = (1..)
            .map(|case_number| output_directory.join(format!("case-{case_number}.txt")))
            .find(|path| !path.exists());
        let path = path.unwrap_or_default();
        fs::create_dir_all(&output_directory)?;
        fs::File::create_new(&path)?.write_all(case.as_bytes())?;
        writeln!(io::stdout(), "Wrote {}. Read it through, and fill in its blank lines.", path.display())?;
    }
    Ok(())
}
