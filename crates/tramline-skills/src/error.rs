//! The errors of decoding inputs and episodes, and of building a learning prompt.

use tramline_types::value::json::DecodeError;

use super::{
    episode::{MAX_EPISODE_ACTIONS, MAX_EPISODES},
    learning_prompt::MAX_PROMPT_BYTES,
};

#[derive(Debug, thiserror::Error)]
pub enum SkillError {
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))]
    InvalidInputs(Vec<InputError>),
    #[error(r#"{0}; an episode is {{"actions": [{{"tool", "args", "result"}}]}}"#)]
    MalformedEpisodes(serde_json::Error),
    #[error("the limit is {MAX_EPISODES} episodes, of {MAX_EPISODE_ACTIONS} actions each")]
    EpisodeLimitExceeded,
    /// `number` is 1-based.
    #[error("episode {number}: {cause}")]
    InvalidEpisode { number: usize, cause: Box<SkillError> },
    /// `number` is 1-based. `cause` is `UnknownTool`, `InvalidInputs` or `InvalidResult`.
    #[error("its action {number}, `{tool}`, does not fit the catalog: {cause}")]
    InvalidEpisodeAction { number: usize, tool: String, cause: Box<SkillError> },
    #[error("there is no such tool")]
    UnknownTool,
    #[error(transparent)]
    InvalidResult(DecodeError),
    #[error("a skill's name is 1 to 64 letters, digits, `_` and `-`")]
    InvalidName,
    #[error("there is nothing to learn from: give at least one episode with an action in it")]
    NoActions,
    #[error("`{tool}` handles a secret, which a skill may not; leave it out")]
    ToolHandlesSecret { tool: String },
    #[error("the episodes come to more than the limit of {MAX_PROMPT_BYTES} bytes; use fewer")]
    PromptTooLarge,
}

/// One invalid argument in `SkillError::InvalidInputs`.
#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("there is no input called `{name}`")]
    UnknownName { name: String },
    #[error("{}", .cause.format_with_root(.name))]
    InvalidValue { name: String, cause: DecodeError },
}
