//! Parses the `[database]` section, and an action's statements, whose placeholders become bound parameters.

use tramline_types::graph::{DatabaseSpec, NoRowBehavior, RequestTemplate, SqlSpec, SqlStatement};

use super::{
    action::{ActionSectionKind, CatalogDefaults},
    auth, errors,
    parser::{CatalogParser, is_identifier},
    placeholders::PlaceholderScope,
    toml_tree::{TomlEntry, TomlValue},
};

const QUERY_KEYWORDS: [&str; 3] = ["select", "with", "values"];
const MUTATION_KEYWORDS: [&str; 4] = ["insert", "update", "delete", "replace"];

pub fn parse_database(parser: &mut CatalogParser, entry: &TomlEntry) -> Option<DatabaseSpec> {
    parser.validate_keys(entry, &["path", "seed"]);
    let seed = entry.get("seed").and_then(|seed| parser.parse_text(seed)).map(String::from);
    if let Some(path_entry) = entry.get("path")
        && matches!(&path_entry.value, TomlValue::Text(path) if path.contains("://"))
    {
        let help = "Only SQLite is supported. Write a file's path, such as \".tramline/shop.db\".";
        parser.report_error(&path_entry.span, "wrong-value", "the database's `path` is a URL", help);
    }
    Some(DatabaseSpec { path: auth::parse_setting(parser, entry, "path")?, seed })
}

/// `sql_entry` is the value of the action's `sql` key.
pub fn parse_sql(
    parser: &mut CatalogParser,
    defaults: &CatalogDefaults,
    scope: &PlaceholderScope,
    kind: ActionSectionKind,
    entry: &TomlEntry,
    sql_entry: &TomlEntry,
) -> Option<SqlSpec> {
    if defaults.database.is_none() {
        let help = "Add a [database] section with: path = \".tramline/shop.db\"";
        parser.report_error(&sql_entry.key_span, "missing-key", "the catalog names no database", help);
    }
    let errors = errors::parse_sql_errors(parser, entry.get("errors"));
    let entries: Vec<_> = sql_entry
        .as_list()
        .iter()
        .map(|statement_entry| parse_statement_entry(parser, scope, kind, statement_entry))
        .collect();
    let statements = entries.into_iter().collect::<Option<Vec<_>>>()?.concat();
    if statements.is_empty() {
        return parser.report_expected(
            sql_entry,
            "a statement",
            "\"select name from customers where phone = {phone}\"",
        );
    }
    Some(SqlSpec { database: defaults.database.clone()??, statements, errors })
}

/// Parses text, `{ sql = "...", error = "name" }` or `{ sql = "...", optional = true }`.
fn parse_statement_entry(
    parser: &mut CatalogParser,
    scope: &PlaceholderScope,
    kind: ActionSectionKind,
    entry: &TomlEntry,
) -> Option<Vec<SqlStatement>> {
    let mut text_entry = entry;
    let mut if_no_row = NoRowBehavior::Default;
    if let TomlValue::Table(_) = entry.value {
        parser.validate_keys(entry, &["sql", if entry.get("error").is_some() { "error" } else { "optional" }]);
        text_entry = parser.require_entry(entry, "sql", "\"...\"")?;
        if let Some(error) = entry.get("error") {
            let name = Some(parser.parse_text(error)?.to_lowercase()).filter(|name| is_identifier(name));
            if_no_row = NoRowBehavior::Fail(name.or_else(|| parser.report_expected(error, "a name", "\"not_found\""))?);
        } else if parser.parse_flag(entry.get("optional")) {
            if_no_row = NoRowBehavior::Continue;
        }
    }
    let statements = split_statements(parser, scope, text_entry, &if_no_row)?;
    for statement in &statements {
        validate_keyword(parser, kind, text_entry, statement);
    }
    Some(statements)
}

fn validate_keyword(parser: &mut CatalogParser, kind: ActionSectionKind, entry: &TomlEntry, statement: &SqlStatement) {
    let raw_keyword = statement.text.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    let keyword = raw_keyword.to_lowercase();
    let span = parser.find_span(entry, raw_keyword);
    if MUTATION_KEYWORDS.contains(&keyword.as_str()) && kind == ActionSectionKind::Read {
        let message = format!("`{raw_keyword}` changes something, and a read is made without asking the customer");
        parser.report_error(&span, "read-writes", message, "Declare this action under [write.…].");
    } else if !MUTATION_KEYWORDS.contains(&keyword.as_str()) && !QUERY_KEYWORDS.contains(&keyword.as_str()) {
        let help = "An action can select, insert, update and delete. Its statements already share one transaction.";
        parser.report_error(&span, "bad-sql", format!("a statement cannot start with `{raw_keyword}`"), help);
    }
}

/// Splits at semicolons and removes comments. Quoted text is inspected only to reject placeholders, which would not be
/// bound.
fn split_statements(
    parser: &mut CatalogParser,
    scope: &PlaceholderScope,
    entry: &TomlEntry,
    if_no_row: &NoRowBehavior,
) -> Option<Vec<SqlStatement>> {
    let empty_statement = SqlStatement { text: String::new(), parameters: Vec::new(), if_no_row: if_no_row.clone() };
    let mut statements = Vec::new();
    let mut statement = empty_statement.clone();
    let mut is_valid = true;
    let mut remainder = parser.parse_text(entry)?;
    while let Some(first) = remainder.chars().next() {
        let after_first = &remainder[first.len_utf8()..];
        let length_through = |terminator: &str| {
            after_first.find(terminator).map_or(remainder.len(), |offset| first.len_utf8() + offset + terminator.len())
        };
        let (length, text) = match first {
            ';' => {
                statements.push(std::mem::replace(&mut statement, empty_statement.clone()));
                (1, "")
            }
            '-' if after_first.starts_with('-') => (length_through("\n"), " "),
            '/' if after_first.starts_with('*') => (length_through("*/"), " "),
            '\'' | '"' | '`' => {
                let quoted = &remainder[..length_through(&remainder[..1])];
                reject_quoted_placeholder(parser, scope, entry, quoted);
                (quoted.len(), quoted)
            }
            '{' | '$' if remainder.starts_with('{') || after_first.starts_with('{') => {
                let (part, length) = scope.parse_part(parser, entry, remainder);
                is_valid &= part.is_some();
                statement.parameters.push(RequestTemplate(part.into_iter().collect()));
                (length, " ? ")
            }
            '?' | ':' | '@' | '$' if !statement.text.ends_with(char::is_alphanumeric) => {
                let message = format!("nothing would fill this `{first}`");
                parser.report_error(
                    &parser.find_span(entry, &remainder[..1]),
                    "bad-sql",
                    message,
                    "Write an input as {name}.",
                );
                (1, "")
            }
            _ => (first.len_utf8(), &remainder[..first.len_utf8()]),
        };
        statement.text.push_str(text);
        remainder = &remainder[length..];
    }
    statements.push(statement);
    for statement in &mut statements {
        statement.text = statement.text.trim().into();
    }
    statements.retain(|statement| !statement.text.is_empty());
    is_valid.then_some(statements)
}

fn reject_quoted_placeholder(parser: &mut CatalogParser, scope: &PlaceholderScope, entry: &TomlEntry, quoted: &str) {
    if quoted
        .match_indices('{')
        .any(|(offset, _)| scope.starts_with_placeholder(&quoted[offset..]) || quoted[..offset].ends_with('$'))
    {
        let help = "Leave the quotes off: name = {name}. To add text around it, write '%' || {name} || '%'.";
        parser.report_error(&parser.find_span(entry, quoted), "bad-sql", "a hole inside quotes is never filled", help);
    }
}
