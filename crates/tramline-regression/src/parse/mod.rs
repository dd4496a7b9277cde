//! Parses case files, resolving every name against the workspace. Each line is a keyword, a colon and a value.
//!
//! To add a kind of line, add an entry to `keywords::LINE_SPECS`.

mod error;
mod expect;
mod external;
mod inputs;
mod keywords;
mod model;
mod names;
mod path;
mod setup;
mod skill;

use std::collections::BTreeSet;

use tramline_compiler::{Diagnostic, SourceFile};

use super::{
    CaseSuite, TestTarget,
    case::{ActionStub, Case, CaseInput, CaseSetup, CaseTurn, Located},
    literal::{normalize_quotes, normalize_text},
};
pub use error::CaseParseError;
use error::CaseParseResult;
pub use external::parse_external_request;
pub use inputs::parse_attachment;
use keywords::{CaseLineKind, LineSpec};

/// A file with this name contains the setup for its directory and all subdirectories.
const SETUP_FILE_NAME: &str = "setup.txt";
const MAX_TURNS: usize = 500;

/// The context in which a line's names are resolved.
#[derive(Clone)]
struct CaseScope<'a> {
    target: TestTarget<'a>,
    /// The `.json` files in the cases directory, which may be exported skills.
    skill_exports: &'a [SourceFile],
    /// The procedure most recently named in the case. A step number with no procedure refers to it.
    current_procedure: Option<String>,
}

struct CaseLine {
    number: usize,
    text: String,
    /// The rows of the table that follows the line.
    table_rows: Vec<String>,
}

struct CaseParser<'a> {
    scope: CaseScope<'a>,
    case: Case,
    /// Stubs that apply from the next turn.
    pending_stubs: Vec<ActionStub>,
}

impl CaseSuite {
    pub fn parse(sources: Vec<SourceFile>, target: TestTarget) -> Self {
        let mut suite = Self::default();
        let (skill_exports, sources): (Vec<_>, Vec<_>) =
            sources.into_iter().partition(|source| source.path.to_lowercase().ends_with(".json"));
        let scope = CaseScope { target, skill_exports: &skill_exports, current_procedure: None };
        let mut sorted_sources: Vec<&SourceFile> = sources.iter().collect();
        sorted_sources.sort_by_key(|source| get_setup_directory(source).map_or(usize::MAX, str::len));
        let mut directory_defaults: Vec<(&str, Case)> = Vec::new();
        for source in sorted_sources {
            let inherited = directory_defaults.iter().rfind(|(directory, _)| source.path.starts_with(directory));
            let mut defaults = Case {
                file: source.path.clone(),
                line: 1,
                name: String::new(),
                setup: CaseSetup::default(),
                turns: Vec::new(),
                diagnostics: Vec::new(),
            };
            if let Some((_, parent)) = inherited {
                defaults.setup.clone_from(&parent.setup);
                defaults.diagnostics.clone_from(&parent.diagnostics);
            }
            let defaults = suite.parse_file(source, defaults, &scope);
            if let Some(directory) = get_setup_directory(source) {
                directory_defaults.push((directory, defaults));
            }
        }
        Self { sources, ..suite }
    }

    /// Adds the file's cases, and returns `defaults` updated with the lines before the first case.
    fn parse_file(&mut self, source: &SourceFile, defaults: Case, scope: &CaseScope) -> Case {
        let lines = split_lines(&source.text);
        let (preamble, case_lines) = lines.split_at(lines.iter().position(is_case_header).unwrap_or(lines.len()));
        let inherited_count = defaults.diagnostics.len();
        let defaults = CaseParser::parse_case(defaults, preamble, scope);
        self.diagnostics.extend(defaults.diagnostics.iter().skip(inherited_count).cloned());
        if case_lines.is_empty()
            && get_setup_directory(source).is_none()
            && defaults.diagnostics.len() == inherited_count
        {
            let help =
                format!("Start one with `Case:` and its name. Set-up for a whole folder goes in {SETUP_FILE_NAME}.");
            self.diagnostics.push(CaseParseError::new("this file has no case", help).into_diagnostic(
                &source.path,
                1,
                "",
            ));
        }
        let mut names = BTreeSet::new();
        for lines in case_lines.chunk_by(|_, next| !is_case_header(next)) {
            let header = &lines[0];
            let mut case = CaseParser::parse_case(Case { line: header.number, ..defaults.clone() }, lines, scope);
            let has_unique_name = names.insert(normalize_text(&case.name));
            if case.diagnostics.is_empty()
                && let Err(error) = validate_case(&case, has_unique_name)
            {
                case.diagnostics.push(error.into_diagnostic(&source.path, header.number, &header.text));
            }
            self.cases.push(case);
        }
        defaults
    }
}

/// Reports a file that contains cases but has the wrong extension, so that they are not silently skipped.
pub fn check_misnamed_file(source: &SourceFile) -> Option<Diagnostic> {
    if source.path.to_lowercase().ends_with("/readme.md") {
        return None;
    }
    let header = split_lines(&source.text).into_iter().find(is_case_header)?;
    let error = CaseParseError::new(
        "cases are read only from .txt files",
        "Save this file as plain text, with .txt on its name.",
    );
    Some(error.into_diagnostic(&source.path, header.number, &header.text))
}

fn is_case_header(line: &CaseLine) -> bool {
    line.text.split_once(':').is_some_and(|(keyword, _)| normalize_text(keyword) == "case")
}

fn get_setup_directory(source: &SourceFile) -> Option<&str> {
    let (directory, name) = source.path.split_at(source.path.rfind('/').map_or(0, |slash| slash + 1));
    name.eq_ignore_ascii_case(SETUP_FILE_NAME).then_some(directory)
}

