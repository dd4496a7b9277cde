//! Runs catalog actions in a customer's conversation, for staff and for skills, and forwards staff reviews to it.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::{Map, Value as Json};
use tramline_compiler::format_name_hint;
use tramline_engine::{
    dialogue::{InboundEvent, SkillInboundEvent, StaffAction},
    interpreter::{Ledger, Run},
};
use tramline_store::{ConversationId, Store};
use tramline_types::{
    graph::Version,
    message::Customer,
    review::Review,
    trace::{
        TraceEvent,
        skill::{SkillTraceEvent, StaffActionCall, StaffActionOutcome},
    },
    value::Fields,
};

use crate::{
    NotFoundError, RejectionError, RuntimeError,
    codec::to_json,
    conversation::{ALL_LOG_ENTRIES, list_turns, load_state},
    generate_request_id,
    inbound::InboundService,
    skill::{ConversationPort, SkillLibrary},
};

/// A longer unknown action name gets no suggestion, which bounds the cost of computing one.
const MAX_SUGGESTED_NAME_BYTES: usize = 64;
/// The number of turns that are searched for an action's outcome before the whole trace is.
const RECENT_TURNS: usize = 16;

pub(crate) struct StaffActionService {
    store: Store,
    inbound: Arc<InboundService>,
    library: Arc<SkillLibrary>,
}

impl StaffActionService {
    pub fn new(store: Store, inbound: Arc<InboundService>, library: Arc<SkillLibrary>) -> Self {
        Self { store, inbound, library }
    }

    /// Validates `args` against the inputs of action `tool`, and runs it.
    pub async fn run_action(
        &self,
        id: &ConversationId,
        request_id: Option<&str>,
        performed_by: &str,
        tool: &str,
        args: &Map<String, Json>,
    ) -> Result<StaffActionOutcome, RuntimeError> {
        let catalog = self.library.catalog().definitions();
        let Some(action) = catalog.actions.get(tool) else {
            let hint = if tool.len() <= MAX_SUGGESTED_NAME_BYTES {
                format_name_hint(tool, catalog.actions.keys().map(String::as_str))
            } else {
                String::new()
            };
            return Err(NotFoundError::Action { hint }.into());
        };
        let gates = self.library.build_gates();
        let inputs = tramline_skills::decode_inputs(&action.inputs, args, &gates.build_decode_context())
            .map_err(RejectionError::InvalidInputs)?;
        let call = StaffActionCall {
            request_id: request_id.map_or_else(generate_request_id, str::to_owned),
            performed_by: performed_by.to_owned(),
            skill: None,
            tool: tool.to_owned(),
            args: action.encode_arguments(&inputs, &catalog.types),
        };
        self.submit_action(id, call, inputs).await
    }

    /// The only entry point for running an action in a conversation from outside the conversation.
    async fn submit_action(
        &self,
        id: &ConversationId,
        call: StaffActionCall,
        inputs: Fields,
    ) -> Result<StaffActionOutcome, RuntimeError> {
        load_state(&self.store, id).await?;
        let catalog = self.library.catalog();
        let Some(action) = catalog.definitions().actions.get(&call.tool) else {
            return Ok(StaffActionOutcome::Failed { reason: "it is no longer in the catalog".into() });
        };
        let graph = tramline_skills::build_single_action_graph(action, catalog.definitions());
        let key = match call.skill {
            Some(_) => call.request_id.clone(),
            None => derive_idempotency_key(id, &call.request_id),
        };
        let version = catalog.store_graph(&graph).await?;
        let run = Run::from_action(&key, &graph, version, tramline_skills::to_variables(inputs));
        let event = InboundEvent::Skill(SkillInboundEvent::StaffAction(Box::new(StaffAction::new(call.clone(), run))));
        self.inbound.submit_staff_event(id, &format!("action {}", call.request_id), event).await?;
        self.find_outcome(id, &call).await
    }

    /// Reads the latest outcome with the request id of `call` from the conversation's trace.
    async fn find_outcome(
        &self,
        id: &ConversationId,
        call: &StaffActionCall,
    ) -> Result<StaffActionOutcome, RuntimeError> {
        for max_turns in [RECENT_TURNS, ALL_LOG_ENTRIES] {
            let turns = list_turns(&self.store, id, max_turns).await?;
            for event in turns.into_iter().flat_map(|turn| turn.events).rev() {
                if let TraceEvent::Skill(skill_event) = event
                    && let SkillTraceEvent::StaffAction(recorded_call, outcome) = *skill_event
                    && recorded_call.request_id == call.request_id
                {
                    if recorded_call.tool != call.tool || recorded_call.args != call.args {
                        return Err(RejectionError::RequestIdReused.into());
                    }
                    return Ok(outcome);
                }
            }
        }
        Ok(StaffActionOutcome::Unknown { reason: "the conversation's trace no longer shows what came of it".into() })
    }
}

impl ConversationPort for StaffActionService {
    fn load_customer<'a>(&'a self, id: &'a ConversationId) -> BoxFuture<'a, Result<(Customer, Ledger), RuntimeError>> {
        Box::pin(async {
            let conversation = load_state(&self.store, id).await?.conversation;
            Ok((conversation.customer().clone(), conversation.ledger().clone()))
        })
    }

    fn run_staff_action<'a>(
        &'a self,
        id: &'a ConversationId,
        call: StaffActionCall,
        inputs: Fields,
    ) -> BoxFuture<'a, Result<StaffActionOutcome, RuntimeError>> {
        Box::pin(self.submit_action(id, call, inputs))
    }

    fn forward_review<'a>(&'a self, id: &'a ConversationId, review: Review) -> BoxFuture<'a, Result<(), RuntimeError>> {
        Box::pin(async move {
            load_state(&self.store, id).await?;
            // The prefix is part of a stored dedupe key.
            let request_id = format!("ruling {} {}", review.run, review.question_number);
            let event = InboundEvent::Skill(SkillInboundEvent::Review(review));
            self.inbound.submit_staff_event(id, &request_id, event).await?;
            Ok(())
        })
    }
}

pub(crate) fn derive_idempotency_key(conversation_id: &ConversationId, request_id: &str) -> String {
    format!("{}-1", &Version::from_canonical_json(&to_json(&(conversation_id, request_id))).0[..32])
}
