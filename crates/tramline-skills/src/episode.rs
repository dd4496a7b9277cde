//! Episodes: demonstrations by staff, as lists of catalog actions with their arguments and results.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use tramline_types::{
    trace::{
        StaffCommand, TraceEvent, TurnTrace,
        skill::{SkillTraceEvent, StaffActionOutcome},
    },
    value::{Fields, Value, json},
};

use super::{SkillError, SkillGates, decode_inputs};

pub const MAX_EPISODES: usize = 50;
pub const MAX_EPISODE_ACTIONS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Episode {
    /// Initial values and decisions, keyed by the graph's binding names. Required only for values that appear in no
    /// argument.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub inputs: Map<String, Json>,
    pub actions: Vec<EpisodeAction>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
// `expecting` pins the type name that errors in episode files show.
#[serde(deny_unknown_fields, expecting = "struct Demonstrated")]
pub struct EpisodeAction {
    pub tool: String,
    #[serde(default)]
    pub args: Map<String, Json>,
    #[serde(default)]
    pub result: Json,
}

/// An `EpisodeAction` with its values decoded to their declared types.
pub(super) struct TypedEpisodeAction {
    pub tool: String,
    pub args: Fields,
    pub result: Value,
}

impl EpisodeAction {
    fn decode(&self, gates: &SkillGates) -> Result<TypedEpisodeAction, SkillError> {
        let action = gates.catalog.actions.get(&self.tool).ok_or(SkillError::UnknownTool)?;
        let context = gates.build_decode_context();
        let args = decode_inputs(&action.inputs, &self.args, &context)?;
        let result = match &action.returns {
            Some(value_type) => {
                json::decode_value(&self.result, value_type, &context).map_err(SkillError::InvalidResult)?
            }
            None => Value::MISSING,
        };
        Ok(TypedEpisodeAction { tool: self.tool.clone(), args, result })
    }
}

pub(super) fn check_episode_limits(episodes: &[Episode]) -> Result<(), SkillError> {
    if episodes.len() > MAX_EPISODES || episodes.iter().any(|episode| episode.actions.len() > MAX_EPISODE_ACTIONS) {
        return Err(SkillError::EpisodeLimitExceeded);
    }
    Ok(())
}

impl Episode {
    pub(super) fn decode_actions(&self, gates: &SkillGates) -> Result<Vec<TypedEpisodeAction>, SkillError> {
        let typed_actions = self.actions.iter().zip(1..).map(|(action, number)| {
            action.decode(gates).map_err(|cause| SkillError::InvalidEpisodeAction {
                number,
                tool: action.tool.clone(),
                cause: Box::new(cause),
            })
        });
        typed_actions.collect()
    }

    /// Accepts one episode, a list of episodes, or a bare list of actions.
    pub fn parse_list(json: Json) -> Result<Vec<Self>, SkillError> {
        let episodes = match &json {
            Json::Array(items) if items.iter().any(|item| item.get("tool").is_some()) => {
                serde_json::from_value(json).map(|actions| vec![Self { actions, ..Self::default() }])
            }
            Json::Array(_) => serde_json::from_value(json),
            _ => serde_json::from_value(json).map(|episode| vec![episode]),
        };
        episodes.map_err(SkillError::MalformedEpisodes)
    }

    /// Returns one episode for each handoff in which staff ran actions. Failed actions demonstrate nothing and are
    /// omitted.
    pub fn extract_from_turns(turns: &[TurnTrace]) -> Vec<Self> {
        let mut episodes = Vec::new();
        let mut current_episode = Self::default();
        for event in turns.iter().flat_map(|turn| &turn.events) {
            match event {
                TraceEvent::Skill(skill_event) => {
                    if let SkillTraceEvent::StaffAction(call, StaffActionOutcome::Done { result }) = &**skill_event
                        && call.skill.is_none()
                    {
                        current_episode.actions.push(EpisodeAction {
                            tool: call.tool.clone(),
                            args: call.args.clone(),
                            result: result.clone(),
                        });
                    }
                }
                TraceEvent::HandoffExpired | TraceEvent::Staff { command: StaffCommand::Release, .. } => {
                    episodes.push(std::mem::take(&mut current_episode));
                }
                _ => {}
            }
        }
        episodes.push(current_episode);
        episodes.retain(|episode| !episode.actions.is_empty());
        episodes
    }

    pub(super) fn collect_tools(episodes: &[Self]) -> BTreeSet<String> {
        episodes.iter().flat_map(|episode| &episode.actions).map(|action| action.tool.clone()).collect()
    }
}
