//! Time-related operations: waits, timeouts and scheduling, and the message templates that can be sent to a customer
//! later.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Expr, Graph, Node, NodeId, Op, expr::visit_input_variables};
use crate::value::{Period, TextTemplate, Value, ValueType};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimerOp {
    Wait(TimeSpec),
    Await(EventWaitSpec),
    /// `procedure` is referenced by name and not pinned: the version that is live at the scheduled time runs.
    Schedule {
        procedure: String,
        #[serde(rename = "needs")]
        parameters: Vec<(String, ValueType)>,
        inputs: BTreeMap<String, Expr>,
        at: TimeSpec,
        key: TextTemplate,
    },
    Unschedule {
        key: TextTemplate,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeSpec {
    /// A duration from now.
    After(Expr),
    /// A datetime.
    At(Expr),
    /// A time of day in the business's time zone. Without `day`, its next occurrence.
    On { day: Option<Expr>, time: Expr },
}

/// A wait for an event from another system.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventWaitSpec {
    /// The event name, which is also the name of its payload's record type.
    pub event: String,
    /// The fields that correlate an event with this wait, each with its required value.
    #[serde(rename = "about")]
    pub correlation_fields: Vec<(String, Expr)>,
    #[serde(rename = "into")]
    pub target: String,
    #[serde(rename = "give_up")]
    pub timeout: Period,
    /// Whether a branch tests for the timeout. If not, the timeout ends the run.
    #[serde(rename = "goes_on")]
    pub handles_timeout: bool,
}

/// How long a question may stay unanswered before a reminder is sent, and before it times out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QuestionTimeouts {
    #[serde(rename = "remind")]
    pub reminder_delay: Option<Period>,
    #[serde(rename = "give_up")]
    pub timeout: Option<Period>,
    /// Whether a branch tests for the timeout. If not, the timeout ends the run.
    #[serde(rename = "goes_on")]
    pub handles_timeout: bool,
}

/// A message template that WhatsApp has approved for sending at any time. Placeholders in `text` name its `inputs`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MessageTemplate {
    pub name: String,
    pub language: String,
    pub inputs: Vec<(String, ValueType)>,
    pub text: TextTemplate,
    pub buttons: Vec<String>,
}

/// One invocation of a message template.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MessageTemplateCall {
    pub template: Arc<MessageTemplate>,
    pub inputs: BTreeMap<String, Expr>,
}

/// A timer operation and its location in a graph.
#[derive(Clone, Copy, Debug)]
pub struct LocatedTimerOp<'g> {
    pub node: NodeId,
    /// The index among the node's operations.
    pub op_index: usize,
    pub op: &'g TimerOp,
}

impl TimerOp {
    /// Calls `visit` with the name of each variable that the operation reads.
    pub fn visit_used_variables<'t>(&'t self, visit: &mut dyn FnMut(&'t str)) {
        match self {
            Self::Wait(time_spec) => time_spec.visit_used_variables(visit),
            Self::Await(wait_spec) => {
                for (_, value) in &wait_spec.correlation_fields {
                    value.visit_used_variables(visit);
                }
            }
            Self::Schedule { inputs, at, key, .. } => {
                visit_input_variables(inputs, visit);
                at.visit_used_variables(visit);
                key.visit_used_variables(visit);
            }
            Self::Unschedule { key } => key.visit_used_variables(visit),
        }
    }

    pub(super) fn get_assigned_variable(&self) -> Option<&str> {
        if let Self::Await(wait_spec) = self { Some(&wait_spec.target) } else { None }
    }

    pub fn get_awaited_event(&self) -> Option<&str> {
        if let Self::Await(wait_spec) = self { Some(&wait_spec.event) } else { None }
    }

    /// Returns whether state outside the run may have changed after this operation, so that the run cannot replay
    /// across it.
    pub fn has_external_effect(&self) -> bool {
        !matches!(self, Self::Wait(_))
    }

    /// Returns the maximum time for which the operation can pause a run, or `None` if that is only known at run time.
    pub fn get_max_pause(&self) -> Option<Period> {
        match self {
            Self::Wait(time_spec) => time_spec.get_constant_delay(),
            Self::Await(wait_spec) => Some(wait_spec.timeout),
            Self::Schedule { .. } | Self::Unschedule { .. } => Some(Period::default()),
        }
    }

    /// Formats the operation as a line of a `FrameListing`.
    pub fn format_listing(&self) -> String {
        match self {
            Self::Wait(_) => "wait".into(),
            Self::Await(wait_spec) => format!("wait for {} -> @{}", wait_spec.event, wait_spec.target),
            Self::Schedule { procedure, key, .. } => format!("schedule {procedure} as \"{key}\""),
            Self::Unschedule { key } => format!("unschedule \"{key}\""),
        }
    }
}

impl TimeSpec {
    fn visit_used_variables<'m>(&'m self, visit: &mut dyn FnMut(&'m str)) {
        match self {
            Self::After(value) | Self::At(value) => value.visit_used_variables(visit),
            Self::On { day, time } => {
                for value in day.iter().chain([time]) {
                    value.visit_used_variables(visit);
                }
            }
        }
    }

    /// Returns the delay if it is a literal in the document.
    pub fn get_constant_delay(&self) -> Option<Period> {
        match self {
            Self::After(Expr::Literal(Value::Duration(period))) => Some(*period),
            _ => None,
        }
    }
}

impl Graph {
    pub fn iter_timer_ops(&self) -> impl Iterator<Item = LocatedTimerOp<'_>> {
        self.nodes.iter().enumerate().flat_map(|(id, node)| {
            let ops = if let Node::Instruction { ops, .. } = node { &ops[..] } else { &[] };
            ops.iter().enumerate().filter_map(move |(op_index, op)| match op {
                Op::Timed(timer_op) => Some(LocatedTimerOp { node: id, op_index, op: timer_op }),
                _ => None,
            })
        })
    }

    /// Returns the first wait for `event` in the graph.
    pub fn find_event_wait(&self, event: &str) -> Option<&EventWaitSpec> {
        self.iter_timer_ops().find_map(|located| match located.op {
            TimerOp::Await(wait_spec) if wait_spec.event == event => Some(wait_spec),
            _ => None,
        })
    }
}
