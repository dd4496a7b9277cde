//! `tramline replay`: reports which stored conversations would diverge on the current files.

use std::io::{self, Write};

use tramline_regression::{
    TestTarget,
    replay::{ConversationReplay, Divergence, ReplayVerdict, replay_stored_conversations},
};
use tramline_workspace::Workspace;

use super::{CliError, StoreArgs, explore::format_source_line, format_count, require_valid_workspace};
use crate::wiring;

#[derive(clap::Args)]
pub struct ReplayArgs {
    /// How many conversations to replay, latest first
    #[arg(long = "last", value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    conversation_count: u32,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    store: StoreArgs,
}

impl ReplayArgs {
    pub async fn run(&self, workspace: &Workspace) -> Result<(), CliError> {
        require_valid_workspace(workspace, &["business"])?;
        let store = self.store.open_store(workspace).await?;
        let channels = wiring::build_unconfigured_registry();
        let target = TestTarget::from_workspace(workspace, &channels);
        let report = replay_stored_conversations(&store, target, self.conversation_count as usize).await?;
        let replays = &report.conversations;
        if self.json {
            writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&report)?)?;
        } else {
            print_report(replays, workspace)?;
        }
        if replays.iter().all(|replay| replay.verdict == ReplayVerdict::Same) {
            Ok(())
        } else {
            Err(CliError::AlreadyReported)
        }
    }
}

fn print_report(replays: &[ConversationReplay], workspace: &Workspace) -> io::Result<()> {
    let mut output = io::stdout().lock();
    let mut divergent_count = 0;
    let mut skipped_count = 0;
    for ConversationReplay { id, verdict, .. } in replays {
        match verdict {
            ReplayVerdict::Same => {}
            ReplayVerdict::CannotReplay { turn, reason } => {
                skipped_count += 1;
                writeln!(output, "cannot be replayed: {id}, turn {turn}\n  {reason}\n")?;
            }
            ReplayVerdict::Differs(Divergence { turn, file, line, recorded, draft }) => {
                divergent_count += 1;
                writeln!(output, "goes another way: {id}, turn {turn}")?;
                if let Some((file, line)) = file.as_ref().zip(*line) {
                    writeln!(output, "{}", format_source_line(workspace, file, line))?;
                }
                writeln!(output, "  recorded: {recorded}\n  draft:    {draft}\n")?;
            }
        }
    }
    if replays.is_empty() {
        return writeln!(
            output,
            "The store holds no conversations, so nothing was replayed. Name another with --store."
        );
    }
    let total = format_count(replays.len(), "conversation");
    let same_count = replays.len() - divergent_count - skipped_count;
    writeln!(
        output,
        "Of {total}: {same_count} the same way, {divergent_count} another way, {skipped_count} that cannot be replayed."
    )
}
