//! The requests for the four model calls, and the results that code accepts. A request never contains a secret.

use jiff::civil;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::value::{Value, ValueType};

/// Asks what the customer meant by `message`. The result is a list of `DispatchCommand`s, which is empty if unknown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DispatchRequest {
    pub message: String,
    /// The open question or confirmation, as the customer saw it.
    pub question: Option<String>,
    /// The answers that can be changed, as `(name, formatted value)`.
    pub answers: Vec<(String, String)>,
    /// The candidate procedures, most likely first, as `(name, description of when it applies)`.
    pub procedures: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DispatchCommand {
    /// The message answers the open question.
    Answer,
    Start(String),
    /// One request that matches several procedures.
    #[serde(rename = "either")]
    Ambiguous(Vec<String>),
    /// Change the earlier answer with this name.
    Change(String),
    Stop,
    Back,
    Repeat,
    Wait,
    Options,
    Refuse,
    #[serde(rename = "small_talk")]
    Chitchat,
    OutOfScope,
    #[serde(rename = "person")]
    Handoff,
}

/// Asks which of `sentences` holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct JudgeRequest {
    /// The source text of each sentence, including its `@names`.
    pub sentences: Vec<String>,
    /// The variables that the sentences reference, with their formatted values.
    pub facts: Vec<(String, String)>,
    /// The relevant customer messages, oldest first.
    pub messages: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JudgeResult {
    /// The 0-based index of the sentence that holds.
    Holds(usize),
    NoneHolds,
    Unknown,
}

/// Asks which value `reply` provides.
#[derive(Clone, Debug, PartialEq)]
pub struct IntakeRequest {
    pub question: String,
    pub reply: String,
    pub expected: IntakeTarget,
    /// Whether the reply preceded the question, in which case it may not answer it.
    pub is_volunteered: bool,
    /// When the reply was sent, in the business's time zone.
    pub sent_at: civil::DateTime,
}

#[derive(Clone, Debug, PartialEq)]
pub enum IntakeTarget {
    Value(ValueType),
    Pick { titles: Vec<String>, is_multi_select: bool },
}

/// A validated result of an `IntakeRequest`.
#[derive(Clone, Debug, PartialEq)]
pub enum IntakeResult {
    Value(Value),
    /// 0-based indexes into the `titles` of `IntakeTarget::Pick`.
    Picks(Vec<usize>),
}

/// Asks for `text` to be phrased in the business's voice. The request contains no values and no customer text.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct SayRequest {
    /// The source text, including its `@names`.
    pub text: String,
    /// Each variable in the text, without its `@`, and the name of its type.
    pub variables: Vec<(String, String)>,
    pub voice: String,
    /// A BCP 47 tag.
    pub language: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ModelCallKind {
    Dispatch,
    Judge,
    Intake,
    Say,
}

/// The cost of one model call, and its error if it gave no answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ModelUsage {
    /// False if the call was skipped and no request reached the model.
    #[serde(rename = "sent")]
    pub is_sent: bool,
    /// Whether the host failed or rejected the request, so that there is no model output to evaluate.
    #[serde(rename = "unanswered", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unanswered: bool,
    pub prompt_bytes: usize,
    pub tokens_in: u32,
    pub tokens_out: u32,
    #[serde(rename = "millis")]
    pub duration_ms: u32,
    #[serde(rename = "trouble", default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}
