//! MCP elicitation: prompts the customer through the client's own interface, bypassing the agent's model.

use rmcp::model::{ClientCapabilities, ElicitRequestParams, ElicitResult, ElicitationAction};
use serde_json::json;
use tramline_engine::agent::PromptInputKind;
use tramline_runtime::{CustomerPrompt, generate_seed};
use tramline_types::{business::BusinessProfile, language::SystemMessage, message::MessageContent};

use super::secret_page::SecretPage;

const ANSWER_FIELD: &str = "answer";

pub struct Elicitation {
    pub id: String,
    pub params: ElicitRequestParams,
    pub prompt: CustomerPrompt,
    secret_page: Option<SecretPage>,
}

pub enum CustomerAnswer {
    Accepted(MessageContent),
    Declined,
}

/// The reasons for which a client cannot display a prompt.
#[derive(Debug, thiserror::Error)]
pub enum ElicitationError {
    #[error("this client does not support elicitation by URL")]
    UrlModeUnsupported,
    #[error("this client does not support elicitation by form")]
    FormModeUnsupported,
    #[error("the page for a secret cannot be opened: {0}")]
    SecretPage(#[from] std::io::Error),
    #[error(transparent)]
    InvalidParams(#[from] serde_json::Error),
}

impl Elicitation {
    pub async fn new(
        prompt: CustomerPrompt,
        capabilities: Option<ClientCapabilities>,
        business: &BusinessProfile,
    ) -> Result<Self, ElicitationError> {
        let id = format!("{:032x}", generate_seed());
        let modes = capabilities.and_then(|capabilities| capabilities.elicitation);
        let (params, secret_page) = match (prompt.input_kind, modes) {
            // The protocol forbids requesting a secret in a form, which the client could log or show to its model.
            (PromptInputKind::Secret, Some(modes)) if modes.supports_url() => {
                let button_label = business.languages.get(None).get_message(SystemMessage::Done);
                let secret_page = SecretPage::open(&business.name, &prompt.text, button_label).await?;
                let params =
                    json!({ "mode": "url", "message": prompt.text, "url": secret_page.url, "elicitationId": id });
                (params, Some(secret_page))
            }
            (PromptInputKind::Secret, _) => return Err(ElicitationError::UrlModeUnsupported),
            (_, Some(modes)) if modes.supports_form() => (build_form_params(&prompt), None),
            _ => return Err(ElicitationError::FormModeUnsupported),
        };
        let params = serde_json::from_value(params)?;
        Ok(Self { id, params, prompt, secret_page })
    }

    /// Returns `None` if the customer gave no answer.
    pub async fn resolve_answer(&mut self, response: ElicitResult) -> Option<CustomerAnswer> {
        match response.action {
            ElicitationAction::Accept => {}
            ElicitationAction::Decline => return Some(CustomerAnswer::Declined),
            _ => return None,
        }
        let answer = response.content.as_ref().and_then(|content| content.get(ANSWER_FIELD)?.as_str());
        let content = match (&mut self.secret_page, self.prompt.input_kind) {
            (Some(secret_page), _) => MessageContent::Text(secret_page.receive_secret().await?),
            (None, PromptInputKind::Choice) => {
                let option = self.prompt.options.iter().find(|option| Some(&*option.title) == answer)?;
                MessageContent::Tap { id: option.id.clone(), title: None }
            }
            (None, _) => MessageContent::Text(answer?.to_owned()),
        };
        Some(CustomerAnswer::Accepted(content))
    }
}

/// The field has no default, so a client that auto-accepts every form confirms nothing.
fn build_form_params(prompt: &CustomerPrompt) -> serde_json::Value {
    let mut field = json!({ "type": "string" });
    if prompt.input_kind == PromptInputKind::Choice {
        field["enum"] = prompt.options.iter().map(|option| option.title.as_str()).collect();
    }
    let details =
        prompt.options.iter().filter_map(|option| Some(format!("\n{}: {}", option.title, option.detail.as_ref()?)));
    let mut message = prompt.text.clone();
    message.extend(details);
    let schema = json!({ "type": "object", "properties": { ANSWER_FIELD: field }, "required": [ANSWER_FIELD] });
    json!({ "mode": "form", "message": message, "requestedSchema": schema })
}
