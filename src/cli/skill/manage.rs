//! The commands that inspect or retire live skills. They require no action credentials.

use std::path::Path;

use tramline_runtime::{
    ConversationRepository,
    skill::{SkillRepository, SkillRunRepository, SkillView},
};
use tramline_skills::SkillGates;
use tramline_store::ConversationId;
use tramline_types::trace::skill::SkillDiagnostic;
use tramline_workspace::Workspace;

use super::{
    MAX_LISTED_CONVERSATIONS, StaffArgs, create,
    runs::{format_run_details, format_run_summary},
};
use crate::{
    cli::{CliError, format_count},
    wiring,
};

#[derive(clap::Subcommand)]
pub enum SkillManageCommand {
    /// List the live skills, with their stages
    List,
    /// Print a skill as readable steps
    Show {
        /// A live skill, or a .json file
        skill: String,
    },
    /// List a skill's ended runs, newest first
    History {
        skill: String,
        #[arg(long, default_value_t = 20)]
        limit: usize,
    },
    /// List the runs that have not ended, or print one run with its evidence
    Runs { run: Option<String> },
    /// List the conversations that have episodes, or print one's as JSON
    Episodes { conversation: Option<String> },
    /// Print a skill as JSON for another business to import
    Export { skill: String },
    /// Stop starting a skill at regular times
    Unschedule { skill: String },
    /// Take a skill out of use, with its trust
    Retire { skill: String },
}

impl SkillManageCommand {
    pub async fn run(
        &self,
        staff_args: &StaffArgs,
        workspace: &Workspace,
        gates: SkillGates<'_>,
    ) -> Result<(), CliError> {
        if let Self::Show { skill } = self
            && skill.contains('.')
        {
            let gate_result = create::check_file(Path::new(skill), &[], gates);
            let lines =
                number_steps(&gate_result.steps).chain(gate_result.diagnostics.iter().map(SkillDiagnostic::to_string));
            staff_args.print_lines(&gate_result, lines, "")?;
            return if gate_result.hash.is_some() { Ok(()) } else { Err(CliError::MalformedSkill) };
        }
        let store = staff_args.store.open_store(workspace).await?;
        let channels = wiring::build_unconfigured_registry();
        let skill_repository = SkillRepository::new(&store, gates);
        let run_repository = SkillRunRepository::new(&store);
        let conversation_repository = ConversationRepository::new(&store, &channels);
        match self {
            Self::List => {
                let skills = skill_repository.list().await?;
                let lines = skills.iter().map(format_trust_state);
                staff_args.print_lines(&skills, lines, "There are no skills. `tramline skill learn` makes one.")
            }
            Self::Show { skill } => {
                let skill = skill_repository.get_view(skill).await?;
                let mut lines = vec![format_steps(&skill), String::new(), format_trust_state(&skill)];
                lines.extend(skill.diagnostics.iter().map(SkillDiagnostic::to_string));
                staff_args.print_lines(&skill, lines, "")
            }
            Self::History { skill, limit } => {
                let history = skill_repository.get_history(skill, *limit).await?;
                let mut lines = vec![format_trust_state(&skill_repository.get_view(skill).await?)];
                lines.extend(history.runs.iter().map(format_run_summary));
                staff_args.print_lines(&history, lines, "")
            }
            Self::Runs { run: None } => {
                let open_runs = run_repository.list_open(None).await?;
                staff_args.print_lines(&open_runs, open_runs.iter().map(format_run_summary), "No run is open.")
            }
            Self::Runs { run: Some(id) } => {
                let run = run_repository.get_view(id).await?;
                staff_args.print_output(&run, format_run_details(&run))
            }
            Self::Episodes { conversation: None } => {
                let conversations =
                    conversation_repository.list_conversation_episodes(0, MAX_LISTED_CONVERSATIONS).await?;
                let mut lines = Vec::new();
                for entry in &conversations {
                    for episode in &entry.episodes {
                        let tools: Vec<&str> = episode.actions.iter().map(|action| action.tool.as_str()).collect();
                        lines.push(format!("{}  {}", entry.conversation, tools.join(", ")));
                    }
                }
                let empty_message = "No episode has been recorded. `tramline act` records them.";
                staff_args.print_lines(&conversations, lines, empty_message)
            }
            Self::Episodes { conversation: Some(id) } => {
                let episodes = conversation_repository.list_episodes(&ConversationId(id.clone())).await?;
                staff_args.print_output(&episodes, serde_json::to_string_pretty(&episodes)?)
            }
            Self::Export { skill } => {
                let package = skill_repository.export(skill).await?;
                staff_args.print_output(&package, serde_json::to_string_pretty(&package)?)
            }
            Self::Unschedule { skill } => {
                skill_repository.unschedule(skill).await?;
                staff_args.print_output(&(), format!("{skill} has no schedule now."))
            }
            Self::Retire { skill } => {
                skill_repository.retire(skill).await?;
                staff_args.print_output(&(), format!("Retired {skill}."))
            }
        }
    }
}

fn number_steps(steps: &[String]) -> impl Iterator<Item = String> {
    steps.iter().zip(1..).map(|(step, number)| format!("{number}. {}", step.replace('\n', "\n   ")))
}

pub fn format_steps(skill: &SkillView) -> String {
    let header = format!("{} ({})\n{}\n", skill.name, skill.hash.get(..12).unwrap_or_default(), skill.description);
    let max_steps = &skill.graph["max_steps"];
    let max_seconds = &skill.graph["max_duration_seconds"];
    let limits = format!("\nAt most {max_steps} steps and {max_seconds} s of running time, with no model calls.");
    [header].into_iter().chain(number_steps(&skill.steps)).chain([limits]).collect::<Vec<_>>().join("\n")
}

fn format_trust_state(skill: &SkillView) -> String {
    let progress_text =
        skill.runs_to_next_stage.map(|run_count| format!("; {run_count} more to the next stage")).unwrap_or_default();
    let schedule_text = skill
        .schedule
        .as_ref()
        .map(|schedule| format!(" It next starts at {:.0}.", schedule.next_run_at))
        .unwrap_or_default();
    format!(
        "{}: {}, with {} in a row{progress_text}.{schedule_text}",
        skill.name,
        skill.stage,
        format_count(skill.streak as usize, "clean run")
    )
}
