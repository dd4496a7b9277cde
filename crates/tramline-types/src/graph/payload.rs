//! The transport-independent payload of a call, used for traces and for detecting duplicate writes.

use serde_json::{Map, Value as Json};

use super::{ActionCall, ActionProtocol, BodySpec, BodyTemplate, RequestTemplate, RequestTemplatePart};
use crate::value::{Fields, Value, json};

impl ActionCall {
    /// Returns the value of each placeholder in the request, keyed by its name in the catalog. Secrets are masked.
    pub fn build_payload(&self) -> Map<String, Json> {
        let body = match &self.action.transport.protocol {
            ActionProtocol::Http(http) => http.body.as_ref().map(BodySpec::get_template),
            ActionProtocol::Sql(_) => None,
        };
        collect_placeholder_values(self.action.transport.list_templates(), body, &self.inputs)
    }
}

/// Skips placeholders whose root is not in `values`: those refer to a list item or to the idempotency key.
fn collect_placeholder_values(
    templates: Vec<&RequestTemplate>,
    body: Option<&BodyTemplate>,
    values: &Fields,
) -> Map<String, Json> {
    let placeholders = templates.into_iter().flat_map(|template| &template.0).filter_map(|part| match part {
        RequestTemplatePart::Placeholder(path, _) if values.contains_key(&path.root) => {
            Some((path.to_string(), json::encode_masked(&path.get(values))))
        }
        _ => None,
    });
    let mut payload = placeholders.collect();
    if let Some(body) = body {
        add_list_values(body, values, &mut payload);
    }
    payload
}

fn add_list_values(body: &BodyTemplate, values: &Fields, payload: &mut Map<String, Json>) {
    match body {
        BodyTemplate::Constant(_) | BodyTemplate::Template(_) => {}
        BodyTemplate::List(items) => {
            for item in items {
                add_list_values(item, values, payload);
            }
        }
        BodyTemplate::Object(fields) => {
            for (_, field) in fields {
                add_list_values(field, values, payload);
            }
        }
        BodyTemplate::Each { item, list, item_template } => {
            let Value::List(items) = &*list.get(values) else { return };
            let mut templates = Vec::new();
            item_template.collect_templates(&mut templates);
            let build_item_payload = |value: &Value| {
                collect_placeholder_values(
                    templates.clone(),
                    Some(item_template),
                    &Fields::from([(item.clone(), value.clone())]),
                )
            };
            if let Json::Array(item_payloads) = payload.entry(list.to_string()).or_insert(Json::Array(Vec::new())) {
                item_payloads.extend(items.iter().map(build_item_payload).map(Json::Object));
            }
        }
    }
}
