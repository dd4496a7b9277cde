//! A skill run's budget, its usage so far, and the first limit that it exceeds.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SkillBudget {
    pub max_steps: u32,
    pub max_duration_seconds: u32,
    pub max_model_calls: u32,
    /// The maximum number of calls to each tool: one for each node that names the tool. A graph cannot set these.
    #[serde(rename = "counters")]
    pub max_tool_calls: BTreeMap<String, u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BudgetUsage {
    #[serde(rename = "steps")]
    pub step_count: u32,
    /// Excludes time spent paused, whether waiting for a person or between processes.
    #[serde(rename = "running_millis")]
    pub running_time_ms: u64,
    #[serde(rename = "model_calls")]
    pub model_call_count: u32,
    #[serde(rename = "counters")]
    pub tool_call_counts: BTreeMap<String, u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(tag = "limit", rename_all = "snake_case")]
pub enum BudgetViolation {
    Steps {
        #[serde(rename = "most")]
        max_count: u32,
    },
    Duration {
        #[serde(rename = "most_seconds")]
        max_seconds: u32,
    },
    ModelCalls {
        #[serde(rename = "most")]
        max_count: u32,
    },
    Counter {
        tool: String,
        #[serde(rename = "most")]
        max_count: u32,
    },
}

impl SkillBudget {
    /// Returns the first limit that `usage` exceeds, checking steps, running time, model calls and tool calls in that
    /// order.
    pub fn find_violation(&self, usage: &BudgetUsage) -> Option<BudgetViolation> {
        if usage.step_count > self.max_steps {
            return Some(BudgetViolation::Steps { max_count: self.max_steps });
        }
        if usage.running_time_ms > u64::from(self.max_duration_seconds) * 1000 {
            return Some(BudgetViolation::Duration { max_seconds: self.max_duration_seconds });
        }
        if usage.model_call_count > self.max_model_calls {
            return Some(BudgetViolation::ModelCalls { max_count: self.max_model_calls });
        }
        usage.tool_call_counts.iter().find_map(|(tool, call_count)| {
            let max_count = self.max_tool_calls.get(tool).copied().unwrap_or_default();
            (*call_count > max_count).then(|| BudgetViolation::Counter { tool: tool.clone(), max_count })
        })
    }
}

impl fmt::Display for BudgetViolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Steps { max_count } => write!(f, "it went past its limit of {max_count} steps"),
            Self::Duration { max_seconds } => write!(f, "it ran for more than its limit of {max_seconds} s"),
            Self::ModelCalls { .. } => f.write_str("it needed a model"),
            Self::Counter { tool, max_count } => write!(f, "it went past its limit of {max_count} calls of {tool}"),
        }
    }
}
