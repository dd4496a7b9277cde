//! The errors that stop a run.

use tramline_types::language::SystemMessage;

use super::RunContext;

/// The reason that a run cannot continue. `Display` gives the text for staff.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RunError {
    /// The run needs `@customer.phone`, which the channel has not provided.
    #[error("the channel does not give the customer's phone number")]
    NoPhone,
    /// A rule encountered a word outside its declared set.
    #[error("a rule met \"{0}\", which the catalog does not declare")]
    UndeclaredWord(String),
    /// Staff must take over. `customer_message` is sent before the handoff notice.
    #[error("{reason}")]
    Handoff { cause: HandoffCause, reason: String, customer_message: Option<String> },
    /// A state that the compiler rules out: an unbound variable, a wrong type or a missing node.
    #[error("internal error: {0}")]
    Internal(String),
}

/// Classifies a handoff, so that callers need not search its reason. It is neither stored nor traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HandoffCause {
    /// A `RunError::Internal`, which is a bug in the engine or the compiler.
    Internal,
    /// The run exceeded its fuel limit without pausing for the customer.
    FuelExhausted,
    /// `judge` could not select an arm, even with more detail from the customer.
    UndecidedBranch,
    /// The run needs a phone number that the channel cannot provide.
    NoPhone,
    /// A text, input, bound or list operand has no value, or is an erased secret.
    MissingValue,
    Other,
}

/// The runtime's refusal to grant a skill run. `reason` is for staff.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{reason}")]
pub struct SkillDenial {
    pub reason: String,
}

impl RunError {
    /// Builds a handoff in which the customer receives only the handoff notice.
    pub(crate) fn without_message(reason: impl Into<String>) -> Self {
        Self::Handoff { cause: HandoffCause::Other, reason: reason.into(), customer_message: None }
    }

    /// Builds a handoff that tells the customer only that the engine cannot finish.
    pub(crate) fn with_generic_message(reason: impl Into<String>, context: &RunContext) -> Self {
        Self::with_message(reason, SystemMessage::InternalError, context)
    }

    pub(crate) fn with_message(reason: impl Into<String>, message: SystemMessage, context: &RunContext) -> Self {
        Self::Handoff {
            cause: HandoffCause::Other,
            reason: reason.into(),
            customer_message: Some(context.language.get_message(message).to_owned()),
        }
    }

    /// Sets the cause of a `Handoff`. The other variants imply their cause.
    pub(super) fn with_cause(mut self, new_cause: HandoffCause) -> Self {
        if let Self::Handoff { cause, .. } = &mut self {
            *cause = new_cause;
        }
        self
    }

    pub(crate) fn get_cause(&self) -> HandoffCause {
        match self {
            Self::NoPhone => HandoffCause::NoPhone,
            Self::UndeclaredWord(_) => HandoffCause::Other,
            Self::Handoff { cause, .. } => *cause,
            Self::Internal(_) => HandoffCause::Internal,
        }
    }
}
