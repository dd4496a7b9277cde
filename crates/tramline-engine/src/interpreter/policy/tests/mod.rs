//! End-to-end tests of rules and policies, from documents to calls. The run is serialized and reloaded between any two
//! effects.

mod enforcement;
mod handoff_causes;
mod logic;

use std::{collections::BTreeMap, sync::Arc};

use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use tramline_compiler::{CompileOutput, SourceFile, compile};
use tramline_types::{
    business::{BusinessProfile, Limits},
    graph::{ActionCall, ActionOutcome, Graph, Version},
    language::LanguageRegistry,
    message::Customer,
    model_call::{JudgeRequest, JudgeResult},
    trace::{AnswerMethod, RuleAudit, RuleAuditEntry, RunEndReason, TraceEvent},
    value::{Fields, Secret, Value},
};

use crate::interpreter::{GraphProvider, Ledger, Run, RunContext, RunContextMut, RunEffect, RunError, TurnOutput};

const PIN: &str = "8264";

impl GraphProvider for CompileOutput {
    fn get_graph(&self, version: &Version) -> Option<Arc<Graph>> {
        self.procedures
            .values()
            .find(|procedure| procedure.version == *version)
            .map(|procedure| procedure.graph.clone())
    }
}

#[derive(Debug, PartialEq)]
enum RunStopPoint {
    Question(String),
    Confirmation,
    Ended(RunEndReason),
    Handoff,
}

struct PolicyFixture {
    compiled: CompileOutput,
    business: BusinessProfile,
    run: Run,
    ledger: Ledger,
    output: TurnOutput,
    now: Timestamp,
    balance: i32,
    /// Reading a flag that is not in this map fails.
    flags: BTreeMap<String, bool>,
    judge_result: JudgeResult,
    judge_requests: Vec<JudgeRequest>,
    /// The name of each action called, or the flag's name for a flag read.
    calls: Vec<String>,
}

impl PolicyFixture {
    fn new(main_source: &str) -> Self {
        let catalog = SourceFile { path: "actions.toml".into(), text: include_str!("actions.toml").into() };
        let documents: Vec<SourceFile> = (format!("main\n{main_source}{}", include_str!("rules.txt")).split("\n=== "))
            .filter_map(|part| part.split_once('\n'))
            .map(|(name, text)| SourceFile { path: format!("{name}.md"), text: text.into() })
            .collect();
        let compiled = compile(Some(&catalog), &documents);
        assert!(!compiled.has_errors(), "{main_source}\n{:#?}", compiled.diagnostics);
        let business = BusinessProfile {
            hours: Default::default(),
            staff_template: None,
            name: String::new(),
            voice: String::new(),
            zone: TimeZone::UTC,
            currency: "USD".into(),
            languages: LanguageRegistry::new("en", Some(&[]), &BTreeMap::new()).unwrap(),
            limits: Limits::default(),
        };
        Self {
            run: start_main_run(&compiled),
            compiled,
            business,
            ledger: Ledger::default(),
            output: TurnOutput::default(),
            now: "2030-01-07T12:00:00Z".parse().unwrap(),
            balance: 100,
            flags: BTreeMap::new(),
            judge_result: JudgeResult::Unknown,
            judge_requests: Vec::new(),
            calls: Vec::new(),
        }
    }

    fn with_context<T>(&mut self, operation: impl FnOnce(&mut Run, &mut RunContextMut) -> T) -> T {
        self.run = serde_json::from_str(&serde_json::to_string(&self.run).unwrap()).unwrap();
        self.now += SignedDuration::from_millis(1);
        let business = &self.business;
        let customer = &Customer::default();
        let context = RunContext {
            business,
            language: business.languages.get(None),
            graphs: &self.compiled,
            customer,
            now: self.now,
        };
        operation(
            &mut self.run,
            &mut RunContextMut { base: context, ledger: &mut self.ledger, output: &mut self.output },
        )
    }

    fn run_until_stop(&mut self) -> RunStopPoint {
        loop {
            match self.with_context(Run::advance).and_then(|effect| self.handle_effect(effect)) {
                Ok(None) => {}
                Ok(Some(stop)) => return stop,
                Err(error) => {
                    assert!(!matches!(error, RunError::Internal(_)), "{error:?}");
                    self.run.abort_open_checks(&mut self.output);
                    return RunStopPoint::Handoff;
                }
            }
        }
    }

