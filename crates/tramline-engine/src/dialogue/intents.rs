//! Finds the procedures that a message requests.

use tramline_nlu::{ControlIntent, IntentMatches};
use tramline_types::trace::RepairKind;

use super::{DialogueResult, TurnProcessor, prompt_state::BuiltinPrompt, tasks::ProcedureRequest};

/// A message with more clauses than this is treated as narrative rather than as a list of requests.
const MAX_CLAUSES: usize = 6;

pub(super) struct Clause<'t> {
    pub text: &'t str,
    /// Set if the clause confidently requests a procedure other than the active one.
    pub request: Option<ProcedureRequest>,
}

impl TurnProcessor<'_> {
    pub(super) fn is_other_procedure_request(&self, matches: &IntentMatches) -> bool {
        let matched_procedure = matches.confident.and_then(|index| self.context.live_procedures.procedures.get(index));
        matched_procedure.is_some_and(|procedure| {
            self.state.get_active_run().is_none_or(|run| run.procedure != procedure.graph.name)
        })
    }

    /// Whether the message confidently matches a section of `knowledge/`.
    pub(super) fn is_knowledge_request(&self, matches: &IntentMatches) -> bool {
        matches
            .confident
            .and_then(|index| self.context.live_procedures.procedures.get(index))
            .is_some_and(|procedure| procedure.graph.is_knowledge())
    }

    /// Splits `text` into clauses. Returns none if there is only one, or more than `MAX_CLAUSES`.
    pub(super) fn classify_clauses<'t>(&self, text: &'t str) -> Vec<Clause<'t>> {
        let match_request = |clause: &str| {
            let matches = self.context.live_procedures.intent_matcher.find_matches(clause);
            if !self.is_other_procedure_request(&matches) {
                return None;
            }
            let procedure = self.context.live_procedures.get_name_at(matches.confident?)?;
            Some(ProcedureRequest { procedure, text: matches.remainder })
        };
        let clauses = tramline_nlu::split_clauses(text);
        if !(2..=MAX_CLAUSES).contains(&clauses.len()) {
            return Vec::new();
        }
        clauses.into_iter().map(|text| Clause { text, request: match_request(text) }).collect()
    }

    /// Returns the requests in a message of several clauses. A clause with no request is appended to the preceding
    /// request.
    pub(super) fn extract_requests(&self, text: &str) -> Vec<ProcedureRequest> {
        let mut requests: Vec<ProcedureRequest> = Vec::new();
        for clause in self.classify_clauses(text) {
            match (clause.request, requests.last_mut()) {
                (Some(request), last) if last.as_ref().is_none_or(|last| last.procedure != request.procedure) => {
                    requests.push(request)
                }
                (_, Some(last)) => last.text.extend([", ", clause.text]),
                _ => {}
            }
        }
        requests
    }

    pub(super) fn enqueue_matched_requests(&mut self, text: &str, matches: &IntentMatches) -> bool {
        let mut requests = if matches.is_exact { Vec::new() } else { self.extract_requests(text) };
        if requests.len() < 2 {
            let confident_match = matches.confident.and_then(|index| self.context.live_procedures.get_name_at(index));
            // During a run, a request may follow text that is meant for the open question. Otherwise the whole message
            // is matched.
            if let Some(procedure) = confident_match {
                requests = vec![ProcedureRequest { procedure, text: matches.remainder.clone() }];
            } else if self.state.tasks.is_empty() {
                requests.clear();
            }
        }
        let has_requests = !requests.is_empty();
        for request in requests {
            self.enqueue_request(request.procedure, request.text);
        }
        has_requests
    }

    pub(super) fn ask_disambiguation(&mut self, procedures: Vec<String>, text: &str) {
        self.record_repair(RepairKind::WhichRequest);
        self.open_builtin_prompt(BuiltinPrompt::WhichRequest { procedures, text: text.to_owned() });
    }

    /// Handles text, such as the title of an external button, that can request a procedure but cannot answer a
    /// question.
    pub(super) fn handle_request_only_text(&mut self, text: &str) -> DialogueResult {
        self.state.prompt_state.close_builtin_prompt();
        if !self.enqueue_matched_requests(text, &self.context.live_procedures.intent_matcher.find_matches(text)) {
            match tramline_nlu::parse_control_intent(text) {
                Some(intent @ (ControlIntent::Stop | ControlIntent::Handoff)) => {
                    return self.handle_control_intent(intent);
                }
                _ => self.repeat_prompt(),
            }
        }
        Ok(())
    }
}
