//! The client of an external agent that acts for one customer. Each tool call becomes a turn of that customer's
//! conversation.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::{Map, Value as Json, json};
use tramline_compiler::{CompileOutput, catalog::Catalog, format_name_hint};
use tramline_engine::{
    agent::{
        AgentGoal, AgentOperation, AgentRequest, AgentResponse, AgentStatus, AgentTool, CONTROL_TOOL_NAME,
        CustomerPromptRef, PromptInputKind, build_goal_input_schema,
    },
    dialogue::InboundEvent,
    interpreter::{GraphProvider, RunContext},
};
use tramline_store::ConversationId;
use tramline_types::{
    graph::{Graph, Version},
    message::{Customer, MessageContent, Reply, ReplyOption},
    value::{RecordTypes, ValueType, json},
};

use crate::{
    CustomerAddress, NotFoundError, RejectionError, ReleaseRepository, Runtime, RuntimeError, TurnResponse,
    conversation::load_state, generate_request_id,
};

/// How often a pending operation checks whether the worker that holds the lease has died.
const TAKEOVER_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Settings chosen by whoever starts the agent. The agent cannot change them.
pub struct AgentConfig {
    pub customer: Customer,
    /// Names of procedures and actions. If empty, the goals are the procedures that are offered to customers.
    pub goals: Vec<String>,
    pub is_paged: bool,
}

pub struct AgentClient {
    runtime: Arc<Runtime>,
    id: ConversationId,
    config: AgentConfig,
    catalog: Catalog,
    /// The single-action graph of each action that is a goal, by action name.
    action_graphs: BTreeMap<String, Graph>,
}

/// The result of an agent operation.
pub struct AgentCallResult {
    pub response: AgentResponse,
    pub prompt: Option<CustomerPrompt>,
}

/// A prompt that only the customer may see and answer.
pub struct CustomerPrompt {
    question_id: String,
    pub input_kind: PromptInputKind,
    pub text: String,
    pub options: Vec<ReplyOption>,
}

fn contains_secret(value_type: &ValueType, types: &RecordTypes, enclosing_types: &[&str]) -> bool {
    match value_type.strip_optional() {
        ValueType::List(item) => contains_secret(item, types, enclosing_types),
        ValueType::Record(name) if !enclosing_types.contains(&name.as_str()) => {
            let mut fields = types.get(name).into_iter().flat_map(|record| record.fields.values());
            fields.any(|field| contains_secret(field, types, &[enclosing_types, &[name]].concat()))
        }
        value_type => *value_type == ValueType::Secret,
    }
}

impl AgentClient {
    pub async fn new(
        runtime: Arc<Runtime>,
        compiled: &CompileOutput,
        config: AgentConfig,
    ) -> Result<Self, RuntimeError> {
        let catalog = compiled.catalog.clone();
        let mut action_graphs = BTreeMap::new();
        let (_, release) = ReleaseRepository::new(runtime.store()).get_release().await?;
        for name in &config.goals {
            let inputs = match (compiled.procedures.get(name), catalog.actions.get(name)) {
                (Some(procedure), _) if procedure.graph.rule.is_none() => &procedure.graph.parameters[..],
                (_, Some(action)) => {
                    action_graphs.insert(name.clone(), tramline_skills::build_single_action_graph(action, &catalog));
                    &action.inputs
                }
                (Some(_), _) => {
                    return Err(RejectionError::GoalIsRule { name: name.clone() }.into());
                }
                _ if release.procedures.contains_key(name) => &[],
                _ => {
                    let candidates = release.procedures.keys().chain(catalog.actions.keys()).map(String::as_str);
                    let hint = format_name_hint(name, candidates);
                    return Err(NotFoundError::Goal { name: name.clone(), hint }.into());
                }
            };
            if inputs.iter().any(|(_, value_type)| contains_secret(value_type, &catalog.types, &[])) {
                return Err(RejectionError::GoalTakesSecret { name: name.clone() }.into());
            }
        }
        let channel = runtime.channels().get_request_response().id();
        let address = CustomerAddress { channel, number: String::new(), customer: config.customer.clone() };
        Ok(Self { id: runtime.resolve_conversation(&address, None).await?, runtime, config, catalog, action_graphs })
    }