    fn handle_effect(&mut self, effect: RunEffect) -> Result<Option<RunStopPoint>, RunError> {
        match effect {
            RunEffect::Ended(end_reason) => return Ok(Some(RunStopPoint::Ended(end_reason))),
            RunEffect::AwaitCustomer => {
                let question = self.with_context(|run, context| run.get_open_question(&context.base))?;
                return Ok(Some(
                    question.map_or(RunStopPoint::Confirmation, |question| RunStopPoint::Question(question.to_text())),
                ));
            }
            RunEffect::Read(call) | RunEffect::Write(call) => {
                let outcome = self.execute_call(&call);
                self.with_context(|run, context| run.apply_outcome(outcome, context))?;
            }
            RunEffect::Skill(name) => panic!("unexpected skill effect: {name}"),
            RunEffect::Wait | RunEffect::Schedule(_) | RunEffect::Unschedule(_) => {
                panic!("unexpected wait or schedule effect")
            }
            RunEffect::Judge(request) => {
                self.judge_requests.push(request);
                let judge_result = self.judge_result;
                self.with_context(|run, context| run.apply_judge_result(judge_result, context))?;
            }
        }
        Ok(None)
    }

    fn execute_call(&mut self, call: &ActionCall) -> ActionOutcome {
        let name = call.inputs.get("name").and_then(Value::as_str).unwrap_or(&call.action.name);
        self.calls.push(name.to_owned());
        let value = match call.action.name.as_str() {
            "pin_matches" => Some(Value::YesNo(call.inputs["pin"] == Value::Secret(Secret::new(PIN)))),
            "balance" => Some(Value::Number(self.balance.into())),
            "flag" => self.flags.get(name).copied().map(Value::YesNo),
            "note" => Some(Value::from_text("the roof fell in")),
            _ => Some(Value::MISSING),
        };
        value.map_or(ActionOutcome::Failed { error: None, reason: "it is down".into() }, ActionOutcome::Done)
    }

    fn answer_question(&mut self, value: Value) -> RunStopPoint {
        self.with_context(|run, context| {
            run.apply_answer(&run.get_open_question(&context.base)?.unwrap(), value, AnswerMethod::Code, context)
        })
        .unwrap();
        self.run_until_stop()
    }

    fn enter_pin(&mut self, pin: &str) -> RunStopPoint {
        self.answer_question(Value::Secret(Secret::new(pin)))
    }

    fn log_in(&mut self) -> RunStopPoint {
        assert_eq!(self.run_until_stop(), RunStopPoint::Question("PIN?".into()));
        self.enter_pin(PIN)
    }

    fn confirm_writes(&mut self) -> RunStopPoint {
        self.with_context(|run, context| run.confirm_writes(AnswerMethod::Tap, context.base.now, context)).unwrap();
        self.run_until_stop()
    }

    fn advance_clock(&mut self, minutes: i64) {
        self.now += SignedDuration::from_mins(minutes);
    }

    fn set_flags(&mut self, flags: &[(&str, bool)]) {
        self.flags.extend(flags.iter().map(|(name, is_on)| ((*name).to_owned(), *is_on)));
    }

    fn list_messages(&self) -> Vec<&str> {
        self.output.lines.iter().map(|line| line.text.as_str()).collect()
    }

    fn iter_audit_entries(&self) -> impl Iterator<Item = &RuleAuditEntry> {
        self.output.events.iter().filter_map(|event| match event {
            TraceEvent::Audit(RuleAudit { entry, .. }) => Some(entry),
            _ => None,
        })
    }

    fn assert_audit_balanced(&self) {
        let mut open_frames = Vec::new();
        for entry in self.iter_audit_entries() {
            match entry {
                RuleAuditEntry::Call { frame, .. } => open_frames.push(frame),
                RuleAuditEntry::Return { frame, .. } => assert_eq!(open_frames.pop(), Some(frame)),
                RuleAuditEntry::Refused { .. } => assert!(open_frames.is_empty()),
            }
        }
        assert!(open_frames.is_empty(), "{open_frames:?}");
    }
}

fn start_main_run(compiled: &CompileOutput) -> Run {
    let main_procedure = &compiled.procedures["main"];
    Run::new("run".into(), &main_procedure.graph, main_procedure.version.clone(), Fields::new())
}

const COMPLETED: RunStopPoint = RunStopPoint::Ended(RunEndReason::Completed);
const REFUSED: RunStopPoint = RunStopPoint::Ended(RunEndReason::Refused);
