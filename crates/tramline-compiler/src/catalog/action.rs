//! Parses one `[read.name]` or `[write.name]` section: its signature and, for a write, its options.

use std::collections::{BTreeMap, BTreeSet};

use tramline_types::{
    graph::{
        Action, ActionAccess, ActionProtocol, ActionTransport, AuthSpec, DatabaseSpec, IDEMPOTENCY_KEY, NoRowBehavior,
        Policy, WriteOptions,
    },
    value::{Period, TextTemplate, ValueType},
};

use super::{
    http,
    parser::CatalogParser,
    placeholders::{PlaceholderScope, TemplateUsage},
    sql,
    toml_tree::TomlEntry,
    types::TypeDeclarations,
};

const MAX_TIMEOUT_SECONDS: i64 = 120;

#[derive(Clone, Copy, PartialEq)]
pub enum ActionSectionKind {
    Read,
    Write,
}

/// Declarations shared by all actions. An inner `None` is a section whose error is already reported.
pub struct CatalogDefaults {
    pub declarations: TypeDeclarations,
    pub auth: BTreeMap<String, Option<AuthSpec>>,
    pub database: Option<Option<DatabaseSpec>>,
}

pub fn parse_action(
    parser: &mut CatalogParser,
    defaults: &CatalogDefaults,
    kind: ActionSectionKind,
    name: &str,
    entry: &TomlEntry,
) -> Option<Action> {
    let initial_error_count = parser.error_count();
    let mut keys = vec!["inputs", "returns", "errors", "timeout", "policy", "sql"];
    keys.extend(match kind {
        ActionSectionKind::Read => &["fresh_for"][..],
        ActionSectionKind::Write => &["confirm", "internal", "idempotent", "once_per", "destructive"],
    });
    keys.extend(http::METHODS);
    if entry.get("sql").is_none() {
        keys.extend(http::KEYS);
    }
    parser.validate_keys(entry, &keys);

    let declarations = &defaults.declarations;
    let input_entries = parser.list_named_entries(entry.get("inputs"));
    let inputs: Vec<(String, ValueType)> = input_entries
        .iter()
        .filter_map(|(name, input)| Some((name.clone(), declarations.parse_item_type(parser, input)?)))
        .collect();
    let returns = match kind {
        ActionSectionKind::Read => parser.require_entry(entry, "returns", "\"text\""),
        ActionSectionKind::Write => entry.get("returns"),
    };
    let returns = returns.and_then(|returns| declarations.parse_item_type(parser, returns));

    let mut scope = PlaceholderScope {
        names: inputs.clone(),
        is_incomplete: inputs.len() < input_entries.len(),
        ..PlaceholderScope::empty(declarations)
    };
    let access = match kind {
        ActionSectionKind::Read => {
            ActionAccess::Read { ttl: entry.get("fresh_for").and_then(|period| parser.parse_period(period)) }
        }
        ActionSectionKind::Write => {
            let write = parse_write_options(parser, &scope, entry);
            scope.names.insert(0, (IDEMPOTENCY_KEY.into(), ValueType::Text));
            ActionAccess::Write(write)
        }
    };
    let timeout = entry.get("timeout").and_then(|period| parse_timeout(parser, period));
    let policy =
        entry.get("policy").and_then(|policy| Some(Policy { text: parser.parse_text(policy)?.into(), version: None }));
    let protocol = parse_protocol(parser, defaults, &scope, kind, entry)?;

    let mut value_types = inputs.iter().map(|(_, value_type)| value_type).chain(&returns);
    let is_valid = parser.error_count() == initial_error_count
        && !value_types.any(|value_type| declarations.is_invalid(value_type));
    let errors = collect_error_names(&protocol);
    if !is_valid {
        return None;
    }
    Some(Action {
        name: name.into(),
        inputs,
        returns,
        errors,
        access,
        policy,
        transport: ActionTransport { protocol, timeout },
    })
}

