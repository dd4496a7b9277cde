//! Rules, the requirements that combine them, and the policies that guard actions.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Expr, HandledOutcomes, Version, expr::visit_input_variables};
use crate::value::TextTemplate;

/// Marks a graph as a rule: it ends in a `RuleVerdict`, and only a requirement or a policy can start it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RuleSpec {
    /// The author's text, for staff and for `judge`.
    #[serde(rename = "wording")]
    pub description: String,
    pub opposite: Option<String>,
    /// The message for the customer when the rule fails. Its placeholders are inputs, never evidence.
    pub refusal: Option<TextTemplate>,
    /// The message for the customer when the rule holds but is required not to.
    pub opposite_refusal: Option<TextTemplate>,
    /// The policies of the rule's unconditional reads, in terms of its own inputs. Callers check these first.
    pub gates: Vec<Requirement>,
    pub may_ask: bool,
    pub needs_model: bool,
    /// Whether the verdict can change through the passage of time alone.
    pub reads_clock: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RuleVerdict {
    Holds,
    Fails,
    Unknown,
}

/// The requirement that an action's inputs must satisfy before the action is called.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    /// The source text from the catalog.
    pub text: String,
    /// The compiled rule that checks the policy. While this is `None` (not yet linked), every call is denied.
    pub version: Option<Version>,
}

/// One `/require`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequireOp {
    pub requirement: Requirement,
    #[serde(rename = "into")]
    pub target: Option<String>,
    /// The possible error names are those of the required rules, and `UNKNOWN_ERROR`.
    #[serde(rename = "recovers")]
    pub handled_outcomes: HandledOutcomes,
}

/// Negation applies only to a single rule, so that a refusal always uses one rule's message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Requirement {
    Rule(RuleInvocation),
    Group(RequirementGroup),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuleInvocation {
    pub rule: String,
    pub inputs: BTreeMap<String, Expr>,
    #[serde(rename = "negated", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_negated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequirementGroup {
    #[serde(rename = "join")]
    pub operator: GroupOperator,
    pub parts: Vec<Requirement>,
    /// Set on a group that is large enough to have its own frame. Numbered from 1 within the procedure.
    #[serde(rename = "frame", default, skip_serializing_if = "Option::is_none")]
    pub frame_number: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GroupOperator {
    /// Stops at a part that fails, and continues past one that is unknown.
    All,
    /// Stops at the first part that does not hold.
    AllInOrder,
    /// Stops at a part that holds. The compiler orders the parts that ask the customer nothing first.
    Any,
    AnyInOrder,
    /// Collects evidence for every part, even after one holds.
    AnyCheckingEach,
    /// The last part is a rule, and the others are its gates: unless they all hold, the verdict is unknown.
    Gated,
}

impl Policy {
    pub const SUFFIX: &'static str = ".policy";

    /// Returns the graph name under which the policy of `action` is compiled.
    pub fn build_graph_name(action: &str) -> String {
        let words: Vec<&str> = action.split('_').filter(|word| !word.is_empty()).collect();
        words.join("_") + Self::SUFFIX
    }
}

impl RequireOp {
    pub const UNKNOWN_ERROR: &'static str = "unknown";
}

impl GroupOperator {
    pub fn is_any(self) -> bool {
        matches!(self, Self::Any | Self::AnyInOrder | Self::AnyCheckingEach)
    }
}

impl RequirementGroup {
    /// Returns the name of the group's frame in `procedure`, if it has its own frame.
    pub fn get_frame_name(&self, procedure: &str) -> Option<String> {
        self.frame_number.map(|number| format!("{procedure}.group{number}"))
    }
}

impl Requirement {
    pub fn new_group(operator: GroupOperator, parts: Vec<Requirement>) -> Self {
        Self::Group(RequirementGroup { operator, parts, frame_number: None })
    }

    /// Calls `visit` with each rule invocation, in order.
    pub fn visit_rules<'r>(&'r self, visit: &mut dyn FnMut(&'r RuleInvocation)) {
        match self {
            Self::Rule(invocation) => visit(invocation),
            Self::Group(group) => {
                for part in &group.parts {
                    part.visit_rules(visit);
                }
            }
        }
    }

    /// Calls `visit` with the name of each variable that the requirement reads.
    pub fn visit_used_variables<'r>(&'r self, visit: &mut dyn FnMut(&'r str)) {
        self.visit_rules(&mut |invocation| visit_input_variables(&invocation.inputs, visit));
    }
}