    pub fn list_tools(&self) -> Vec<AgentTool> {
        let actions = self.catalog.actions.values();
        let actions = actions.map(|action| {
            AgentTool::from_action(action, &self.catalog.types, self.action_graphs.contains_key(&action.name))
        });
        [AgentTool::build_control_tool()].into_iter().chain(actions).collect()
    }

    pub async fn call_tool(&self, tool: &str, arguments: Map<String, Json>) -> Result<AgentCallResult, RuntimeError> {
        let procedures = self.load_goal_procedures().await?;
        let business = self.runtime.business();
        // The graph is stored on each call, so that the currently published policy applies to the action.
        let goal_name = match arguments.get("goal").and_then(Json::as_str) {
            Some(goal) if tool == CONTROL_TOOL_NAME => goal,
            _ => tool,
        };
        let stored_version = match self.action_graphs.get(goal_name.trim()) {
            Some(graph) => Some(self.runtime.get_skill_library()?.catalog().store_graph(graph).await?),
            None => None,
        };
        let decode_inputs =
            |parameters: &[(String, ValueType)], raw_inputs: &Map<String, Json>, types: &RecordTypes| {
                tramline_skills::decode_inputs(
                    parameters,
                    raw_inputs,
                    &json::DecodeContext { types, currency: &business.currency, zone: &business.zone },
                )
            };
        let build_action_goal = |name: &str, raw_inputs: &Map<String, Json>| {
            let (version, action) = stored_version.clone().zip(self.catalog.actions.get(name))?;
            let inputs =
                decode_inputs(&action.inputs, raw_inputs, &self.catalog.types).map(tramline_skills::to_variables);
            Some(inputs.map(|inputs| AgentGoal { name: name.to_owned(), version, inputs }))
        };
        let build_goal = |name: &str, raw_inputs: &Map<String, Json>| {
            let Some((version, graph)) = procedures.get(name) else { return build_action_goal(name, raw_inputs) };
            let inputs = decode_inputs(&graph.parameters, raw_inputs, &graph.types);
            Some(inputs.map(|inputs| AgentGoal { name: name.to_owned(), version: version.clone(), inputs }))
        };
        let mut result = self
            .submit_operation(AgentOperation::from_tool_call(tool, arguments, build_goal, build_action_goal))
            .await?;
        if result.response.status == AgentStatus::Idle {
            let procedure_goals = procedures.values().map(|(_, graph)| describe_goal(graph));
            result.response.goals =
                procedure_goals.chain(self.action_graphs.keys().map(|name| json!({ "tool": name }))).collect();
        }
        Ok(result)
    }

    /// Returns the current frame again, and repeats the open prompt if there is one.
    pub async fn show_frame(&self) -> Result<AgentCallResult, RuntimeError> {
        self.submit_operation(AgentOperation::Show).await
    }

    /// Submits the customer's answer to `prompt`. A `content` of `None` declines the prompt.
    pub async fn answer_prompt(
        &self,
        prompt: CustomerPrompt,
        content: Option<MessageContent>,
    ) -> Result<AgentCallResult, RuntimeError> {
        self.submit_operation(AgentOperation::Reply { question_id: prompt.question_id, content }).await
    }

