//! Runs a program with real HTTP actions, simulating a customer who answers from known values and confirms every write.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Map, Value as Json};
use tramline_actions::{ActionClient, ActionConfig};
use tramline_compiler::import::ImportedDomain;
use tramline_engine::interpreter::{
    ConfirmationResult, Ledger, Run, RunContext, RunContextMut, RunEffect, RunError, TurnOutput,
};
use tramline_model::ModelClient;
use tramline_ports::ModelResponse;
use tramline_types::{
    business::{BusinessProfile, Limits},
    language::LanguageRegistry,
    message::Customer,
    model_call::JudgeResult,
    trace::{AnswerMethod, TraceEvent},
    value::{AbsenceReason, Value, ValueType, json},
};

use crate::{SopResult, data::SopInput, program::SopProgram};

const CURRENCY: &str = "USD";

pub struct SopExecutor {
    action_client: ActionClient,
    business: BusinessProfile,
    model: Option<ModelClient>,
}

#[derive(Default)]
pub struct SopOutcome {
    /// A description of how the run ended.
    pub end_reason: String,
    pub events: Vec<TraceEvent>,
    pub judgments: Vec<ModelResponse<JudgeResult>>,
}

impl SopExecutor {
    pub fn new(tools_url: String, model: Option<ModelClient>) -> SopResult<Self> {
        let action_client = ActionClient::new(ActionConfig {
            directory: PathBuf::new(),
            currency: CURRENCY.into(),
            zone: TimeZone::UTC,
            timeout: Duration::from_secs(30),
            max_response_bytes: 1 << 20,
            env_lookup: Arc::new(move |name| (name == ImportedDomain::URL_VARIABLE).then(|| tools_url.clone())),
        })?;
        let business = BusinessProfile {
            name: String::new(),
            voice: String::new(),
            zone: TimeZone::UTC,
            currency: CURRENCY.into(),
            languages: LanguageRegistry::new("en", Some(&[]), &BTreeMap::new())?,
            limits: Limits::default(),
            hours: Default::default(),
            staff_template: None,
        };
        Ok(Self { action_client, business, model })
    }

    pub async fn run_program(&self, program: &SopProgram<'_>, input: &SopInput) -> SopOutcome {
        let known_values = &program.domain.collect_known_values(input);
        let customer = Customer::default();
        let run_context = RunContext {
            business: &self.business,
            language: self.business.languages.get(None),
            graphs: program,
            customer: &customer,
            now: Timestamp::now(),
        };
        let mut ledger = Ledger::default();
        let mut output = TurnOutput::default();
        let mut judgments = Vec::new();
        let context_mut = &mut RunContextMut { base: run_context, ledger: &mut ledger, output: &mut output };
        let end_reason = self
            .run_to_end(program, known_values, context_mut, &mut judgments)
            .await
            .unwrap_or_else(|error| format!("{error:?}"));
        SopOutcome { end_reason, events: output.events, judgments }
    }

    async fn run_to_end(
        &self,
        program: &SopProgram<'_>,
        known_values: &Map<String, Json>,
        context_mut: &mut RunContextMut<'_>,
        judgments: &mut Vec<ModelResponse<JudgeResult>>,
    ) -> Result<String, RunError> {
        let graph = &program.process.graph;
        let decode_context = json::DecodeContext { types: &graph.types, currency: CURRENCY, zone: &self.business.zone };
        let find_answer = |name: &str, value_type: &ValueType| {
            let json = known_values.get(name).or_else(|| known_values.values().find_map(|record| record.get(name)))?;
            json::decode_value(json, value_type, &decode_context).ok()
        };
        let inputs = graph
            .parameters
            .iter()
            .map(|(name, value_type)| Ok((name.clone(), find_answer(name, value_type).ok_or(name)?)));
        let mut run = match inputs.collect::<Result<_, &String>>() {
            Ok(inputs) => Run::new("run".into(), graph, program.process.version.clone(), inputs),
            Err(name) => return Ok(format!("the customer cannot give {name}")),
        };
        loop {
            match run.advance(context_mut)? {
                RunEffect::Ended(end_reason) => return Ok(format!("{end_reason:?}")),
                RunEffect::Read(call) | RunEffect::Write(call) => {
                    run.apply_outcome(self.action_client.execute(&call).await, context_mut)?
                }
                RunEffect::Judge(request) => {
                    let model = self.model.as_ref().ok_or_else(|| RunError::Internal("it needs a model".into()))?;
                    let response = model.judge(&request).await;
                    run.apply_judge_result(response.answer, context_mut)?;
                    judgments.push(response);
                }
                RunEffect::AwaitCustomer => match run.get_open_question(&context_mut.base)? {
                    Some(question) => {
                        let value = question
                            .value_type
                            .as_ref()
                            .and_then(|value_type| find_answer(&question.variable, value_type));
                        let not_known_exit = question.exits.iter().find(|exit| **exit == AbsenceReason::NotKnown);
                        let Some(value) = value.or(not_known_exit.cloned().map(Value::Absent)) else {
                            return Ok(format!("the customer cannot give {}", question.variable));
                        };
                        run.apply_answer(&question, value, AnswerMethod::Code, context_mut)?;
                    }
                    None => {
                        if let ConfirmationResult::End(end_reason) =
                            run.confirm_writes(AnswerMethod::Tap, context_mut.base.now, context_mut)?
                        {
                            return Ok(format!("{end_reason:?}"));
                        }
                    }
                },
                other => return Err(RunError::Internal(format!("no task should need {other:?}"))),
            }
        }
    }
}