fn parse_write_options(parser: &mut CatalogParser, scope: &PlaceholderScope, entry: &TomlEntry) -> WriteOptions {
    match (entry.get("confirm"), parser.parse_flag(entry.get("internal"))) {
        (None, false) => {
            let help = "Add the question that the customer must say yes to, such as: confirm = \"Cancel your order?\". \
                        If the write changes nothing for the customer, add: internal = true";
            parser.report_error(
                &entry.key_span,
                "missing-confirm",
                format!("the write `{}` has no `confirm`", entry.key),
                help,
            );
        }
        (Some(confirm), true) => {
            let help = "Remove `internal` to ask the customer first, or remove `confirm`.";
            parser.report_error(&confirm.key_span, "conflicting-keys", "an internal write is never confirmed", help);
        }
        _ => {}
    }
    let [confirm, once_per] =
        ["confirm", "once_per"].map(|key| scope.parse_text_template(parser, entry.get(key)?, TemplateUsage::Exact));
    if let (Some(template), Some(confirm_entry)) = (&confirm, entry.get("confirm")) {
        warn_about_unconfirmed_inputs(parser, scope, template, confirm_entry);
    }
    let is_non_destructive = entry.get("destructive").is_some() && !parser.parse_flag(entry.get("destructive"));
    WriteOptions { confirm, is_idempotent: parser.parse_flag(entry.get("idempotent")), once_per, is_non_destructive }
}

/// Warns about each amount, date or time input that `confirm` omits: the customer cannot agree to a value that was
/// never shown.
fn warn_about_unconfirmed_inputs(
    parser: &mut CatalogParser,
    scope: &PlaceholderScope,
    confirm: &TextTemplate,
    confirm_entry: &TomlEntry,
) {
    for (name, value_type) in &scope.names {
        let is_amount_or_time = matches!(
            value_type,
            ValueType::Money | ValueType::MinorUnits | ValueType::Date | ValueType::Time | ValueType::Datetime
        );
        if is_amount_or_time && confirm.iter_placeholders().all(|path| path.root != *name) {
            let message = format!("the customer says yes without seeing `{name}`");
            parser.report_warning(
                &confirm_entry.span,
                "unconfirmed-input",
                message,
                format!("Put {{{name}}} in the question."),
            );
        }
    }
}

fn parse_timeout(parser: &mut CatalogParser, entry: &TomlEntry) -> Option<Period> {
    let period = parser.parse_period(entry)?;
    if (1..=MAX_TIMEOUT_SECONDS).contains(&period.to_duration().as_secs()) {
        Some(period)
    } else {
        parser.report_expected(entry, "from 1 second to 2 minutes", "\"20 seconds\"")
    }
}

fn parse_protocol(
    parser: &mut CatalogParser,
    defaults: &CatalogDefaults,
    scope: &PlaceholderScope,
    kind: ActionSectionKind,
    entry: &TomlEntry,
) -> Option<ActionProtocol> {
    let mut protocol_entries = http::METHODS.iter().chain(&["sql"]).filter_map(|key| entry.get(key));
    let Some(protocol_entry) = protocol_entries.next() else {
        let message = format!("`{}` does not say where to go", entry.key);
        let help = "Add one of get, post, put, patch or delete with a URL, or sql with a statement.";
        parser.report_error(&entry.key_span, "missing-key", message, help);
        return None;
    };
    if let Some(second) = protocol_entries.next() {
        let message = format!("`{}` has both `{}` and `{}`", entry.key, protocol_entry.key, second.key);
        parser.report_error(&second.key_span, "conflicting-keys", message, "Keep one, or make two actions.");
    }
    if protocol_entry.key.eq_ignore_ascii_case("sql") {
        sql::parse_sql(parser, defaults, scope, kind, entry, protocol_entry).map(ActionProtocol::Sql)
    } else {
        http::parse_http(parser, defaults, scope, kind, entry, protocol_entry)
            .map(|http| ActionProtocol::Http(Box::new(http)))
    }
}

fn collect_error_names(protocol: &ActionProtocol) -> BTreeSet<String> {
    match protocol {
        ActionProtocol::Http(http) => http.errors.iter().map(|error| error.name.clone()).collect(),
        ActionProtocol::Sql(sql) => {
            let no_row_errors = sql.statements.iter().filter_map(|statement| match &statement.if_no_row {
                NoRowBehavior::Fail(name) => Some(name),
                NoRowBehavior::Default | NoRowBehavior::Continue => None,
            });
            sql.errors.iter().map(|(name, _)| name).chain(no_row_errors).cloned().collect()
        }
    }
}
