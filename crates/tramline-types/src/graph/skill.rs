//! The operations of learned skills: the one that starts a skill, and those that a skill's nodes lower to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Action, Expr, Predicate, expr::visit_input_variables};
use crate::value::{Fields, RecordTypes, TextTemplate, ValueType, json};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SkillOp {
    /// `/skill`. The graph to run is resolved at execution time, because a skill's trust stage can change.
    Start(SkillCall),
    /// The first operation of each skill node, at which the budget is checked.
    Enter,
    /// Asks staff `question` if `condition` is true.
    Guard {
        #[serde(rename = "when")]
        condition: Predicate,
        question: TextTemplate,
        #[serde(rename = "answer")]
        answer_type: ValueType,
        #[serde(rename = "into")]
        target: Option<String>,
    },
    /// Evaluates the arguments of the following read or write, each into the variable named by `get_argument_variable`.
    Prepare {
        tool: String,
        inputs: BTreeMap<String, Expr>,
    },
    NoArm,
    Finish,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SkillCall {
    pub skill: String,
    /// The skill parameters that the procedure was compiled against.
    #[serde(rename = "needs")]
    pub parameters: Vec<(String, ValueType)>,
    pub inputs: BTreeMap<String, Expr>,
    pub results: Vec<SkillResultBinding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SkillResultBinding {
    /// The name and type of the skill's binding.
    pub from: (String, ValueType),
    #[serde(rename = "into")]
    pub target: String,
}

impl Action {
    /// Encodes `inputs` as the JSON arguments that a person would enter, with secrets masked.
    pub fn encode_arguments(&self, inputs: &Fields, types: &RecordTypes) -> serde_json::Map<String, serde_json::Value> {
        let typed_inputs =
            self.inputs.iter().filter_map(|(name, value_type)| Some((name, value_type, inputs.get(name)?)));
        typed_inputs
            .map(|(name, value_type, value)| (name.clone(), json::encode_masked_typed(value, value_type, types)))
            .collect()
    }
}

impl SkillOp {
    /// The name suffix of a skill's graph, which distinguishes its steps from a procedure's in a trace.
    pub const SUFFIX: &'static str = ".skill";

    /// Returns the interpreter's variable name for a skill's `binding`, escaping the three built-in variable names.
    pub fn get_variable_name(binding: &str) -> String {
        match binding {
            "customer" | "today" | "now" => format!("{binding}'"),
            _ => binding.to_owned(),
        }
    }

    /// Returns the variable that stores argument `name` while a person can still edit it.
    pub fn get_argument_variable(name: &str) -> String {
        format!("#argument {name}")
    }

    pub(super) fn visit_used_variables<'o>(&'o self, visit: &mut dyn FnMut(&'o str)) {
        match self {
            Self::Start(SkillCall { inputs, .. }) | Self::Prepare { inputs, .. } => {
                visit_input_variables(inputs, visit);
            }
            Self::Guard { condition, question, .. } => {
                condition.visit_used_variables(visit);
                question.visit_used_variables(visit);
            }
            Self::Enter | Self::NoArm | Self::Finish => {}
        }
    }

    pub(super) fn get_assigned_variables(&self) -> Vec<&str> {
        match self {
            Self::Start(call) => call.results.iter().map(|result| result.target.as_str()).collect(),
            Self::Guard { target, .. } => target.as_deref().into_iter().collect(),
            Self::Enter | Self::Prepare { .. } | Self::NoArm | Self::Finish => Vec::new(),
        }
    }
}
