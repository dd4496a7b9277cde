//! The keywords that start a line, and the parser for each.

use tramline_compiler::{Help, find_nearest_name};
use tramline_runtime::RawExternalRequest;

use super::{CaseParseError, CaseParseResult, CaseScope, expect, external, inputs, model, path, setup};
use crate::case::{CaseInput, CaseSetup, CaseTurn, Expectation, ModelStub};

#[derive(Clone, Copy)]
pub enum CaseLineKind {
    Case,
    Setup(fn(&mut CaseSetup, &str) -> CaseParseResult<()>),
    Stub,
    Skill,
    Input(fn(&str) -> CaseParseResult<CaseInput>),
    /// An input whose values are validated against the workspace, with dates relative to the case's start.
    ExternalRequest(fn(&CaseScope, &str, jiff::civil::DateTime) -> CaseParseResult<RawExternalRequest>),
    /// Modifies the turn's inputs.
    InputModifier(fn(&mut CaseTurn, &str) -> CaseParseResult<()>),
    ModelStub(fn(&CaseScope, &str) -> CaseParseResult<ModelStub>),
    Expectation(fn(&mut CaseScope, &str) -> CaseParseResult<Expectation>),
}

pub struct LineSpec {
    pub keyword: &'static str,
    /// A valid value, quoted in help text.
    pub example: &'static str,
    pub kind: CaseLineKind,
}

impl LineSpec {
    const fn new(keyword: &'static str, example: &'static str, kind: CaseLineKind) -> Self {
        Self { keyword, example, kind }
    }
}

const LINE_SPECS: &[LineSpec] = &[
    LineSpec::new("case", "A late order is not refunded", CaseLineKind::Case),
    LineSpec::new("phone", "+15555550100", CaseLineKind::Setup(setup::parse_phone)),
    LineSpec::new("name", "Sam", CaseLineKind::Setup(setup::parse_name)),
    LineSpec::new("clock", "2026-03-02 10:00", CaseLineKind::Setup(setup::parse_clock)),
    LineSpec::new("model", "none", CaseLineKind::Setup(setup::parse_model)),
    LineSpec::new("skill", "goodwill", CaseLineKind::Skill),
    LineSpec::new("given", "orders returns nothing", CaseLineKind::Stub),
    LineSpec::new("customer", "I want a refund", CaseLineKind::Input(inputs::parse_customer_text)),
    LineSpec::new("tap", "Yes", CaseLineKind::Input(inputs::parse_tap)),
    LineSpec::new("tap earlier", "Yes", CaseLineKind::Input(inputs::parse_tap_earlier)),
    LineSpec::new("sends", "photo", CaseLineKind::Input(inputs::parse_sends)),
    LineSpec::new("edits", "three", CaseLineKind::Input(inputs::parse_edits)),
    LineSpec::new("staff", "Hello, I can help.", CaseLineKind::Input(inputs::parse_staff_reply)),
    LineSpec::new("staff answers", "yes", CaseLineKind::Input(inputs::parse_staff_answer)),
    LineSpec::new("staff does", "release", CaseLineKind::Input(inputs::parse_staff_command)),
    LineSpec::new("later", "30 minutes", CaseLineKind::Input(inputs::parse_later)),
    LineSpec::new(
        "event",
        "payment_received with invoice: INV-7",
        CaseLineKind::ExternalRequest(external::parse_event),
    ),
    LineSpec::new("start", "reminder with day: tomorrow", CaseLineKind::ExternalRequest(external::parse_start)),
    LineSpec::new("sent", "5 minutes ago", CaseLineKind::InputModifier(inputs::parse_sent)),
    LineSpec::new("delivery", "fails", CaseLineKind::InputModifier(inputs::parse_delivery)),
    LineSpec::new("dispatch", "start refund", CaseLineKind::ModelStub(model::parse_dispatch)),
    LineSpec::new("intake", "3", CaseLineKind::ModelStub(model::parse_intake)),
    LineSpec::new("judge", "yes", CaseLineKind::ModelStub(model::parse_judge)),
    LineSpec::new("path", "refund 1, 2 (if), 3", CaseLineKind::Expectation(path::parse_path)),
    LineSpec::new("starts", "refund", CaseLineKind::Expectation(expect::parse_starts)),
    LineSpec::new("answers", "@reason: Damaged", CaseLineKind::Expectation(expect::parse_answers)),
    LineSpec::new("reads", "orders", CaseLineKind::Expectation(expect::parse_reads)),
    LineSpec::new("writes", "refund with order.id: A-101", CaseLineKind::Expectation(expect::parse_writes)),
    LineSpec::new("repairs", "not understood", CaseLineKind::Expectation(expect::parse_repairs)),
    LineSpec::new("options", "Yes, No", CaseLineKind::Expectation(expect::parse_options)),
    LineSpec::new("says", "Your refund number is R-1", CaseLineKind::Expectation(expect::parse_says)),
    LineSpec::new("never says", "Done", CaseLineKind::Expectation(expect::parse_never_says)),
    LineSpec::new("replies", "none", CaseLineKind::Expectation(expect::parse_replies)),
    LineSpec::new("calls", "none", CaseLineKind::Expectation(expect::parse_calls)),
    LineSpec::new("hands off", "large refund", CaseLineKind::Expectation(expect::parse_hands_off)),
    LineSpec::new("templates", "reminder", CaseLineKind::Expectation(external::parse_templates)),
    LineSpec::new(
        "schedules",
        "reminder at 2026-03-03 11:30 as reminder A-9",
        CaseLineKind::Expectation(external::parse_schedules),
    ),
    LineSpec::new("unschedules", "reminder A-9", CaseLineKind::Expectation(external::parse_unschedules)),
    LineSpec::new("undelivered", "needed a template", CaseLineKind::Expectation(external::parse_undelivered)),
    LineSpec::new("ends", "completed", CaseLineKind::Expectation(expect::parse_ends)),
    LineSpec::new("waits", "@order", CaseLineKind::Expectation(expect::parse_waits)),
];

pub fn resolve_keyword(raw_keyword: &str) -> CaseParseResult<&'static LineSpec> {
    find_spec(raw_keyword).ok_or_else(|| build_unknown_keyword_error(raw_keyword))
}

fn find_spec(keyword: &str) -> Option<&'static LineSpec> {
    LINE_SPECS.iter().find(|spec| spec.keyword == keyword)
}

fn build_unknown_keyword_error(raw_keyword: &str) -> CaseParseError {
    let iter_keywords = || LINE_SPECS.iter().map(|spec| spec.keyword);
    let nearest_keyword = find_nearest_name(raw_keyword, iter_keywords())
        .or_else(|| find_nearest_name(raw_keyword.split(' ').next()?, iter_keywords()));
    let help = match nearest_keyword.and_then(find_spec) {
        Some(LineSpec { keyword, example, .. }) => {
            Help::suggest_with_example(&format!("{keyword}:"), &format!("{keyword}: {example}"))
        }
        None => {
            let keywords = Vec::from_iter(iter_keywords()).join(", ");
            format!("A note starts with #. Other lines start with one of: {keywords}.").into()
        }
    };
    CaseParseError::new("this line does not start with a keyword and a colon", help)
}
