use secrecy::ExposeSecret;
use tramline_compiler::{CompileOutput, Diagnostic, SourceFile};

use super::Settings;

fn parse_settings(text: &str) -> (Settings, Vec<Diagnostic>) {
    let source = SourceFile { path: "tramline.toml".into(), text: text.into() };
    let mut diagnostics = Vec::new();
    let settings = Settings::parse(&source, &CompileOutput::default(), &mut diagnostics).unwrap();
    (settings, diagnostics)
}

fn format_diagnostic(diagnostic: &Diagnostic) -> String {
    let Diagnostic { line, column, width, message, help, .. } = diagnostic;
    format!("{line}:{column}+{} {message} | {}\n", width.max(&1), help.as_deref().unwrap())
}

/// Each case in `errors.txt` is `###`, a settings file, `---`, and a line for each expected diagnostic:
/// `line:column+width message | help`.
#[test]
fn invalid_settings_are_reported_with_span_and_help() {
    for case in include_str!("errors.txt").split("###\n").skip(1) {
        let (text, expected) = case.split_once("\n---\n").unwrap();
        let actual: String = parse_settings(text).1.iter().map(format_diagnostic).collect();
        assert_eq!(actual, expected, "{text}");
    }
}

#[test]
fn misspelled_key_has_a_suggestion() {
    let (_, diagnostics) = parse_settings("[business]\nnmae = 'Shop'");
    assert_eq!(diagnostics[0].suggestion.as_deref(), Some("name"));
}

#[test]
fn transcription_uses_model_api_key_only_on_model_host() {
    let get_api_key = |transcription_lines: &str| {
        let text = format!("[model]\napi_key = 'model'\n[transcription]\nname = 'a'\n{transcription_lines}");
        let config = parse_settings(&text).0.build_transcription_config().unwrap();
        config.api_key.map(|api_key| api_key.expose_secret().to_owned())
    };
    assert_eq!(get_api_key("").as_deref(), Some("model"));
    assert_eq!(get_api_key("api_key = 'own'").as_deref(), Some("own"));
    assert_eq!(get_api_key("base_url = 'https://other.example'"), None);
}

#[test]
fn money_inside_a_list_requires_a_currency() {
    for (return_type, expected_codes) in [("list of money", &["no-currency"][..]), ("list of number", &[])] {
        let text = format!("[read.prices]\nreturns = '{return_type}'\nget = 'https://shop.example/prices'");
        let compiled = tramline_compiler::compile(Some(&SourceFile { path: "actions.toml".into(), text }), &[]);
        let mut diagnostics = Vec::new();
        let source = SourceFile { path: "tramline.toml".into(), text: String::new() };
        Settings::parse(&source, &compiled, &mut diagnostics).unwrap();
        assert_eq!(diagnostics.iter().map(|diagnostic| diagnostic.code).collect::<Vec<_>>(), expected_codes);
    }
}
