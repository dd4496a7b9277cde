//! The operations inside an instruction node. A run can only pause between two operations.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    Expr, MessageTemplateCall, Predicate, QuestionTimeouts, RequireOp, RuleVerdict, SkillOp, TimerOp,
    expr::visit_input_variables,
};
use crate::message::AttachmentKind;
use crate::value::{AbsenceReason, TextTemplate, ValueType};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    Say(SayOp),
    Attach(Box<AttachOp>),
    Ask(Box<AskOp>),
    Read(ActionInvocation),
    /// Writes that are frozen together behind one confirmation, then executed in order.
    Write(Vec<ActionInvocation>),
    Set {
        #[serde(rename = "into")]
        target: String,
        value: Expr,
    },
    /// Moves the first item of the list in `from`, the internal variable of a `For each`, to `target`.
    Take {
        from: String,
        #[serde(rename = "into")]
        target: String,
    },
    /// `targets` names a variable for each value that the procedure returns, or is empty.
    Call {
        procedure: String,
        inputs: BTreeMap<String, Expr>,
        #[serde(rename = "into")]
        targets: Vec<String>,
    },
    Require(Box<RequireOp>),
    Skill(Box<SkillOp>),
    Timed(Box<TimerOp>),
    /// Ends a rule with this verdict.
    Conclude(RuleVerdict),
    /// Ends the run.
    Handoff {
        reason: TextTemplate,
    },
    /// Ends the run, including all callers, with no return value. A sub-procedure uses this to refuse a customer.
    Stop,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SayOp {
    /// In chat markup: `*bold*`, `_italic_`, `~struck~`.
    pub template: TextTemplate,
    /// Quoted text is sent verbatim. Other text may be phrased.
    #[serde(rename = "quoted")]
    pub is_quoted: bool,
    /// Set for a `/send`, in which case `template` is only for display.
    #[serde(rename = "sending", default, skip_serializing_if = "Option::is_none")]
    pub template_call: Option<Box<MessageTemplateCall>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AskOp {
    #[serde(rename = "into")]
    pub target: String,
    /// The text directly before `/ask`, which is resent whenever the question is repeated.
    pub question: Vec<SayOp>,
    #[serde(rename = "expects")]
    pub answer_spec: AnswerSpec,
    /// The permitted responses that give no value: `AbsenceReason::NoneOfThese` and `AbsenceReason::NotKnown`.
    #[serde(rename = "exits")]
    pub allowed_absences: Vec<AbsenceReason>,
    #[serde(rename = "patience", default, skip_serializing_if = "Option::is_none")]
    pub timeouts: Option<QuestionTimeouts>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AnswerSpec {
    /// The bounds are inclusive.
    Value {
        #[serde(rename = "kind")]
        value_type: ValueType,
        #[serde(rename = "whole")]
        is_integer: bool,
        #[serde(rename = "least")]
        min: Option<Expr>,
        #[serde(rename = "most")]
        max: Option<Expr>,
    },
    /// `filter` is the `where` clause, evaluated with each item bound to `ITEM_VARIABLE`.
    Pick {
        from: Expr,
        #[serde(rename = "keep")]
        filter: Option<Predicate>,
        #[serde(rename = "several")]
        is_multi_select: bool,
    },
}

/// Sends an image, a document or a link button, identified by URL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttachOp {
    pub kind: AttachmentKind,
    /// If the template is a single placeholder, its value is the whole URL. Any other placeholder is percent-encoded.
    #[serde(rename = "address")]
    pub url: TextTemplate,
    pub name: Option<TextTemplate>,
}

/// One invocation of a catalog action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ActionInvocation {
    pub action: String,
    pub inputs: BTreeMap<String, Expr>,
    #[serde(rename = "into")]
    pub target: Option<String>,
    #[serde(rename = "recovers")]
    pub handled_outcomes: HandledOutcomes,
}

/// The outcomes that a later branch tests for. The run continues after these, and after no other failure or decline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HandledOutcomes {
    pub any_failure: bool,
    pub errors: BTreeSet<String>,
    pub declined: bool,
}

impl SayOp {
    fn visit_used_variables<'t>(&'t self, visit: &mut dyn FnMut(&'t str)) {
        self.template.visit_used_variables(visit);
        if let Some(template_call) = &self.template_call {
            visit_input_variables(&template_call.inputs, visit);
        }
    }
}

impl Op {
    /// Calls `visit` with the name of each variable that the operation reads.
    pub fn visit_used_variables<'o>(&'o self, visit: &mut dyn FnMut(&'o str)) {
        match self {
            Self::Say(text) => text.visit_used_variables(visit),
            Self::Handoff { reason } => reason.visit_used_variables(visit),
            Self::Attach(attach) => {
                if let Some(name) = &attach.name {
                    name.visit_used_variables(visit);
                }
                attach.url.visit_used_variables(visit);
            }
            Self::Ask(ask) => {
                for text in &ask.question {
                    text.visit_used_variables(visit);
                }
                match &ask.answer_spec {
                    AnswerSpec::Value { min, max, .. } => {
                        for bound in min.iter().chain(max) {
                            bound.visit_used_variables(visit);
                        }
                    }
                    AnswerSpec::Pick { from, filter, .. } => {
                        from.visit_used_variables(visit);
                        if let Some(filter) = filter {
                            filter.visit_used_variables(visit);
                        }
                    }
                }
            }
            Self::Read(ActionInvocation { inputs, .. }) | Self::Call { inputs, .. } => {
                visit_input_variables(inputs, visit);
            }
            Self::Write(writes) => {
                for write in writes {
                    visit_input_variables(&write.inputs, visit);
                }
            }
            Self::Set { value, .. } => value.visit_used_variables(visit),
            Self::Take { from, .. } => visit(from),
            Self::Require(require) => require.requirement.visit_used_variables(visit),
            Self::Skill(op) => op.visit_used_variables(visit),
            Self::Timed(timer_op) => timer_op.visit_used_variables(visit),
            Self::Stop | Self::Conclude(_) => {}
        }
    }

    /// Returns the variables that the operation assigns.
    pub fn get_assigned_variables(&self) -> Vec<&str> {
        match self {
            Self::Ask(ask) => vec![&ask.target],
            Self::Set { target, .. } | Self::Take { target, .. } => vec![target],
            Self::Read(read) => read.target.as_deref().into_iter().collect(),
            Self::Write(writes) => writes.iter().filter_map(|write| write.target.as_deref()).collect(),
            Self::Call { targets, .. } => targets.iter().map(String::as_str).collect(),
            Self::Require(require) => require.target.as_deref().into_iter().collect(),
            Self::Skill(op) => op.get_assigned_variables(),
            Self::Timed(timer_op) => timer_op.get_assigned_variable().into_iter().collect(),
            Self::Say(_) | Self::Attach(_) | Self::Handoff { .. } | Self::Stop | Self::Conclude(_) => Vec::new(),
        }
    }
}
