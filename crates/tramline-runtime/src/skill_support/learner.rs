//! Learns a skill. This is the only model call in the skills feature: it is part of authoring, and `SkillService`
//! cannot reach it.

use std::{error::Error, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::Value as Json;
use tramline_ports::LanguageModel;
use tramline_skills::{Episode, GateResult, LearnedGraph, LearningPrompt, SkillGates};

use crate::{
    RejectionError, RuntimeError,
    skill::{GateResultView, SkillRepository, SkillSource},
};

/// No conversation waits for this call, and a graph is a long response for a small local model.
const LEARN_TIMEOUT: Duration = Duration::from_secs(600);

/// Builds the model client on demand, since most processes never learn a skill.
pub type ModelFactory = Box<dyn Fn() -> Result<Arc<dyn LanguageModel>, Box<dyn Error + Send + Sync>> + Send + Sync>;

#[derive(Default)]
pub struct SkillLearner {
    /// `None` if no model is configured.
    pub model_factory: Option<ModelFactory>,
    pub prompt: String,
}

/// The source of a skill's graph.
pub enum SkillGraphOrigin {
    /// The model proposes a graph with this name.
    Model(String),
    Supplied(Json),
}

impl SkillLearner {
    /// Saves the graph if it is valid. An existing skill and its earned trust are discarded only if `should_replace` is
    /// set.
    pub async fn learn_skill(
        &self,
        repository: SkillRepository<'_>,
        origin: SkillGraphOrigin,
        episodes: &[Episode],
        should_replace: bool,
        created_by: &str,
        now: Timestamp,
    ) -> Result<GateResultView, RuntimeError> {
        let name = match &origin {
            SkillGraphOrigin::Model(name) => name,
            SkillGraphOrigin::Supplied(graph) => graph["name"].as_str().unwrap_or_default(),
        };
        if !should_replace {
            repository.require_unused_name(name).await?;
        }
        let ((gate_result, graph), source) = match origin {
            SkillGraphOrigin::Model(name) => {
                (self.propose_graph(&name, episodes, repository.gates()).await?, SkillSource::Learned)
            }
            SkillGraphOrigin::Supplied(graph) => {
                ((repository.gates().validate_all(&graph, episodes), graph), SkillSource::Supplied)
            }
        };
        repository.save_if_valid(gate_result, graph, source, created_by, now).await
    }

    /// Asks the model for a graph and validates it. A graph that the gates reject is not sent back for repair.
    async fn propose_graph(
        &self,
        name: &str,
        episodes: &[Episode],
        gates: SkillGates<'_>,
    ) -> Result<(GateResult, Json), RuntimeError> {
        let build_model = self.model_factory.as_ref().ok_or(RejectionError::NoModel)?;
        let learning_prompt = LearningPrompt::new(name, episodes, gates).map_err(RejectionError::CannotLearn)?;
        let model = build_model().map_err(RuntimeError::ModelClient)?;
        let response = model
            .complete_structured(
                "learn",
                self.prompt.trim_start_matches('\u{feff}').trim(),
                &learning_prompt.text,
                learning_prompt.schema.clone(),
                LEARN_TIMEOUT,
            )
            .await;
        let Some(answer) = response.answer else {
            return Err(RuntimeError::NoModelAnswer { reason: response.usage.error.unwrap_or_default() });
        };
        let LearnedGraph { graph, duplicate_errors } = learning_prompt.build_graph(answer);
        let mut gate_result = gates.validate_all(&graph, episodes);
        if !duplicate_errors.is_empty() {
            gate_result.validated = None;
        }
        gate_result.diagnostics.splice(..0, duplicate_errors);
        Ok((gate_result, graph))
    }
}
