//! A parsed case: its setup and stubs, and its turns with their expectations.

use jiff::civil;
use tramline_compiler::Diagnostic;
use tramline_runtime::RawExternalRequest;
use tramline_skills::SkillPackage;
use tramline_types::{
    message::MessageContent,
    model_call::{DispatchCommand, ModelCallKind},
    trace::{AwaitedInput, RepairKind, RunEndReason},
    value::Period,
};

use super::{
    literal::CaseLiteral,
    path::{StepRef, StepVisit},
};

pub type LiteralFields = Vec<(String, CaseLiteral)>;

#[derive(Clone, Debug)]
pub struct Case {
    pub file: String,
    pub line: usize,
    pub name: String,
    pub setup: CaseSetup,
    pub turns: Vec<CaseTurn>,
    /// A case that has diagnostics is not run.
    pub diagnostics: Vec<Diagnostic>,
}

/// The initial state before the first turn.
#[derive(Clone, Debug)]
pub struct CaseSetup {
    pub phone: Option<String>,
    pub name: Option<String>,
    /// The start time, in the business's time zone.
    pub clock: civil::DateTime,
    pub has_model: bool,
    pub stubs: Vec<ActionStub>,
    /// Skills to install, each already trusted.
    pub skills: Vec<SkillPackage>,
}

/// Stubs an action from this point in the case. If several stubs match a call, the last one applies.
#[derive(Clone, Debug)]
pub struct ActionStub {
    pub action: String,
    /// The stub matches only calls with these inputs.
    pub input_filter: LiteralFields,
    pub behavior: StubBehavior,
}

#[derive(Clone, Debug)]
pub enum StubBehavior {
    Returns(CaseLiteral),
    /// Fails with the named catalog error, or as an outage if `None`.
    Fails(Option<String>),
    /// A write whose outcome is unknown.
    Timeout,
}

/// One turn of a case.
#[derive(Clone, Debug, Default)]
pub struct CaseTurn {
    pub line: usize,
    /// The turn's input lines as written in the case file.
    pub input_lines: Vec<String>,
    /// The stubs declared since the previous turn.
    pub stubs: Vec<ActionStub>,
    /// Multiple inputs are delivered as one batch.
    pub inputs: Vec<CaseInput>,
    /// Whether the channel rejects every reply sent in this turn.
    pub should_drop_replies: bool,
    pub model_stubs: Vec<Located<ModelStub>>,
    pub expectations: Vec<Located<Expectation>>,
}

/// A value with the number of the line that declares it.
#[derive(Clone, Debug)]
pub struct Located<T> {
    pub line: usize,
    pub value: T,
}

/// An input to the conversation.
#[derive(Clone, Debug, PartialEq)]
pub enum CaseInput {
    /// `age` is the delay between sending the message and its receipt.
    Customer {
        input: CustomerInput,
        age: Period,
    },
    Staff(CaseStaffCommand),
    AdvanceClock(Period),
    /// An external system posts an event or starts a run.
    ExternalRequest(RawExternalRequest),
}

