//! Performs a turn's skill effects. The library's futures are boxed, so that they do not enlarge the future of every
//! turn.

use tramline_engine::{
    dialogue::{DialogueInput, SkillEffect},
    interpreter::SkillDenial,
};
use tramline_types::trace::TraceEvent;

use super::Turn;
use crate::RuntimeError;

impl Turn<'_, '_> {
    pub(super) async fn perform_skill_effect(&mut self, effect: SkillEffect) -> Result<DialogueInput, RuntimeError> {
        let (version, input) = match effect {
            SkillEffect::Graph(version) => (Some(version), DialogueInput::Events(Vec::new())),
            SkillEffect::Grant(name) => {
                let grant_result = match self.services.skills.get_library() {
                    Ok(library) => {
                        let request = Box::pin(library.request_grant(&name, self.leased.id()));
                        self.leased.await_with_lease_renewal(request).await??
                    }
                    Err(error) => Err(SkillDenial { reason: error.to_string() }),
                };
                (grant_result.as_ref().ok().map(|grant| grant.version.clone()), DialogueInput::SkillGrant(grant_result))
            }
        };
        self.leased.await_with_lease_renewal(self.services.graph_cache.load_graphs(version.as_slice())).await??;
        Ok(input)
    }

    /// Stores the skill run reports in the output. This must precede the turn's commit, so that no customer is told of
    /// a refusal whose evidence is not stored.
    pub(super) async fn sync_skill_runs(&mut self) -> Result<(), RuntimeError> {
        for report in self.output.events.iter().filter_map(TraceEvent::as_skill_report) {
            let library = self.services.skills.get_library()?;
            let sync = Box::pin(library.sync_run_report(self.leased.id(), report.clone()));
            self.leased.await_with_lease_renewal(sync).await??;
        }
        Ok(())
    }
}