    /// Loads the live procedures that are among the agent's goals, by name.
    async fn load_goal_procedures(&self) -> Result<BTreeMap<String, (Version, Arc<Graph>)>, RuntimeError> {
        let graph_cache = self.runtime.graph_cache();
        let goals = &self.config.goals;
        let (_, release) = ReleaseRepository::new(self.runtime.store()).get_release().await?;
        let live_versions: Vec<Version> = release.procedures.into_values().filter_map(|entry| entry.live).collect();
        graph_cache.load_graphs(&live_versions).await?;
        let is_goal = |graph: &Arc<Graph>| {
            if goals.is_empty() { graph.is_offered() } else { graph.rule.is_none() && goals.contains(&graph.name) }
        };
        let graphs = live_versions
            .into_iter()
            .filter_map(|version| graph_cache.get_graph(&version).filter(is_goal).map(|graph| (version, graph)));
        Ok(graphs.map(|(version, graph)| (graph.name.clone(), (version, graph))).collect())
    }

    async fn submit_operation(&self, operation: AgentOperation) -> Result<AgentCallResult, RuntimeError> {
        let is_show = operation == AgentOperation::Show;
        let is_start = matches!(operation, AgentOperation::Start(_));
        let TurnResponse { replies, .. } =
            self.submit_and_wait(AgentRequest { customer: self.config.customer.clone(), operation }).await?;
        let mut response = self.load_response().await?;
        if self.config.is_paged {
            response.retain_top_frame();
        } else {
            response.retain_program(is_show || is_start);
        }
        let options = replies.last().map(|reply| reply.get_options().to_vec()).unwrap_or_default();
        let mut texts: Vec<String> = replies.iter().map(Reply::to_plain_text).collect();
        response.said_before.retain(|line| is_show && texts.iter().all(|text| !text.contains(line)));
        // An operation that deviates from the procedure does not repeat the prompt, so an agent error never asks the
        // customer twice.
        let mut prompt = None;
        if let Some(CustomerPromptRef { question_id, input_kind }) = response.customer_prompt.take() {
            response.note = Some("The customer must answer directly. Use start to have them asked again.".into());
            prompt = texts.pop().map(|text| CustomerPrompt { question_id, input_kind, text, options });
        }
        response.say = texts;
        Ok(AgentCallResult { response, prompt })
    }

    /// Submits `agent_request` and waits for its turn. This process runs no sweep, so it takes over its own
    /// conversation if the lease holder dies.
    async fn submit_and_wait(&self, agent_request: AgentRequest) -> Result<TurnResponse, RuntimeError> {
        let request_id = generate_request_id();
        let event = InboundEvent::Agent(Box::new(agent_request));
        let takeover_loop = async {
            loop {
                tokio::time::sleep(TAKEOVER_POLL_INTERVAL).await;
                if let Err(error) = self.runtime.scheduler().try_start_worker(self.id.clone()).await {
                    tracing::warn!(%error, "could not poll for due work");
                }
            }
        };
        tokio::select! {
            response = self.runtime.submit_and_wait(&self.id, &request_id, Some(event)) => response,
            never = takeover_loop => never,
        }
    }

    async fn load_response(&self) -> Result<AgentResponse, RuntimeError> {
        let conversation = load_state(self.runtime.store(), &self.id).await?.conversation;
        let graph_cache = self.runtime.graph_cache();
        let versions: Vec<Version> =
            conversation.iter_pinned_versions().chain(conversation.iter_skill_versions()).cloned().collect();
        graph_cache.load_graphs(&versions).await?;
        let business = self.runtime.business();
        let context = RunContext {
            business,
            language: conversation.get_language(business),
            graphs: graph_cache,
            customer: conversation.customer(),
            now: self.runtime.now(),
        };
        conversation.build_agent_response(&context).map_err(|error| RuntimeError::InvalidRun(Box::new(error)))
    }
}

fn describe_goal(graph: &Graph) -> Json {
    let mut description = json!({ "goal": graph.name, "when": graph.when.as_ref().unwrap_or(&graph.title) });
    if !graph.parameters.is_empty() {
        description["inputs"] = build_goal_input_schema(&graph.parameters, &graph.types);
    }
    description
}
