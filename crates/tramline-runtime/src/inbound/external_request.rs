//! Requests from external systems: starting and cancelling runs, and posting the events that runs wait for.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value as Json;
use tramline_compiler::format_name_hint;
use tramline_engine::{
    dialogue::{Conversation, ExternalRequest, InboundEvent, LiveProcedures},
    interpreter::{EventTopic, GraphProvider, ScheduledRun},
};
use tramline_ports::Clock;
use tramline_store::{ConversationId, RawInboxEntry, Store};
use tramline_types::{
    business::BusinessProfile,
    graph::{Graph, Version},
    value::{Fields, Value, ValueType, json},
};
use utoipa::ToSchema;

use crate::{
    CustomerAddress, NotFoundError, RejectionError, RuntimeError,
    codec::to_json,
    conversation::{InboxEntry, StoredConversation},
    release::GraphCache,
    scheduler::Scheduler,
};

/// Bounds the data that one event or run adds to a conversation's state.
const MAX_REQUEST_BYTES: usize = 32 << 10;

/// An external system's request, with its values still as plain JSON.
#[derive(Clone, Debug, PartialEq)]
pub enum RawExternalRequest {
    Start { procedure: String, inputs: Json, at: Option<Timestamp>, key: Option<String> },
    Cancel { key: String },
    Event { name: String, data: Json },
}

/// The request is stored and will be processed in the conversation's order.
#[derive(Debug, Serialize, ToSchema)]
pub struct ExternalRequestReceipt {
    pub conversation: ConversationId,
    /// The request id was already used for this customer, so the request had no effect.
    pub repeated: bool,
    /// The customer has opted out, so they will be sent nothing.
    pub opted_out: bool,
}

pub(crate) struct ExternalRequestService<'r> {
    store: &'r Store,
    business: &'r BusinessProfile,
    clock: &'r Clock,
    graph_cache: &'r GraphCache,
    scheduler: &'r Scheduler,
}

impl<'r> ExternalRequestService<'r> {
    pub fn new(
        store: &'r Store,
        business: &'r BusinessProfile,
        clock: &'r Clock,
        graph_cache: &'r GraphCache,
        scheduler: &'r Scheduler,
    ) -> Self {
        Self { store, business, clock, graph_cache, scheduler }
    }

    /// Validates `request` against the published procedures and stores it, once for each `request_id`.
    pub async fn submit(
        &self,
        id: ConversationId,
        address: &CustomerAddress,
        request_id: &str,
        request: RawExternalRequest,
    ) -> Result<ExternalRequestReceipt, RuntimeError> {
        let conversation = match self.store.load_snapshot(&id).await?.and_then(|snapshot| snapshot.state) {
            Some(state) => StoredConversation::decode(&state)?.conversation,
            None => Conversation::default(),
        };
        let pinned_versions: Vec<Version> = conversation.iter_pinned_versions().cloned().collect();
        let live_procedures = self.graph_cache.load_live_procedures(&pinned_versions).await?;
        let (id_prefix, external_request) = match request {
            RawExternalRequest::Start { procedure, inputs, at, key } => {
                let inputs = self.decode_procedure_inputs(&live_procedures, &procedure, &inputs)?;
                (
                    "run",
                    ExternalRequest::Start(ScheduledRun { procedure, inputs, at: at.unwrap_or((self.clock)()), key }),
                )
            }
            RawExternalRequest::Cancel { key } => ("cancel", ExternalRequest::Cancel { key }),
            RawExternalRequest::Event { name, data } => {
                ("event", self.decode_event(&live_procedures, pinned_versions, &name, &data)?)
            }
        };
        let event = InboundEvent::ExternalRequest { recipient: address.customer.clone(), request: external_request };
        let body = to_json(&InboxEntry::new(address.channel, (self.clock)(), None, Some(event)));
        if body.len() > MAX_REQUEST_BYTES {
            return Err(RejectionError::RequestTooLarge { max_bytes: MAX_REQUEST_BYTES }.into());
        }
        let entries = [RawInboxEntry { id: format!("{id_prefix}:{request_id}"), body }];
        let new_count = self.scheduler.submit_entries(&id, &entries, None).await?;
        Ok(ExternalRequestReceipt {
            conversation: id,
            repeated: new_count == 0,
            opted_out: conversation.is_opted_out(),
        })
    }

