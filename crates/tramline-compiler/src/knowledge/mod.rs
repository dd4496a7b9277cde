//! Compiles `knowledge/`: each section of a Markdown file becomes a procedure that sends the section's text and ends. A
//! section is therefore matched, published, traced and tested like any other procedure.

mod sections;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use tramline_types::{
    graph::{Graph, Node, Op, StepLabel, Version},
    value::TextTemplatePart,
};

use super::{
    CompileOutput, CompiledProcedure, Diagnostic, Help, Severity, SourceFile, SourceMap, document::normalize_name,
};
use sections::KnowledgeSection;

/// WhatsApp's maximum message length. A longer answer is sent as several messages.
const MAX_MESSAGE_CHARS: usize = 4096;
const MAX_ANSWER_CHARS: usize = 4 * MAX_MESSAGE_CHARS;
const MAX_SECTIONS: usize = 2000;
/// The length of the answer prefix that describes a section with no `When:` to `dispatch`.
const MAX_SUMMARY_CHARS: usize = 160;

/// An error that is reported at a section's heading.
struct SectionError {
    code: &'static str,
    message: String,
    help: Help,
}

impl CompileOutput {
    /// Adds the sections of `files` as procedures, along with their diagnostics.
    pub fn add_knowledge(&mut self, files: &[SourceFile]) {
        let all_sections = files
            .iter()
            .flat_map(|file| sections::parse_sections(file).into_iter().map(move |section| (file, section)));
        for (index, (file, section)) in all_sections.enumerate() {
            let build_diagnostic =
                |code, message: String| Diagnostic::from_span(file, section.heading.clone(), code, message);
            if index == MAX_SECTIONS {
                let diagnostic =
                    build_diagnostic("too-large", format!("there are more than the limit of {MAX_SECTIONS} sections"));
                return self.diagnostics.push(diagnostic.with_help("Look the rest up with a `/read`."));
            }
            match self.compile_section(file, &section) {
                Ok(procedure) => {
                    self.procedures.insert(procedure.graph.name.clone(), procedure);
                }
                Err(SectionError { code, message, help }) => {
                    self.diagnostics.push(build_diagnostic(code, message).with_help(help))
                }
            }
            if (MAX_MESSAGE_CHARS + 1..=MAX_ANSWER_CHARS).contains(&section.count_chars()) {
                let diagnostic = build_diagnostic(
                    "long-answer",
                    format!("this answer has more than {MAX_MESSAGE_CHARS} characters"),
                );
                let help = "It is sent as several messages. Split it under more headings.";
                self.diagnostics.push(diagnostic.with_help(help).with_severity(Severity::Warning));
            }
        }
    }

    /// Yields the procedures that are knowledge sections.
    pub fn iter_knowledge(&self) -> impl Iterator<Item = (String, CompiledProcedure)> {
        self.procedures
            .iter()
            .filter(|(_, procedure)| procedure.graph.is_knowledge())
            .map(|(name, procedure)| (name.clone(), procedure.clone()))
    }

    fn compile_section(
        &self,
        file: &SourceFile,
        section: &KnowledgeSection,
    ) -> Result<CompiledProcedure, SectionError> {
        let words = section.title.replace(|character: char| !character.is_alphanumeric(), " ");
        let name = format!("{}{}", Graph::KNOWLEDGE_PREFIX, normalize_name(&words));
        let build_error =
            |code, message: &str, help: &str| Err(SectionError { code, message: message.into(), help: help.into() });
        if let Some(other) = self.procedures.get(&name) {
            let message = format!("{}, line {} has the same heading", other.source_map.file, other.get_step_line(1));
            return build_error("duplicate-name", &message, "Say in each heading what sets it apart.");
        } else if words.trim().is_empty() {
            return build_error("bad-heading", "this heading has no words", "Write what customers would ask about.");
        } else if section.answer.is_empty() {
            return build_error("no-answer", "this section has no answer", "Write it below, without a `>` before it.");
        } else if section.count_chars() > MAX_ANSWER_CHARS {
            let message = format!("this answer has more than the limit of {MAX_ANSWER_CHARS} characters");
            return build_error("too-large", &message, "Split it under more headings.");
        } else if let Some(url) = &section.invalid_image_url {
            let help = "Put the picture on the web, and give its address, starting with https://.";
            return build_error("bad-address", &format!("WhatsApp cannot fetch the picture `{url}`"), help);
        }
        // The header lines have the same meaning as in a procedure, so they are compiled as the header of a stub
        // procedure.
        let stub = SourceFile { path: file.path.clone(), text: format!("# Section\n{}\n1. /end\n", section.header) };
        let stub = CompileOutput::default().compile_standalone(&stub).map_err(|diagnostics| {
            let (message, help) = match diagnostics.into_iter().find(Diagnostic::is_error) {
                Some(error) => {
                    (error.message, Help { text: error.help.unwrap_or_default(), suggestion: error.suggestion })
                }
                None => Default::default(),
            };
            SectionError { code: "bad-header", message, help }
        })?;
        let step = StepLabel { number: 1, name: None };
        let graph = Graph {
            name,
            title: section.title.clone(),
            when: stub.graph.when.clone().or_else(|| Some(format!("{}: {}", section.title, section.build_summary()))),
            nodes: vec![Node::Instruction { step, ops: section.answer.clone(), next: 1 }, Node::End],
            ..(*stub.graph).clone()
        };
        let version = Version::from_canonical_json(&graph.to_canonical_json());
        Ok(CompiledProcedure::from_section(Arc::new(graph), version, &file.path, section.line))
    }
}

impl CompiledProcedure {
    /// The source map assigns the whole section to `line`, the line of its heading.
    pub fn from_section(graph: Arc<Graph>, version: Version, file: &str, line: usize) -> Self {
        let steps = BTreeMap::from([(1, line..line + 1)]);
        let nodes = vec![vec![line], Vec::new()];
        Self { graph, version, source_map: SourceMap { file: file.to_owned(), steps, nodes } }
    }
}

impl KnowledgeSection {
    fn iter_texts(&self) -> impl Iterator<Item = &str> {
        let parts = self.answer.iter().flat_map(|op| if let Op::Say(text) = op { &text.template.0[..] } else { &[] });
        parts.filter_map(|part| if let TextTemplatePart::Text(text) = part { Some(text.as_str()) } else { None })
    }

    fn count_chars(&self) -> usize {
        self.iter_texts().map(|text| text.chars().count()).sum()
    }

    fn build_summary(&self) -> String {
        let words = self.iter_texts().flat_map(str::split_whitespace).take(MAX_SUMMARY_CHARS);
        words.collect::<Vec<_>>().join(" ").chars().take(MAX_SUMMARY_CHARS).collect()
    }
}