#[derive(Clone, Debug, PartialEq)]
pub enum CustomerInput {
    Content(MessageContent),
    /// Taps the option with this title in the latest replies.
    Tap(String),
    /// Taps the option with this title in the most recent message before the latest replies.
    TapEarlier(String),
    /// Shares this phone number through the channel.
    Phone(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum CaseStaffCommand {
    Reply(String),
    Claim,
    Release,
    /// Answers the guard at which a skill is waiting.
    Answer(String),
    /// Settles the oldest write whose outcome is unknown.
    Settle {
        was_applied: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum ModelStub {
    Dispatch(Vec<DispatchCommand>),
    Intake(CaseLiteral),
    Judge(JudgeStub),
}

#[derive(Clone, Debug, PartialEq)]
pub enum JudgeStub {
    /// The only judged sentence that contains this text holds.
    Holds(String),
    NoneHolds,
    Unknown,
}

/// An assertion on a turn. A list must match all events of its kind, in order.
#[derive(Clone, Debug)]
pub enum Expectation {
    Path(Vec<StepVisit>),
    Starts(Vec<String>),
    Answers(LiteralFields),
    Reads(Vec<ExpectedCall>),
    Writes(Vec<ExpectedCall>),
    Repairs(Vec<RepairKind>),
    Options(Vec<String>),
    Says(String),
    NeverSays(String),
    Replies(usize),
    /// The total number of `dispatch`, `intake` and `judge` calls.
    Calls(usize),
    HandsOff(String),
    Ends(Vec<ExpectedEnding>),
    Waits(ExpectedWait),
    Templates(Vec<String>),
    Schedules(Vec<ExpectedSchedule>),
    Unschedules(Vec<String>),
    /// Text in the delivery error shown to staff, or `None` if no error is expected.
    Undelivered(Option<String>),
}

#[derive(Clone, Debug)]
pub struct ExpectedCall {
    pub action: String,
    pub payload: LiteralFields,
}

#[derive(Clone, Debug)]
pub struct ExpectedEnding {
    /// `None` matches any procedure.
    pub procedure: Option<String>,
    pub reason: RunEndReason,
}

#[derive(Clone, Debug)]
pub struct ExpectedSchedule {
    pub procedure: String,
    /// Unparsed, since it may be relative to the case's start.
    pub time: String,
    pub key: String,
}

#[derive(Clone, Debug)]
pub enum ExpectedWait {
    Nothing,
    Person,
    Customer { awaited: AwaitedInput, location: Option<StepRef> },
}

impl Default for CaseSetup {
    fn default() -> Self {
        let clock = civil::date(2026, 3, 2).at(10, 0, 0, 0);
        Self {
            phone: Some("+15555550100".into()),
            name: None,
            clock,
            has_model: true,
            stubs: Vec::new(),
            skills: Vec::new(),
        }
    }
}

impl CaseTurn {
    pub(crate) fn has_expectation(&self, predicate: impl Fn(&Expectation) -> bool) -> bool {
        self.expectations.iter().any(|expectation| predicate(&expectation.value))
    }

    /// Adds `expectation`, or appends it to an earlier list of the same kind.
    pub(crate) fn add_expectation(&mut self, line: usize, mut expectation: Expectation) {
        for existing in &mut self.expectations {
            match existing.value.merge(expectation) {
                Some(unmerged) => expectation = unmerged,
                None => return,
            }
        }
        self.expectations.push(Located { line, value: expectation });
    }
}

impl CaseInput {
    pub(crate) fn from_customer_input(input: CustomerInput) -> Self {
        Self::Customer { input, age: Period::default() }
    }
}

impl ModelStub {
    pub(crate) fn get_call_kind(&self) -> ModelCallKind {
        match self {
            Self::Dispatch(_) => ModelCallKind::Dispatch,
            Self::Intake(_) => ModelCallKind::Intake,
            Self::Judge(_) => ModelCallKind::Judge,
        }
    }
}

impl Expectation {
    /// Appends `other` if it is a list of the same kind as `self`. Otherwise returns `other`.
    fn merge(&mut self, other: Self) -> Option<Self> {
        match (self, other) {
            (Self::Path(list), Self::Path(other)) => list.extend(other),
            (Self::Starts(list), Self::Starts(other))
            | (Self::Options(list), Self::Options(other))
            | (Self::Templates(list), Self::Templates(other))
            | (Self::Unschedules(list), Self::Unschedules(other)) => list.extend(other),
            (Self::Schedules(list), Self::Schedules(other)) => list.extend(other),
            (Self::Answers(list), Self::Answers(other)) => list.extend(other),
            (Self::Reads(list), Self::Reads(other)) | (Self::Writes(list), Self::Writes(other)) => list.extend(other),
            (Self::Repairs(list), Self::Repairs(other)) => list.extend(other),
            (Self::Ends(list), Self::Ends(other)) => list.extend(other),
            (_, unmerged) => return Some(unmerged),
        }
        None
    }
}