    fn decode_procedure_inputs(
        &self,
        live_procedures: &LiveProcedures,
        procedure: &str,
        raw_inputs: &Json,
    ) -> Result<Fields, RuntimeError> {
        let iter_startable = || live_procedures.iter_graphs().filter(|graph| graph.rule.is_none());
        let graph = iter_startable().find(|graph| graph.name == procedure).ok_or_else(|| {
            let hint = format_name_hint(procedure, iter_startable().map(|graph| &*graph.name));
            NotFoundError::PublishedProcedure { name: procedure.to_owned(), hint }
        })?;
        let iter_parameter_names = || graph.parameters.iter().map(|(name, _)| name.as_str());
        let mut input_names = raw_inputs.as_object().into_iter().flat_map(|object| object.keys());
        if let Some(unknown_input) =
            input_names.find(|input_name| iter_parameter_names().all(|name| !name.eq_ignore_ascii_case(input_name)))
        {
            return Err(RejectionError::UnknownInput {
                procedure: procedure.to_owned(),
                input: unknown_input.clone(),
                parameters: iter_parameter_names().map(str::to_owned).collect(),
            }
            .into());
        }
        let decode_input = |(name, value_type): &(String, ValueType)| {
            let value = self.decode_request_value(
                json::find_by_path(raw_inputs, name).unwrap_or(&Json::Null),
                value_type,
                graph,
                &format!("inputs.{name}"),
            )?;
            Ok((name.clone(), value))
        };
        graph.parameters.iter().map(decode_input).collect()
    }

    /// Decodes an event's `data`. `pinned_versions` are searched first, because runs continue after their procedure is
    /// changed or unpublished.
    fn decode_event(
        &self,
        live_procedures: &LiveProcedures,
        mut pinned_versions: Vec<Version>,
        name: &str,
        data: &Json,
    ) -> Result<ExternalRequest, RuntimeError> {
        let mut graphs = Vec::new();
        let mut visited = BTreeSet::new();
        while let Some(version) = pinned_versions.pop() {
            if let Some(graph) = self.graph_cache.get_graph(&version)
                && visited.insert(version)
            {
                pinned_versions.extend(graph.iter_callees().cloned());
                graphs.push(graph);
            }
        }
        let mut graphs = graphs.iter().chain(live_procedures.iter_graphs());
        let (graph, wait_spec) =
            graphs.find_map(|graph| Some((graph, graph.find_event_wait(name)?))).ok_or_else(|| {
                let events = live_procedures
                    .iter_graphs()
                    .flat_map(|graph| graph.iter_timer_ops())
                    .filter_map(|timer_op| timer_op.op.get_awaited_event());
                NotFoundError::Event { name: name.to_owned(), hint: format_name_hint(name, events) }
            })?;
        let value_type = ValueType::Record(name.to_owned());
        let payload = self.decode_request_value(data, &value_type, graph, "data")?;
        Ok(ExternalRequest::Event {
            topic: EventTopic::new(wait_spec, &payload),
            data: json::encode_masked_typed(&payload, &value_type, &graph.types),
        })
    }

    fn decode_request_value(
        &self,
        json: &Json,
        value_type: &ValueType,
        graph: &Graph,
        path: &str,
    ) -> Result<Value, RuntimeError> {
        let business = self.business;
        let context = json::DecodeContext { types: &graph.types, currency: &business.currency, zone: &business.zone };
        match json::decode_value(json, value_type, &context) {
            Ok(value) if value.contains_secret() => Err(RejectionError::SecretValue { path: path.to_owned() }.into()),
            Ok(value) => Ok(value),
            Err(error) => Err(RejectionError::InvalidValue { path: path.to_owned(), error: Box::new(error) }.into()),
        }
    }
}