fn validate_case(case: &Case, has_unique_name: bool) -> CaseParseResult<()> {
    if !has_unique_name {
        Err(CaseParseError::new(
            "an earlier case in this file has the same name",
            "Say in the name what sets this one apart.",
        ))
    } else if case.turns.len() > MAX_TURNS {
        Err(CaseParseError::new(format!("this case has more than {MAX_TURNS} turns"), "Split it into several."))
    } else if case.turns.iter().all(|turn| turn.expectations.is_empty()) {
        let help = "Under each message, write what the procedure should do, such as `path: refund 1, 2`.";
        Err(CaseParseError::new("this case expects nothing", help))
    } else {
        Ok(())
    }
}

fn split_lines(text: &str) -> Vec<CaseLine> {
    let mut lines: Vec<CaseLine> = Vec::new();
    for (number, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(normalize_quotes)) {
        match (text.trim().chars().next(), lines.last_mut()) {
            (None | Some('#'), _) => {}
            (Some('|'), Some(previous_line)) => previous_line.table_rows.push(text),
            _ => lines.push(CaseLine { number, text, table_rows: Vec::new() }),
        }
    }
    lines
}

impl<'a> CaseParser<'a> {
    fn parse_case(case: Case, lines: &[CaseLine], scope: &CaseScope<'a>) -> Case {
        let mut parser = Self { scope: scope.clone(), case, pending_stubs: Vec::new() };
        for line in lines {
            if let Err(error) = parser.parse_line(line) {
                parser.case.diagnostics.push(error.into_diagnostic(&parser.case.file, line.number, &line.text));
            }
        }
        if !parser.pending_stubs.is_empty()
            && let Some(last) = lines.last()
        {
            let error = CaseParseError::new(
                "no turn follows this case's last `Given:`",
                "Put it above the message that it is for.",
            );
            parser.case.diagnostics.push(error.into_diagnostic(&parser.case.file, last.number, &last.text));
        }
        parser.case
    }

    fn parse_line(&mut self, line: &CaseLine) -> CaseParseResult<()> {
        let (raw_keyword, value) = line.text.split_once(':').unwrap_or((&line.text, ""));
        let raw_keyword = normalize_text(raw_keyword);
        let value = value.trim();
        let continued_keyword = raw_keyword.strip_prefix("and ");
        let has_and_prefix = continued_keyword.is_some();
        let &LineSpec { keyword, example, kind } =
            keywords::resolve_keyword(continued_keyword.unwrap_or(&raw_keyword))?;
        if matches!(kind, CaseLineKind::Input(_) | CaseLineKind::ExternalRequest(_))
            && !has_and_prefix
            && !self.case.name.is_empty()
        {
            let stubs = std::mem::take(&mut self.pending_stubs);
            self.case.turns.push(CaseTurn { line: line.number, stubs, ..CaseTurn::default() });
        }
        if matches!(kind, CaseLineKind::Case) {
            self.case.name = if value.is_empty() { format!("line {}", line.number) } else { value.to_owned() };
        }
        if value.is_empty() {
            let help = format!("Fill it in, as in `{keyword}: {example}`.");
            return Err(CaseParseError::new(format!("`{keyword}:` is left blank"), help));
        }
        if !line.table_rows.is_empty() && !matches!(kind, CaseLineKind::Stub) {
            return Err(CaseParseError::new(
                "a table cannot follow this line",
                "It goes under a line such as `Given: orders returns`.",
            ));
        }
        match (kind, self.case.turns.last_mut()) {
            (CaseLineKind::Case, _) => {}
            (CaseLineKind::Setup(apply_setting), None) => apply_setting(&mut self.case.setup, value)?,
            (CaseLineKind::Skill, None) => self.case.setup.skills.push(skill::load_exported_skill(&self.scope, value)?),
            (CaseLineKind::Setup(_) | CaseLineKind::Skill, Some(_)) => {
                return Err(CaseParseError::new(
                    format!("`{keyword}:` comes too late"),
                    "Put it above the case's first message.",
                ));
            }
            (CaseLineKind::Stub, None) => {
                self.case.setup.stubs.push(setup::parse_stub(&self.scope, value, &line.table_rows)?)
            }
            (CaseLineKind::Stub, Some(_)) => {
                self.pending_stubs.push(setup::parse_stub(&self.scope, value, &line.table_rows)?)
            }
            (_, None) if self.case.name.is_empty() => {
                return Err(CaseParseError::new("this line is in no case", "Above it, write `Case:` and a name."));
            }
            (_, None) => {
                return Err(CaseParseError::new(
                    "this line is under no message",
                    "Above it, write `Customer:` and a message.",
                ));
            }
            (CaseLineKind::Input(parse), Some(turn)) => inputs::add_input(turn, parse(value)?, line.text.trim())?,
            (CaseLineKind::ExternalRequest(parse), Some(turn)) => {
                let request = parse(&self.scope, value, self.case.setup.clock)?;
                inputs::add_input(turn, CaseInput::ExternalRequest(request), line.text.trim())?;
            }
            (CaseLineKind::InputModifier(apply_modifier), Some(turn)) => apply_modifier(turn, value)?,
            (CaseLineKind::ModelStub(_), _) if !self.case.setup.has_model => {
                return Err(CaseParseError::new(
                    "this case has no model to answer",
                    "Remove this line, or `Model: none`.",
                ));
            }
            (CaseLineKind::ModelStub(parse), Some(turn)) => {
                turn.model_stubs.push(Located { line: line.number, value: parse(&self.scope, value)? });
            }
            (CaseLineKind::Expectation(parse), Some(turn)) => {
                turn.add_expectation(line.number, parse(&mut self.scope, value)?);
            }
        }
        Ok(())
    }
}
