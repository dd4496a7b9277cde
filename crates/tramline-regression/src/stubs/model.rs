//! Answers model calls from a case's stubs.
//!
//! In the live tier a real model answers, and the stubs are used to identify the first call whose answer differed.

use std::{collections::HashMap, sync::Arc};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tramline_ports::{LanguageModel, ModelResponse};
use tramline_types::{
    business::BusinessProfile,
    model_call::{
        DispatchCommand, DispatchRequest, IntakeRequest, IntakeResult, IntakeTarget, JudgeRequest, JudgeResult,
        ModelCallKind, ModelUsage, SayRequest,
    },
    value::{RecordTypes, json},
};

use super::CaseStubs;
use crate::{
    RegressionError,
    case::{JudgeStub, ModelStub},
    literal::{self, CaseLiteral, normalize_text},
    report::{FailureCause, format_variant},
};

/// In the offline tier, inserted into each word that a model could rephrase, so that no `says:` assertion can depend on
/// such a word.
pub(crate) const UNQUOTED_MARKER: char = '\u{2063}';

/// A real model with a phrasing cache. As in production, each text is phrased once.
pub struct LiveModel {
    model: Arc<dyn LanguageModel>,
    phrasings: Mutex<HashMap<SayRequest, Option<String>>>,
    /// The error of the latest call that was sent, which explains why the circuit breaker rejects later calls.
    last_error: Mutex<Option<String>>,
}

impl LiveModel {
    pub(crate) fn new(model: Arc<dyn LanguageModel>) -> Arc<Self> {
        Arc::new(Self { model, phrasings: Mutex::default(), last_error: Mutex::default() })
    }

    fn record_error(&self, usage: &ModelUsage) -> Option<String> {
        let mut last_error = self.last_error.lock();
        if usage.is_sent {
            last_error.clone_from(&usage.error);
        }
        let error = usage.error.clone()?;
        match &*last_error {
            Some(last_error) if !usage.is_sent => Some(format!("{error}: {last_error}")),
            _ => Some(error),
        }
    }
}

impl CaseStubs {
    /// Answers one model call. `convert_stub` converts the case's stub to the call's answer type, and `format_answer`
    /// formats an answer in case-file syntax.
    async fn answer_model_call<T: PartialEq>(
        &self,
        call: ModelCallKind,
        subject: &str,
        live_call: Option<BoxFuture<'_, ModelResponse<T>>>,
        fallback: T,
        convert_stub: impl FnOnce(ModelStub) -> Option<Result<T, RegressionError>>,
        format_answer: impl Fn(&T) -> String,
    ) -> ModelResponse<T> {
        let next_stub = {
            let stubs = &mut self.state.lock().model_stubs;
            stubs.iter().position(|stub| stub.value.get_call_kind() == call).map(|index| stubs.remove(index))
        };
        let line = next_stub.as_ref().map(|stub| stub.line);
        let stubbed_answer = next_stub.and_then(|stub| convert_stub(stub.value));
        let Some(live_call) = live_call else {
            let result = stubbed_answer
                .unwrap_or_else(|| Err(RegressionError::MissingModelStub { call, subject: subject.to_owned() }));
            let answer = result.unwrap_or_else(|error| {
                self.record_failure(line, &error);
                fallback
            });
            return ModelResponse { answer, usage: ModelUsage { is_sent: true, ..ModelUsage::default() } };
        };
        let expected = stubbed_answer.and_then(Result::ok);
        let response = live_call.await;
        let error = self.live_model.as_ref().and_then(|live_model| live_model.record_error(&response.usage));
        let mut state = self.state.lock();
        // `intake` runs concurrently with `dispatch`, and its answer matters only if `dispatch` is correct.
        let takes_precedence =
            |previous: &FailureCause| previous.call == ModelCallKind::Intake && call == ModelCallKind::Dispatch;
        let is_first =
            state.cause.as_ref().is_none_or(|previous| previous.line < state.line || takes_precedence(previous));
        if is_first && expected.as_ref() != Some(&response.answer) {
            state.cause = Some(FailureCause {
                call,
                line: line.unwrap_or(state.line),
                subject: subject.to_owned(),
                expected: expected.as_ref().map(&format_answer),
                actual: format_answer(&response.answer),
                error,
            });
        }
        response
    }

    fn resolve_intake_stub(
        &self,
        value: &CaseLiteral,
        target: &IntakeTarget,
    ) -> Result<Option<IntakeResult>, RegressionError> {
        let titles = match target {
            _ if *value == CaseLiteral::Nothing => return Ok(None),
            IntakeTarget::Value(value_type) => {
                let decoded =
                    value.to_value(value_type, &self.build_decode_context(&RecordTypes::new()), &self.date_context);
                return decoded
                    .map(|value| Some(IntakeResult::Value(value)))
                    .map_err(RegressionError::InvalidIntakeValue);
            }
            IntakeTarget::Pick { titles, .. } => titles,
        };
        let find_index = |pick: &CaseLiteral| {
            titles.iter().position(|title| Some(normalize_text(title)) == pick.as_text().map(normalize_text))
        };
        let picks = match value {
            CaseLiteral::List(picks) => picks.clone(),
            CaseLiteral::Bare(text) if find_index(value).is_none() => literal::parse_items(text)?,
            _ => vec![value.clone()],
        };
        let indexes = picks.iter().map(find_index).collect::<Option<_>>();
        indexes
            .map(|indexes| Some(IntakeResult::Picks(indexes)))
            .ok_or_else(|| RegressionError::InvalidIntakePick { titles: titles.clone() })
    }
}

