//! The graph that the compiler produces and the interpreter executes.

mod action;
mod disassemble;
mod expr;
mod op;
mod payload;
mod policy;
pub mod sandbox;
mod skill;
mod time;
mod transport;

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::value::{Period, RecordTypes, TextTemplate, ValueType};
pub use action::*;
pub use disassemble::{FrameListing, disassemble_graph};
pub use expr::{ArithmeticOp, ComparisonOp, Expr, ITEM_VARIABLE, InlineCode, Predicate};
pub use op::{ActionInvocation, AnswerSpec, AskOp, AttachOp, HandledOutcomes, Op, SayOp};
pub use policy::*;
pub use skill::{SkillCall, SkillOp, SkillResultBinding};
pub use time::*;
pub use transport::*;

/// The version of the stored graph format.
pub const FORMAT_VERSION: u32 = 1;
/// Incremented when an unchanged document starts to compile to a graph that behaves differently.
pub const COMPILER_VERSION: u32 = 1;

/// A compiled procedure. It contains no source positions, so reformatting the document does not change its version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Graph {
    pub format: u32,
    pub compiler: u32,
    pub name: String,
    pub title: String,
    pub when: Option<String>,
    pub phrases: Vec<String>,
    #[serde(rename = "needs")]
    pub parameters: Vec<(String, ValueType)>,
    pub returns: Vec<(String, ValueType)>,
    /// Set by `Model: none`: no model is called while the procedure runs.
    #[serde(rename = "model_free")]
    pub is_model_free: bool,
    /// How long a result stays cached for the same customer and inputs (`Remember:`).
    #[serde(rename = "remember")]
    pub result_ttl: Option<Period>,
    #[serde(rename = "attempts")]
    pub attempt_limit: Option<AttemptLimit>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<RuleSpec>,
    /// A run starts at the first node.
    pub nodes: Vec<Node>,
    /// The called procedures and rules. Their versions are hashed into this graph's version, which pins a run to them.
    pub calls: BTreeMap<String, Version>,
    pub actions: BTreeMap<String, Arc<Action>>,
    /// Every record type that the graph's values can have.
    pub types: Arc<RecordTypes>,
}

/// Limits how often a customer may answer a procedure's guarded question without the procedure returning its result.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptLimit {
    #[serde(rename = "most")]
    pub max_count: u32,
    #[serde(rename = "per")]
    pub period: Period,
}

/// An index into `Graph::nodes`.
pub type NodeId = usize;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Node {
    Instruction {
        step: StepLabel,
        ops: Vec<Op>,
        next: NodeId,
    },
    /// Evaluates rules and code in order, then makes one `judge` call for all sentences, then falls back to
    /// `otherwise`.
    Condition {
        step: StepLabel,
        arms: Vec<Arm>,
        otherwise: ArmExit,
    },
    End,
}

/// The numbered step that a node belongs to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepLabel {
    pub number: u32,
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arm {
    #[serde(rename = "when")]
    pub condition: ArmCondition,
    pub exit: ArmExit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ArmCondition {
    Rule(Predicate),
    Sentence(TextTemplate),
}

/// An outgoing edge of a condition node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ArmExit {
    /// The normalized source text of the test (`@orders is empty`), or `otherwise`. `None` for an edge with no source
    /// line: an omitted `Otherwise`, or the end of a `For each`.
    pub label: Option<String>,
    pub goto: NodeId,
}

/// The SHA-256 of a graph's canonical JSON, in hex.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct Version(pub String);

impl Version {
    pub fn from_canonical_json(canonical_json: &str) -> Self {
        Self(hex::encode(Sha256::digest(canonical_json)))
    }

    /// Returns a prefix that is long enough for people to distinguish versions.
    pub fn as_short(&self) -> &str {
        self.0.get(..12).unwrap_or(&self.0)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Graph {
    /// The name prefix of graphs compiled from sections of `knowledge/`. Procedure names never contain a slash.
    pub const KNOWLEDGE_PREFIX: &'static str = "knowledge/";

    pub fn is_knowledge(&self) -> bool {
        self.name.starts_with(Self::KNOWLEDGE_PREFIX)
    }

    /// Serializes with fields in declaration order, sorted maps and no whitespace, so that equal graphs produce equal
    /// text.
    pub fn to_canonical_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Iterates over the version of every graph that this one can start, including the policies of its actions.
    pub fn iter_callees(&self) -> impl Iterator<Item = &Version> {
        self.calls.values().chain(self.actions.values().filter_map(|action| action.policy.as_ref()?.version.as_ref()))
    }

    /// Returns whether this graph is the rule that the compiler generated from an action's `policy`.
    pub fn is_policy(&self) -> bool {
        self.rule.is_some() && self.name.ends_with(Policy::SUFFIX)
    }

    /// Returns whether a customer can request this procedure. Otherwise only `/call` and the API can start it.
    pub fn is_offered(&self) -> bool {
        self.when.is_some() || !self.phrases.is_empty()
    }
}
