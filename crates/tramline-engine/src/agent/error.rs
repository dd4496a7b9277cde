//! The reasons that an agent's operation is refused. The agent receives their text, and the trace records it.

use serde::{Deserialize, Serialize};

/// The reason that a goal's inputs were rejected. It is text because it is stored with the operation in the inbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(transparent)]
#[error("{reason}")]
pub struct InvalidGoal {
    pub(super) reason: String,
}

/// A refused operation. The variants omit the agent's values, which could be secrets.
#[derive(Debug, thiserror::Error)]
pub(super) enum Deviation {
    #[error("{reason}")]
    Malformed { reason: String },
    #[error(transparent)]
    InvalidGoal(#[from] InvalidGoal),
    /// `expectation` is the result of `ExpectedOperation::describe_expectation`.
    #[error("{expectation}")]
    UnexpectedOperation { expectation: String },
    #[error("{goal} has not ended, and {expectation}; to leave it, use fail")]
    GoalInProgress { goal: String, expectation: String },
    #[error("branch must be a number from 0 to {branch_count}")]
    InvalidBranch { branch_count: usize },
    #[error("the value of {variable} must be {expected_format}")]
    InvalidAnswer { variable: String, expected_format: String },
    #[error("{action} was given an argument that it does not take")]
    UnknownArgument { action: String },
    #[error("{name} is not the value that the procedure has; copy it, or leave it out")]
    ArgumentMismatch { name: String },
}
