//! The commands that validate a graph against the gates: check, learn and import.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value as Json;
use tramline_runtime::{
    ConversationRepository, SkillGraphOrigin,
    skill::{GateResultView, SkillRepository},
};
use tramline_skills::{Episode, GateResult, SkillGates, SkillPackage};
use tramline_store::ConversationId;
use tramline_types::trace::skill::{SkillDiagnostic, SkillDiagnosticCode};
use tramline_workspace::Workspace;

use super::StaffArgs;
use crate::{
    cli::{CliError, require_valid_workspace},
    wiring,
};

const RESTRICTION_MESSAGE: &str = "The blast-radius gate refuses it, so it cannot be exported or used by a procedure.";

#[derive(clap::Subcommand)]
pub enum SkillCreateCommand {
    /// Put a graph through all the gates, and list every reason to refuse it
    Check {
        /// A graph, or an exported skill
        file: PathBuf,
        /// Grant only these episodes' tools, and replay them [default: grant the catalog's]
        #[arg(long, num_args = 1.., value_name = "FILE")]
        episodes: Vec<PathBuf>,
    },
    /// Learn a skill from episodes with one model call, or keep a graph of your own
    Learn {
        /// The name for the graph that the model is to propose
        #[arg(required_unless_present = "graph", conflicts_with = "graph")]
        name: Option<String>,
        /// Take this graph, and call no model
        #[arg(long, value_name = "FILE")]
        graph: Option<PathBuf>,
        /// Files of episodes
        #[arg(long, num_args = 1.., value_name = "FILE")]
        episodes: Vec<PathBuf>,
        /// Take the episodes recorded in these conversations
        #[arg(long, num_args = 1.., value_name = "ID")]
        conversations: Vec<String>,
        /// Retire a live skill of the same name
        #[arg(long)]
        replace: bool,
    },
    /// Take an exported skill, retiring any of its name. It starts at learning
    Import { file: PathBuf },
}

impl SkillCreateCommand {
    pub async fn run(
        &self,
        staff_args: &StaffArgs,
        workspace: &Workspace,
        gates: SkillGates<'_>,
    ) -> Result<(), CliError> {
        let gate_result = match self {
            Self::Check { file, episodes } => check_file(file, &read_episodes(episodes)?, gates),
            Self::Learn { name, graph, episodes, conversations, replace: should_replace } => {
                require_valid_workspace(
                    workspace,
                    if graph.is_some() { &["business"] } else { &["business", "model"] },
                )?;
                let origin = match graph {
                    Some(file) => SkillGraphOrigin::Supplied(read_json_file(file)?),
                    None => SkillGraphOrigin::Model(name.clone().unwrap_or_default()),
                };
                let mut episodes = read_episodes(episodes)?;
                let store = staff_args.store.open_store(workspace).await?;
                let channels = wiring::build_unconfigured_registry();
                for id in conversations {
                    episodes.extend(
                        ConversationRepository::new(&store, &channels)
                            .list_episodes(&ConversationId(id.clone()))
                            .await?,
                    );
                }
                let skill_repository = SkillRepository::new(&store, gates);
                wiring::build_skill_learner(workspace)
                    .learn_skill(
                        skill_repository,
                        origin,
                        &episodes,
                        *should_replace,
                        &staff_args.performed_by,
                        Timestamp::now(),
                    )
                    .await?
            }
            Self::Import { file } => {
                let package = read_json_file(file).and_then(SkillPackage::from_json)?;
                let store = staff_args.store.open_store(workspace).await?;
                SkillRepository::new(&store, gates).import(package, &staff_args.performed_by, Timestamp::now()).await?
            }
        };
        self.print_report(&gate_result, staff_args)
    }

    fn print_report(&self, gate_result: &GateResultView, staff_args: &StaffArgs) -> Result<(), CliError> {
        let mut lines: Vec<String> = gate_result.diagnostics.iter().map(SkillDiagnostic::to_string).collect();
        let is_rejected = gate_result.saved_skill.is_none() && !gate_result.passes_every_gate;
        match (&gate_result.saved_skill, &gate_result.hash) {
            (Some(skill), _) => {
                lines.push(format!("{}\n\nKept. It starts at learning.", super::manage::format_steps(skill)));

                if !gate_result.passes_every_gate {
                    lines.push(RESTRICTION_MESSAGE.to_owned());
                }
            }
            (None, Some(hash)) if !is_rejected => lines.push(format!("It passes every gate. Its hash is {hash}.")),
            _ if matches!(self, Self::Learn { graph: None, .. }) => {
                lines.push(format!(
                    "The model proposed this, which you can mend and give to --graph:\n{}",
                    gate_result.graph
                ));
            }
            _ => {}
        }
        staff_args.print_output(gate_result, lines.join("\n"))?;
        let error_count = gate_result.diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
        if is_rejected { Err(CliError::SkillRejected { error_count }) } else { Ok(()) }
    }
}

pub fn check_file(file: &Path, episodes: &[Episode], gates: SkillGates) -> GateResultView {
    validate_file(file, episodes, gates)
        .unwrap_or_else(|diagnostic| GateResultView::new(GateResult::from_error(diagnostic), Json::Null))
}

/// `file` holds either a graph or a package.
fn validate_file(file: &Path, episodes: &[Episode], gates: SkillGates) -> Result<GateResultView, SkillDiagnostic> {
    let json = read_json_file(file)?;
    if json.get("graph").is_none() || json.get("nodes").is_some() {
        return Ok(GateResultView::new(gates.validate_all(&json, episodes), json));
    }
    let package = SkillPackage::from_json(json)?;
    let mut gate_result = gates.validate_package(&package);
    if gate_result.validated.is_some() && !episodes.is_empty() {
        gate_result = gates.validate_all(&package.graph, episodes);
    }
    Ok(GateResultView::new(gate_result, package.graph))
}

fn read_json_file(file: &Path) -> Result<Json, SkillDiagnostic> {
    let source_result = tramline_workspace::read_source_file(Path::new(""), file)
        .map_err(|error| SkillDiagnostic::new(SkillDiagnosticCode::Malformed, None, error.message));
    let json = source_result.and_then(|source| tramline_skills::parse_json(&source.text));
    json.map_err(|diagnostic| SkillDiagnostic {
        message: format!("{}: {}", file.display(), diagnostic.message),
        ..diagnostic
    })
}

fn read_episodes(files: &[PathBuf]) -> Result<Vec<Episode>, CliError> {
    let mut episodes = Vec::new();
    for file in files {
        let json = read_json_file(file)?;
        episodes.extend(
            Episode::parse_list(json).map_err(|source| CliError::InvalidEpisodes { path: file.clone(), source })?,
        );
    }
    Ok(episodes)
}
