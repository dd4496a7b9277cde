//! Renders the catalog's request and body templates with a call's inputs and the environment.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value as Json};
use tramline_types::{
    graph::{ActionCall, BodyTemplate, IDEMPOTENCY_KEY, RequestTemplate, RequestTemplatePart},
    value::{FileRef, Money, Value, ValuePath, ValueType, json},
};

use crate::{ActionConfig, error::AttemptError, files::FetchedFiles};

#[derive(Clone, Copy)]
pub struct RequestRenderer<'c> {
    call: &'c ActionCall,
    config: &'c ActionConfig,
    pub files: &'c FetchedFiles<'c>,
    loop_scope: Option<LoopScope<'c>>,
}

/// The current iteration of a `for_each` in a body template.
#[derive(Clone, Copy)]
struct LoopScope<'c> {
    item_name: &'c str,
    item: &'c Value,
    parent: &'c RequestRenderer<'c>,
}

impl<'c> RequestRenderer<'c> {
    pub fn new(call: &'c ActionCall, config: &'c ActionConfig, files: &'c FetchedFiles<'c>) -> Self {
        Self { call, config, files, loop_scope: None }
    }

    fn with_loop_item<'l>(&'l self, item_name: &'l str, item: &'l Value) -> RequestRenderer<'l> {
        RequestRenderer { loop_scope: Some(LoopScope { item_name, item, parent: self }), ..*self }
    }

    fn resolve_path(&self, path: &ValuePath) -> Cow<'c, Value> {
        match (self.loop_scope, &self.call.key) {
            (Some(scope), _) if scope.item_name == path.root => path.resolve_value(scope.item),
            (Some(scope), _) => scope.parent.resolve_path(path),
            (None, Some(key)) if path.root == IDEMPOTENCY_KEY && !self.call.inputs.contains_key(&path.root) => {
                Cow::Owned(Value::from_text(key))
            }
            (None, _) => path.get(&self.call.inputs),
        }
    }

    /// Returns whether `template` is a single optional placeholder with no value, so that its field, parameter or
    /// header is omitted.
    pub fn should_omit(&self, template: &RequestTemplate) -> bool {
        match template.as_single_placeholder() {
            Some((path, ValueType::Optional(_))) => self.resolve_path(path).is_absent(),
            _ => false,
        }
    }

    pub fn render_text(&self, template: &RequestTemplate) -> Result<String, AttemptError> {
        template.0.iter().map(|part| self.render_part(part)).collect()
    }

    pub fn render_part<'p>(&self, part: &'p RequestTemplatePart) -> Result<Cow<'p, str>, AttemptError> {
        match part {
            RequestTemplatePart::Text(text) => Ok(text.into()),
            RequestTemplatePart::Environment(name) => self
                .config
                .get_env_variable(name)
                .map(Cow::Owned)
                .ok_or_else(|| AttemptError::new_not_sent(format!("the environment variable {name} is not set"))),
            RequestTemplatePart::Placeholder(path, value_type) => {
                self.render_placeholder_text(path, &self.resolve_path(path), value_type).map(Cow::Owned)
            }
        }
    }

    fn render_placeholder_text(
        &self,
        path: &ValuePath,
        value: &Value,
        value_type: &ValueType,
    ) -> Result<String, AttemptError> {
        if let (Value::List(items), ValueType::List(item_type)) = (value, value_type.strip_optional()) {
            let items = items.iter().map(|item| self.render_placeholder_text(path, item, item_type));
            return Ok(items.collect::<Result<Vec<_>, _>>()?.join(","));
        }
        Ok(match self.render_placeholder(path, value, value_type)? {
            Json::String(text) => text,
            Json::Number(integer) if !integer.is_f64() => integer.to_string(),
            _ => json::to_plain_text(value),
        })
    }

    fn render_placeholder(
        &self,
        path: &ValuePath,
        value: &Value,
        value_type: &ValueType,
    ) -> Result<Json, AttemptError> {
        let json = match (value, value_type.strip_optional()) {
            (Value::Absent(_), _) => return Err(AttemptError::new_not_sent(format!("{path} is missing"))),
            (Value::File(file), ValueType::Text) => Ok(BASE64_STANDARD.encode(self.files.get_contents(file)?).into()),
            (Value::Number(amount), ValueType::MinorUnits) => json::encode_typed(
                &Value::Money(Money::new(*amount, &self.config.currency)),
                value_type,
                &self.call.types,
            ),
            _ => json::encode_typed(value, value_type, &self.call.types),
        };
        json.map_err(|error| AttemptError::new_not_sent(format!("{path} {error}")))
    }

    /// Renders `template` as a JSON string, or as typed JSON if it is exactly one placeholder.
    pub fn render_json(&self, template: &RequestTemplate) -> Result<Json, AttemptError> {
        match template.as_single_placeholder() {
            Some(_) if self.should_omit(template) => Ok(Json::Null),
            Some((path, value_type)) => self.render_placeholder(path, &self.resolve_path(path), value_type),
            None => self.render_text(template).map(Json::String),
        }
    }

    /// Returns the files whose contents `template` embeds in Base64.
    pub fn list_encoded_files(&self, template: &RequestTemplate) -> Vec<FileRef> {
        let get_encoded_file = |part: &RequestTemplatePart| match part {
            RequestTemplatePart::Placeholder(path, value_type) if *value_type.strip_optional() == ValueType::Text => {
                as_file(&self.resolve_path(path))
            }
            _ => None,
        };
        template.0.iter().filter_map(get_encoded_file).collect()
    }

    pub fn collect_encoded_files(&self, body: &BodyTemplate, files: &mut Vec<FileRef>) {
        match body {
            BodyTemplate::Constant(_) => {}
            BodyTemplate::Template(template) => files.extend(self.list_encoded_files(template)),
            BodyTemplate::List(items) => {
                for item in items {
                    self.collect_encoded_files(item, files);
                }
            }
            BodyTemplate::Object(fields) => {
                for (_, field) in fields {
                    self.collect_encoded_files(field, files);
                }
            }
            BodyTemplate::Each { item: name, list, item_template } => {
                let Value::List(items) = &*self.resolve_path(list) else { return };
                for item in items {
                    self.with_loop_item(name, item).collect_encoded_files(item_template, files);
                }
            }
        }
    }

    /// Returns the files if `body` is a single placeholder for a file or a list of files.
    pub fn resolve_as_files(&self, body: &BodyTemplate) -> Option<Vec<FileRef>> {
        let BodyTemplate::Template(template) = body else { return None };
        let (path, value_type) = template.as_single_placeholder()?;
        match (&*self.resolve_path(path), value_type.strip_optional()) {
            (Value::File(file), ValueType::File) => Some(vec![file.clone()]),
            (Value::List(items), ValueType::List(item_type)) if **item_type == ValueType::File => {
                items.iter().map(as_file).collect()
            }
            _ => None,
        }
    }

    pub fn render_body(&self, body: &BodyTemplate) -> Result<Json, AttemptError> {
        match body {
            BodyTemplate::Constant(json) => Ok(json.clone()),
            BodyTemplate::Template(template) => self.render_json(template),
            BodyTemplate::List(items) => items.iter().map(|item| self.render_body(item)).collect(),
            // Omit absent fields instead of sending null, which many APIs interpret as "clear this field".
            BodyTemplate::Object(fields) => fields
                .iter()
                .filter(|(_, field)| !matches!(field, BodyTemplate::Template(template) if self.should_omit(template)))
                .map(|(name, field)| Ok((name.clone(), self.render_body(field)?)))
                .collect::<Result<Map<_, _>, _>>()
                .map(Json::Object),
            BodyTemplate::Each { item: name, list, item_template } => match &*self.resolve_path(list) {
                Value::List(items) => {
                    items.iter().map(|item| self.with_loop_item(name, item).render_body(item_template)).collect()
                }
                _ => Err(AttemptError::new_not_sent(format!("{list} is missing"))),
            },
        }
    }
}

fn as_file(value: &Value) -> Option<FileRef> {
    if let Value::File(file) = value { Some(file.clone()) } else { None }
}
