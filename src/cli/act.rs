//! `tramline act`.

use tramline_runtime::{ConversationRepository, StaffQueue};
use tramline_store::ConversationId;
use tramline_types::trace::skill::StaffActionOutcome;
use tramline_workspace::Workspace;

use super::{
    CliError,
    skill::{MAX_LISTED_CONVERSATIONS, StaffArgs, parse_named_value},
};
use crate::wiring;

#[derive(clap::Args)]
pub struct ActArgs {
    /// The conversation's id. With none, those that are with staff are listed
    #[arg(requires = "action")]
    conversation: Option<String>,
    /// A read or a write in the catalog
    action: Option<String>,
    /// Its inputs, each as NAME=VALUE. A record or a list is JSON
    #[arg(value_parser = parse_named_value)]
    inputs: Vec<(String, serde_json::Value)>,
    /// Makes the command safe to run again
    #[arg(long)]
    id: Option<String>,
    #[command(flatten)]
    staff: StaffArgs,
}

impl ActArgs {
    pub async fn run(&self, workspace: &Workspace) -> Result<(), CliError> {
        let staff_args = &self.staff;
        let store = self.staff.store.open_store(workspace).await?;
        let channels = wiring::build_unconfigured_registry();
        let (Some(conversation), Some(action)) = (self.conversation.clone(), self.action.clone()) else {
            let repository = ConversationRepository::new(&store, &channels);
            let (handed_off, _) = repository.list_queue(StaffQueue::HandedOff, 0, MAX_LISTED_CONVERSATIONS).await?;
            let lines = handed_off.iter().map(|view| {
                let customer =
                    [&view.customer.name, &view.customer.phone, &view.customer.id].into_iter().flatten().next();
                let reason = view.handoff.as_ref().map_or("", |handoff| &handoff.reason);
                format!("{}  {}: {reason}", view.id, customer.map_or("", String::as_str))
            });
            return staff_args.print_lines(&handed_off, lines, "No conversation is with staff.");
        };
        let runtime = StaffArgs::build_runtime(workspace, store, true)?;
        let inputs = self.inputs.iter().cloned().collect();
        let outcome = runtime
            .run_action(&ConversationId(conversation), self.id.as_deref(), &staff_args.performed_by, &action, &inputs)
            .await;
        runtime.drain().await;
        let outcome = outcome?;
        let text = match &outcome {
            StaffActionOutcome::Done { result } => format!("{result:#}"),
            _ => String::new(),
        };
        staff_args.print_output(&outcome, text)?;
        match outcome {
            StaffActionOutcome::Done { .. } => Ok(()),
            StaffActionOutcome::Failed { reason } => Err(CliError::ActionFailed { action, reason }),
            StaffActionOutcome::Unknown { reason } => Err(CliError::ActionOutcomeUnknown { action, reason }),
            StaffActionOutcome::AlreadyDone => Err(CliError::ActionAlreadyDone { action }),
            StaffActionOutcome::Refused { reason } => Err(CliError::ActionRefused { action, reason }),
        }
    }
}
