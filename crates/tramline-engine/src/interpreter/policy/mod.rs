//! Rules and policies at run time: requirement checks, policy enforcement on actions, and the evidence that both depend
//! on.
//!
//! A rule runs in an ordinary stack frame. Its result is stored in the caller's `FramePolicyState`, and the caller's
//! operation is then executed again, so a run can be stored at any point during a check.

mod check;
mod evidence;
mod gate;
mod refusal;
mod rule;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use tramline_types::{
    graph::{Graph, RuleVerdict},
    language::SystemMessage,
    trace::{RuleAudit, RuleAuditEntry, RunEndReason, TraceEvent, VerdictSource},
    value::Value,
};

use super::{Run, RunContextMut, RunEffect, RunError, TurnOutput};
pub(super) use evidence::PolicyEvidence;
use refusal::RuleRefusal;

/// A stack frame's state in a rule or policy check.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct FramePolicyState {
    /// The check of the `/require` that the frame is executing.
    #[serde(rename = "check", skip_serializing_if = "Option::is_none")]
    requirement_check: Option<Box<check::RequirementCheck>>,
    /// The policy check of the action that the frame is executing.
    #[serde(rename = "gate", skip_serializing_if = "Option::is_none")]
    policy_check: Option<Box<gate::PolicyGate>>,
    /// Set if the frame is a rule whose result a caller is waiting for.
    #[serde(rename = "began", skip_serializing_if = "Option::is_none")]
    rule_checkpoint: Option<evidence::EvidenceCheckpoint>,
}

/// The result of a rule or of a group of rules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum RuleResult {
    /// Carries the rule's return value, and the refusal to use if the rule was required not to hold.
    Holds {
        result: Option<Value>,
        refusal: RuleRefusal,
    },
    Fails(RuleRefusal),
    /// Unknown, because the customer did not pass the gate of a read that would have decided the rule.
    #[serde(rename = "barred")]
    GateFailed(RuleRefusal),
    /// Unknown for any other reason. The text is for staff.
    Unknown(String),
}

impl FramePolicyState {
    pub fn is_idle(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the frame's operation is waiting for a rule result.
    pub fn is_checking(&self) -> bool {
        self.requirement_check.is_some() || self.policy_check.as_ref().is_some_and(|gate| gate.is_pending())
    }

    /// A passed policy check is valid for one call, and does not survive a wait.
    pub fn clear_policy_check(&mut self) {
        self.policy_check = None;
    }
}

impl RuleResult {
    fn to_verdict(&self) -> RuleVerdict {
        match self {
            Self::Holds { .. } => RuleVerdict::Holds,
            Self::Fails(_) => RuleVerdict::Fails,
            Self::GateFailed(_) | Self::Unknown(_) => RuleVerdict::Unknown,
        }
    }

    fn negate(self) -> Self {
        match self {
            Self::Holds { refusal, .. } => Self::Fails(refusal),
            Self::Fails(refusal) => Self::Holds { result: None, refusal },
            unknown => unknown,
        }
    }

    /// Converts a gate's result into a result for the gated rule. A failed gate must not fail the rule, or `not` would
    /// permit the action.
    fn into_gate_result(self) -> Self {
        if let Self::Fails(refusal) = self { Self::GateFailed(refusal) } else { self }
    }

    fn get_refusal_mut(&mut self) -> Option<&mut RuleRefusal> {
        match self {
            Self::Holds { refusal, .. } | Self::Fails(refusal) | Self::GateFailed(refusal) => Some(refusal),
            Self::Unknown(_) => None,
        }
    }

    fn get_unknown_reason(&self) -> Option<String> {
        match self {
            Self::Holds { .. } | Self::Fails(_) => None,
            Self::GateFailed(refusal) => Some(format!("{} was not met", refusal.rule)),
            Self::Unknown(reason) => Some(reason.clone()),
        }
    }
}

impl Run {
    pub(super) fn is_checking(&self) -> bool {
        self.iter_frames().any(|frame| frame.policy_state.is_checking())
    }

    /// Whether the current frame is a rule that can return an unknown result.
    pub(super) fn is_in_rule(&self) -> bool {
        self.frame.policy_state.rule_checkpoint.is_some()
    }

    /// Closes the audit trail's open calls when a run ends or replays in the middle of a check.
    pub(crate) fn abort_open_checks(&mut self, output: &mut TurnOutput) {
        while !self.evidence.open_frames.is_empty() {
            let rule_result = RuleResult::Unknown("the check was not finished".into());
            self.record_audit_return(&rule_result, VerdictSource::Interrupted, Default::default(), output);
        }
    }

    /// Inside a rule, an unmet requirement becomes that rule's verdict. Elsewhere it ends the run.
    fn handle_unmet_requirement(
        &mut self,
        rule_result: RuleResult,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<Option<RunEffect>, RunError> {
        if self.is_in_rule() {
            return self.return_from_rule(rule_result, graph, context).map(|()| None);
        }
        match rule_result {
            RuleResult::Unknown(reason) => {
                Err(RunError::with_generic_message(format!("a rule could not be checked: {reason}"), &context.base))
            }
            RuleResult::Holds { mut refusal, .. }
            | RuleResult::Fails(mut refusal)
            | RuleResult::GateFailed(mut refusal) => {
                // A procedure called by a rule may have received that rule's evidence as input.
                if self.callers.iter().any(|frame| frame.policy_state.rule_checkpoint.is_some()) {
                    refusal.redact_values();
                }
                match refusal.text {
                    Some(text) => context.output.push_text(text),
                    None => context.output.push_system_message(context.base.language, SystemMessage::NotAllowed),
                }
                self.abort_open_checks(context.output);
                self.record_audit_entry(RuleAuditEntry::Refused { rule: refusal.rule }, context.output);
                Ok(Some(RunEffect::Ended(RunEndReason::Refused)))
            }
        }
    }

    fn record_audit_entry(&self, entry: RuleAuditEntry, output: &mut TurnOutput) {
        output.record_event(TraceEvent::Audit(RuleAudit { procedure: self.procedure.clone(), entry }));
    }

    fn record_audit_call(
        &mut self,
        frame: String,
        description: Option<String>,
        inputs: MaskedValues,
        output: &mut TurnOutput,
    ) {
        self.evidence.open_frames.push(frame.clone());
        self.record_audit_entry(RuleAuditEntry::Call { frame, description, inputs }, output);
    }

    fn record_audit_return(
        &mut self,
        rule_result: &RuleResult,
        source: VerdictSource,
        evidence: MaskedValues,
        output: &mut TurnOutput,
    ) {
        if let Some(frame) = self.evidence.open_frames.pop() {
            self.record_audit_entry(
                RuleAuditEntry::Return {
                    frame,
                    verdict: rule_result.to_verdict(),
                    reason: rule_result.get_unknown_reason(),
                    source,
                    evidence,
                },
                output,
            );
        }
    }
}

/// Values in the masked form that a trace stores.
type MaskedValues = serde_json::Map<String, serde_json::Value>;
