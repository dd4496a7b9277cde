//! Staff review of a run: answering a guard, approving, editing or rejecting a proposal, and settling a write.

use serde_json::{Map, Value as Json};
use tramline_skills::TrustStage;
use tramline_types::{
    review::{Review, ReviewDecision},
    trace::skill::{ReviewSubject, SkillEndReason},
    value::json,
};

use super::SkillService;
use crate::{
    RejectionError, RuntimeError,
    skill::{SkillRunView, SkillTrigger, runs::LoadedSkillRun},
};

#[derive(Clone, Debug)]
pub enum ReviewInput {
    Answer(Json),
    /// Holds the arguments to change, if any.
    Approve(Map<String, Json>),
    /// Ends the run, at a proposal or at a guard.
    Reject,
}

impl SkillService {
    /// Applies `input` to the run's pending review and resumes the run. `question_number` identifies the question that
    /// the reviewer saw.
    pub async fn submit_review(
        &self,
        id: &str,
        question_number: u32,
        performed_by: &str,
        input: ReviewInput,
    ) -> Result<SkillRunView, RuntimeError> {
        let loaded_run = self.run_repository().load(id).await?;
        if let Some(end_reason) = &loaded_run.record.report.end_reason {
            return Err(RejectionError::RunEnded(Box::new(end_reason.clone())).into());
        }
        let stale_error = RejectionError::StaleReview { question_number };
        let decision = match &loaded_run.record.report.state.pending_review {
            Some(pending_review) if pending_review.number == question_number => {
                self.build_decision(&pending_review.subject, input, performed_by)?
            }
            _ => return Err(stale_error.into()),
        };
        let review = Review { run: id.to_owned(), question_number, performed_by: performed_by.to_owned(), decision };
        let result = match loaded_run.record.trigger {
            SkillTrigger::Procedure => self.review_procedure_run(loaded_run, review).await,
            _ => self.resume_run(loaded_run, Some(review)).await,
        };
        match result {
            Err(RuntimeError::LeaseLost) => Err(stale_error.into()),
            result => result,
        }
    }

    fn build_decision(
        &self,
        subject: &ReviewSubject,
        input: ReviewInput,
        performed_by: &str,
    ) -> Result<ReviewDecision, RejectionError> {
        let gates = self.build_gates();
        match (subject, input) {
            (_, ReviewInput::Reject) => {
                Ok(ReviewDecision::End(SkillEndReason::Rejected { performed_by: performed_by.to_owned() }))
            }
            (ReviewSubject::Guard { answer_type, .. }, ReviewInput::Answer(json)) => {
                let value_type = gates.catalog.parse_type(answer_type).map_err(RejectionError::UnknownAnswerType)?;
                json::decode_value(&json, &value_type, &gates.build_decode_context())
                    .map(ReviewDecision::Answer)
                    .map_err(|error| RejectionError::InvalidValue { path: "the answer".into(), error: Box::new(error) })
            }
            (ReviewSubject::Proposal { tool, .. }, ReviewInput::Approve(edits)) => {
                let inputs = gates.catalog.actions.get(tool).into_iter().flat_map(|action| &action.inputs);
                let edited_inputs: Vec<_> = inputs.filter(|(name, _)| edits.contains_key(name)).cloned().collect();
                tramline_skills::decode_inputs(&edited_inputs, &edits, &gates.build_decode_context())
                    .map(ReviewDecision::Approve)
                    .map_err(RejectionError::InvalidInputs)
            }
            (ReviewSubject::Guard { .. }, _) => Err(RejectionError::AnswerRequired),
            (ReviewSubject::Proposal { .. }, _) => Err(RejectionError::ApprovalRequired),
        }
    }

    async fn review_procedure_run(
        &self,
        loaded_run: LoadedSkillRun,
        mut review: Review,
    ) -> Result<SkillRunView, RuntimeError> {
        match self.library.get_run_stage(&loaded_run.record.report.state).await? {
            Ok(TrustStage::Trusted | TrustStage::SecondNature) => {}
            Ok(TrustStage::Learning) => {
                review.decision = ReviewDecision::End(SkillEndReason::Cancelled { reason: "it lost its trust".into() })
            }
            Err(end_reason) => review.decision = ReviewDecision::End(end_reason),
        }
        let run_repository = self.run_repository();
        let conversation = loaded_run.record.conversation.as_ref().ok_or(RuntimeError::LeaseLost)?;
        match self.conversations.forward_review(conversation, review).await {
            Ok(()) | Err(RuntimeError::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
        let reloaded_run = run_repository.load(loaded_run.id()).await?;
        if reloaded_run.record.report.state.pending_review != loaded_run.record.report.state.pending_review {
            return Ok(reloaded_run.record.into());
        }
        let end_reason = SkillEndReason::Cancelled { reason: "its conversation had moved on".into() };
        Ok(run_repository.end_run(reloaded_run, end_reason, self.library.now()).await?.into_view())
    }
}
