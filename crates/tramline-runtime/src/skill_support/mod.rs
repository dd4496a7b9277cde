//! The parts of the skills feature that can reach a language model, and so are kept outside `skill`: learning, and
//! staff actions, which run as turns of a conversation.

mod learner;
mod staff_action;

use std::sync::{Arc, OnceLock};

use crate::{RejectionError, RuntimeError, skill::SkillLibrary};
pub use learner::{ModelFactory, SkillGraphOrigin, SkillLearner};
pub(crate) use staff_action::StaffActionService;
#[cfg(test)]
pub(crate) use staff_action::derive_idempotency_key;

/// Empty until skills are enabled.
#[derive(Default)]
pub(crate) struct SkillSupport(OnceLock<EnabledSkills>);

struct EnabledSkills {
    library: Arc<SkillLibrary>,
    learner: SkillLearner,
}

impl SkillSupport {
    /// Only the first call has an effect.
    pub fn enable(&self, library: SkillLibrary, learner: SkillLearner) {
        self.0.get_or_init(|| EnabledSkills { library: Arc::new(library), learner });
    }

    pub fn get_library(&self) -> Result<&Arc<SkillLibrary>, RuntimeError> {
        Ok(&self.0.get().ok_or(RejectionError::SkillsDisabled)?.library)
    }

    pub fn get_learner(&self) -> Result<&SkillLearner, RuntimeError> {
        Ok(&self.0.get().ok_or(RejectionError::SkillsDisabled)?.learner)
    }
}
