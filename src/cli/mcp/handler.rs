//! The MCP server: lists the agent's tools, and completes each call, including any prompts for the customer.

use std::{sync::Arc, time::Duration};

use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ClientResult, ElicitRequest, ElicitResult,
        Implementation, InputRequest, InputRequiredResult, ListToolsResult, PaginatedRequestParams, ServerCapabilities,
        ServerConfig, ServerRequest, Tool, ToolAnnotations,
    },
    service::RequestContext,
};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;
use tramline_engine::agent::{self, AgentResponse};
use tramline_runtime::{AgentCallResult, AgentClient, RuntimeError};
use tramline_types::business::BusinessProfile;

use super::elicit::{CustomerAnswer, Elicitation};

/// How long a call waits for the customer. After the timeout the prompt stays open and can be sent again.
const ELICITATION_TIMEOUT: Duration = Duration::from_mins(10);
const INPUT_KEY: &str = "customer";

pub struct McpHandler {
    agent: AgentClient,
    business: Arc<BusinessProfile>,
    /// The elicitation that the client will answer in its next call. The lock also serializes calls.
    pending_elicitation: Mutex<Option<PendingElicitation>>,
}

struct PendingElicitation {
    elicitation: Elicitation,
    /// The response to return if the customer gives no answer.
    agent_response: AgentResponse,
}

type McpRequestContext = RequestContext<RoleServer>;

impl McpHandler {
    pub fn new(agent: AgentClient, business: Arc<BusinessProfile>) -> Self {
        Self { agent, business, pending_elicitation: Mutex::default() }
    }

    async fn handle_tool_call(
        &self,
        call: CallToolRequestParams,
        context: &McpRequestContext,
    ) -> Result<CallToolResponse, RuntimeError> {
        let mut pending = self.pending_elicitation.lock().await;
        let mut result = match (call.request_state, pending.take()) {
            (None, _) => self.agent.call_tool(&call.name, call.arguments.unwrap_or_default()).await?,
            (Some(state), Some(PendingElicitation { elicitation, agent_response })) if state == elicitation.id => {
                let response = call
                    .input_responses
                    .and_then(|responses| ElicitResult::deserialize(responses.get(INPUT_KEY)?).ok());
                self.forward_answer(elicitation, async { response }, agent_response, context).await?
            }
            // The operation was applied in an earlier round, and this process has no record of that elicitation.
            (Some(_), _) => self.agent.show_frame().await?,
        };
        loop {
            let AgentCallResult { response: mut agent_response, prompt } = result;
            let Some(prompt) = prompt else { return Ok(build_tool_response(&agent_response)) };
            let elicitation = match Elicitation::new(prompt, context.client_capabilities(), &self.business).await {
                Ok(elicitation) => elicitation,
                Err(reason) => {
                    agent_response.note = Some(format!("The customer must answer directly, but {reason}. Use fail."));
                    return Ok(build_tool_response(&agent_response));
                }
            };
            let request = ElicitRequest::new(elicitation.params.clone());
            // From the 2026 protocol version on, a server sends no requests: it asks the client to call again with the
            // answer.
            if context.protocol_version().is_some_and(|version| !version.has_initialize()) {
                let inputs = [(INPUT_KEY.to_owned(), InputRequest::Elicitation(request))];
                let input_required = InputRequiredResult::new(Some(inputs.into()), Some(elicitation.id.clone()));
                *pending = Some(PendingElicitation { elicitation, agent_response });
                return Ok(input_required.into());
            }
            let response = async {
                match context.peer.send_request(ServerRequest::ElicitRequest(request)).await {
                    Ok(ClientResult::ElicitResult(response)) => Some(response),
                    _ => None,
                }
            };
            result = self.forward_answer(elicitation, response, agent_response, context).await?;
        }
    }

    /// Forwards the customer's answer to the agent client. If there is no answer, returns `agent_response` unchanged.
    async fn forward_answer(
        &self,
        mut elicitation: Elicitation,
        response: impl Future<Output = Option<ElicitResult>>,
        agent_response: AgentResponse,
        context: &McpRequestContext,
    ) -> Result<AgentCallResult, RuntimeError> {
        let answer_future =
            tokio::time::timeout(ELICITATION_TIMEOUT, async { elicitation.resolve_answer(response.await?).await });
        let answer = context.ct.run_until_cancelled(answer_future).await.and_then(Result::ok).flatten();
        let content = match answer {
            Some(CustomerAnswer::Accepted(content)) => Some(content),
            Some(CustomerAnswer::Declined) => None,
            None => return Ok(AgentCallResult { response: agent_response, prompt: None }),
        };
        let is_declined = content.is_none();
        let mut result = self.agent.answer_prompt(elicitation.prompt, content).await?;
        // A customer who declined is not prompted again until the agent requests it.
        if is_declined {
            result.prompt = None;
        }
        result.response.say.splice(..0, agent_response.say);
        Ok(result)
    }
}

fn build_tool_response(agent_response: &AgentResponse) -> CallToolResponse {
    let build_result =
        if agent_response.is_error() { CallToolResult::structured_error } else { CallToolResult::structured };
    build_result(json!(agent_response)).into()
}

impl ServerHandler for McpHandler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("tramline", env!("CARGO_PKG_VERSION")))
            .with_instructions(agent::INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: McpRequestContext,
    ) -> Result<ListToolsResult, ErrorData> {
        let to_mcp_tool = |tool: agent::AgentTool| {
            let schema = tool.schema.as_object().cloned().unwrap_or_default();
            Tool::new(tool.name, tool.description, schema)
                .with_annotations(ToolAnnotations::new().read_only(tool.is_read))
        };
        Ok(ListToolsResult::with_all_items(self.agent.list_tools().into_iter().map(to_mcp_tool).collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: McpRequestContext,
    ) -> Result<CallToolResponse, ErrorData> {
        Ok(self.handle_tool_call(call, &context).await.unwrap_or_else(|error| {
            tracing::warn!(%error, "agent operation failed without a response");
            let note = "The engine could not answer, and the move may or may not have been made. Use start to see.";
            CallToolResult::structured_error(json!({ "note": note })).into()
        }))
    }
}