impl LanguageModel for CaseStubs {
    fn dispatch<'a>(&'a self, request: &'a DispatchRequest) -> BoxFuture<'a, ModelResponse<Vec<DispatchCommand>>> {
        let live_call = self.live_model.as_ref().map(|live_model| live_model.model.dispatch(request));
        let convert_stub = |stub| if let ModelStub::Dispatch(commands) = stub { Some(Ok(commands)) } else { None };
        let format_answer = |commands: &Vec<DispatchCommand>| format_commands(commands);
        Box::pin(self.answer_model_call(
            ModelCallKind::Dispatch,
            &request.message,
            live_call,
            Vec::new(),
            convert_stub,
            format_answer,
        ))
    }

    fn judge<'a>(&'a self, request: &'a JudgeRequest) -> BoxFuture<'a, ModelResponse<JudgeResult>> {
        let live_call = self.live_model.as_ref().map(|live_model| live_model.model.judge(request));
        let convert_stub =
            |stub| if let ModelStub::Judge(stub) = stub { Some(resolve_judge_stub(&stub, request)) } else { None };
        let format_answer = |result: &JudgeResult| match result {
            JudgeResult::Holds(index) => request.sentences.get(*index).cloned().unwrap_or_default(),
            JudgeResult::NoneHolds => "no".into(),
            JudgeResult::Unknown => "unknown".into(),
        };
        let evidence: Vec<&str> =
            request.facts.iter().map(|(_, value)| value).chain(&request.messages).map(|text| &**text).collect();
        let subject = evidence.join("; ");
        Box::pin(async move {
            self.answer_model_call(
                ModelCallKind::Judge,
                &subject,
                live_call,
                JudgeResult::Unknown,
                convert_stub,
                format_answer,
            )
            .await
        })
    }

    fn intake<'a>(
        &'a self,
        request: &'a IntakeRequest,
        business: &'a BusinessProfile,
    ) -> BoxFuture<'a, ModelResponse<Option<IntakeResult>>> {
        let live_call = self.live_model.as_ref().map(|live_model| live_model.model.intake(request, business));
        let convert_stub = |stub| {
            if let ModelStub::Intake(value) = stub {
                Some(self.resolve_intake_stub(&value, &request.expected))
            } else {
                None
            }
        };
        let format_answer = |result: &Option<IntakeResult>| match (result, &request.expected) {
            (Some(IntakeResult::Value(value)), _) => CaseLiteral::from(&json::encode_masked(value)).to_string(),
            (Some(IntakeResult::Picks(indexes)), IntakeTarget::Pick { titles, .. }) => {
                indexes.iter().filter_map(|index| titles.get(*index).cloned()).collect::<Vec<_>>().join(", ")
            }
            _ => "none".into(),
        };
        Box::pin(self.answer_model_call(
            ModelCallKind::Intake,
            &request.reply,
            live_call,
            None,
            convert_stub,
            format_answer,
        ))
    }

    fn say<'a>(&'a self, request: &'a SayRequest) -> BoxFuture<'a, ModelResponse<Option<String>>> {
        Box::pin(async move {
            let build_unsent_response = |answer| ModelResponse { answer, usage: ModelUsage::default() };
            let Some(live_model) = &self.live_model else {
                return build_unsent_response(Some(mark_unquoted_words(&request.text)));
            };
            let cached = live_model.phrasings.lock().get(request).cloned();
            if let Some(phrasing) = cached {
                return build_unsent_response(phrasing);
            }
            let response = live_model.model.say(request).await;
            live_model.record_error(&response.usage);
            live_model.phrasings.lock().insert(request.clone(), response.answer.clone());
            response
        })
    }

    fn get_say_fingerprint(&self) -> &str {
        ""
    }
}

fn resolve_judge_stub(stub: &JudgeStub, request: &JudgeRequest) -> Result<JudgeResult, RegressionError> {
    let text = match stub {
        JudgeStub::Holds(text) => text,
        JudgeStub::NoneHolds => return Ok(JudgeResult::NoneHolds),
        JudgeStub::Unknown => return Ok(JudgeResult::Unknown),
    };
    let matching_indexes: Vec<usize> = (0..request.sentences.len())
        .filter(|index| normalize_text(&request.sentences[*index]).contains(text))
        .collect();
    match matching_indexes[..] {
        [index] => Ok(JudgeResult::Holds(index)),
        _ => Err(RegressionError::AmbiguousJudgeStub { sentences: request.sentences.clone() }),
    }
}

/// Formats `commands` in the syntax of a `dispatch:` line.
pub(crate) fn format_commands(commands: &[DispatchCommand]) -> String {
    let format_command = |command: &DispatchCommand| match command {
        DispatchCommand::Start(name) => format!("start {name}"),
        DispatchCommand::Ambiguous(names) => format!("either {}", names.join(" or ")),
        DispatchCommand::Change(name) => format!("change @{name}"),
        other => format_variant(other),
    };
    if commands.is_empty() {
        "unknown".into()
    } else {
        commands.iter().map(format_command).collect::<Vec<_>>().join(", ")
    }
}

/// Inserts `UNQUOTED_MARKER` into each word except variables, numbers and links, which every phrasing preserves.
fn mark_unquoted_words(template: &str) -> String {
    let mut output = String::new();
    for word in template.split_inclusive(char::is_whitespace) {
        let is_preserved = word.contains(|character: char| character.is_numeric() || "@/".contains(character));
        match word.match_indices(char::is_alphabetic).nth(1) {
            Some((index, _)) if !is_preserved => {
                output.push_str(&word[..index]);
                output.push(UNQUOTED_MARKER);
                output.push_str(&word[index..]);
            }
            _ => output.push_str(word),
        }
    }
    output
}
