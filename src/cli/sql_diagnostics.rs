//! Turns the errors from preparing the catalog's SQL into diagnostics on `actions.toml`.

use std::ops::Range;

use tramline_actions::{ActionError, InvalidAction, validate_actions};
use tramline_compiler::{Diagnostic, Severity, SourceFile};
use tramline_workspace::Workspace;

/// One diagnostic for each statement that does not prepare, in source order.
pub fn check_sql(workspace: &Workspace) -> Vec<Diagnostic> {
    let catalog = &workspace.compiled.catalog;
    let mut actions: Vec<_> =
        catalog.actions.values().filter_map(|action| Some((catalog.sql_spans.get(&action.name)?, &**action))).collect();
    actions.sort_by_key(|(span, _)| span.start);
    let (Some(source), Some((first_span, _))) = (&workspace.catalog, actions.first()) else { return Vec::new() };
    let to_diagnostic = |InvalidAction { action_name, reason, help }| {
        let span = find_error_span(&reason, source, catalog.sql_spans.get(&action_name)?);
        Some(
            Diagnostic::from_span(source, span, "bad-sql", format!("the SQL of `{action_name}` is wrong: {reason}"))
                .with_help(help),
        )
    };
    match validate_actions(actions.iter().map(|(_, action)| *action), &workspace.directory) {
        Ok(errors) => errors.into_iter().filter_map(to_diagnostic).collect(),
        Err(error) => {
            let severity =
                if matches!(error, ActionError::InvalidSeed { .. }) { Severity::Error } else { Severity::Warning };
            let message = format!("no SQL was checked: {error}");
            let diagnostic = Diagnostic::from_span(source, (*first_span).clone(), "unchecked-sql", message);
            vec![diagnostic.with_severity(severity).with_help("See `path` and `seed` under [database].")]
        }
    }
}

/// Returns the span of the word that SQLite's message `reason` names, or else `span`, the action's whole SQL.
fn find_error_span(reason: &str, source: &SourceFile, span: &Range<usize>) -> Range<usize> {
    let word = extract_rejected_word(reason);
    let sql_text = source.text.get(span.clone()).unwrap_or_default();
    let is_word_character = |character: char| character.is_alphanumeric() || character == '_';
    let is_whole_word = |index: &usize| {
        !sql_text[..*index].ends_with(is_word_character)
            && !sql_text[index + word.len()..].starts_with(is_word_character)
    };
    let word_index = sql_text.match_indices(word).map(|(index, _)| index).find(is_whole_word);
    word_index.map_or(span.clone(), |index| span.start + index..span.start + index + word.len())
}

/// SQLite reports the offending token only in its message: quoted (`near "form": syntax error`), or as the last word
/// (`no such column: names`).
fn extract_rejected_word(sqlite_message: &str) -> &str {
    sqlite_message.split('"').nth(1).or_else(|| sqlite_message.rsplit(' ').next()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn diagnostic_points_at_the_word_that_sqlite_rejects() {
        let catalog = "[database]\npath = 'shop.db'\nseed = 'seed.sql'\n\
            [read.x]\nreturns = 'text'\nsql = '''\nselect names, name\nfrom slots'''\n\
            [read.y]\nreturns = 'text'\nsql = 'with x as (select 1) delete from slots returning 1'";
        let directory = tempfile::tempdir().unwrap();
        fs::create_dir(directory.path().join("procedures")).unwrap();
        fs::write(directory.path().join("procedures/actions.toml"), catalog).unwrap();
        fs::write(directory.path().join("seed.sql"), "create table slots (name text)").unwrap();
        let diagnostics = check_sql(&Workspace::load(directory.path()).unwrap());
        let format_diagnostic =
            |diagnostic: &Diagnostic| format!("{}:{} {}", diagnostic.line, diagnostic.column, diagnostic.message);
        let expected = [
            "7:8 the SQL of `x` is wrong: no such column: names",
            "11:7 the SQL of `y` is wrong: a read cannot change the database",
        ];
        assert_eq!(diagnostics.iter().map(format_diagnostic).collect::<Vec<_>>(), expected);
    }
}
