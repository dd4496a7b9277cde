//! Generates a catalog from a domain's tools, and a procedure for each write.

use serde_json::Value as Json;
use tramline_types::{
    graph::GroupOperator,
    value::{RecordTypes, ValueType},
};

use super::{
    DependencyTree, ImportedDomain, ImportedTool, RawToolKind, ToolInput,
    format::{format_list, format_numbered_steps, format_title, humanize_name, to_single_line},
};
use crate::{SourceFile, catalog::parse_type};

pub(super) struct ToolResult<'d> {
    pub variable: &'d str,
    pub type_name: &'d str,
}

impl ImportedDomain {
    /// Generates a catalog of every offered tool, each with its policy.
    pub fn generate_catalog(&self) -> SourceFile {
        let mut text = format!("{}\n", self.supplement.catalog);
        for (name, tool) in self.tools.iter().filter(|(_, tool)| tool.is_offered) {
            text += &self.format_action(name, tool);
        }
        SourceFile { path: "procedures/actions.toml".into(), text }
    }

    fn format_action(&self, name: &str, tool: &ImportedTool) -> String {
        let format_entry = |key: &str, value: String| format!("{key} = {}", Json::from(value));
        let format_input_type = |ToolInput { name: input, is_required }: &ToolInput| {
            format_entry(input, format!("{}{}", self.get_input_type(input), if *is_required { "" } else { "?" }))
        };
        let format_body_field = |input: &ToolInput| format_entry(&input.name, format!("{{{}}}", input.name));
        let is_write = tool.kind == RawToolKind::Write;
        let mut lines = vec![
            format!("[{}.{name}]", if is_write { "write" } else { "read" }),
            format!("inputs = {{{} }}", format_list(" ", tool.inputs.iter().map(format_input_type))),
            format_entry("returns", self.get_result(name).type_name.into()),
            format_entry("post", format!("${{{}}}/{name}", Self::URL_VARIABLE)),
            format!("body = {{{} }}", format_list(" ", tool.inputs.iter().map(format_body_field))),
        ];
        if is_write {
            let displayed_inputs = tool.iter_required_inputs().filter(|input| self.get_input_type(input) != "secret");
            let details =
                format_list(": ", displayed_inputs.map(|input| format!("{} {{{input}}}", humanize_name(input))));
            lines.push(format_entry("confirm", format!("{}{details}?", format_title(name))));
        }
        // Include the innate policy, so that the customer is not asked to confirm a write that the tool would reject.
        let innate_policy = if is_write { tool.innate_policy.clone() } else { DependencyTree::ALWAYS };
        let policy = DependencyTree::new_group(GroupOperator::All, vec![tool.policy.clone(), innate_policy]);
        if policy != DependencyTree::ALWAYS {
            lines.push(format_entry("policy", self.format_requirement(&policy, &self.thresholds)));
        }
        lines.join("\n") + "\n\n"
    }

    /// Each generated procedure asks for its write's inputs, and leaves validation to the policy.
    pub(super) fn generate_procedures(&self) -> Vec<SourceFile> {
        let needs_procedure = |(name, tool): &(&String, &ImportedTool)| {
            tool.kind == RawToolKind::Write && tool.is_offered && !self.rules.contains_key(*name)
        };
        let build_document = |(name, tool): (&String, &ImportedTool)| SourceFile {
            path: format!("procedures/{name}.md"),
            text: self.format_procedure(name, tool),
        };
        self.tools.iter().filter(needs_procedure).map(build_document).collect()
    }

    fn format_procedure(&self, name: &str, tool: &ImportedTool) -> String {
        let is_askable = |value_type: &str| {
            parse_type(value_type, &RecordTypes::new())
                .is_ok_and(|value_type| !matches!(value_type, ValueType::List(_)))
        };
        let (header, mut steps) = if tool.iter_required_inputs().all(|input| is_askable(self.get_input_type(input))) {
            let format_question = |input| {
                format!("\"What is the {}?\"  /ask {} @{input}", humanize_name(input), self.get_input_type(input))
            };
            let header = format!("When: the customer wants to {0}.\nPhrases: \"{0}\"\n", humanize_name(name));
            (header, tool.iter_required_inputs().map(format_question).collect())
        } else {
            (self.format_needs_line(tool.iter_required_inputs()), Vec::new())
        };
        let inputs = format_list(" with ", tool.iter_required_inputs().map(|input| format!("{input}: @{input}")));
        let ToolResult { variable: result, type_name } = self.get_result(name);
        steps.push(format!("/write {name}{inputs} -> @{result}"));
        if type_name == "yes/no" {
            steps.push(format!("If not @{result}:\n  /handoff {} answered no", humanize_name(name)));
        }
        steps.push("\"That is done.\"".into());
        format!(
            "# {}\n\n{header}\n> {}\n\n{}",
            format_title(name),
            to_single_line(&tool.description),
            format_numbered_steps(steps)
        )
    }

    /// Formats the header line that declares `inputs`.
    pub fn format_needs_line<'n>(&self, inputs: impl Iterator<Item = &'n str>) -> String {
        let line = format_list("Needs: ", inputs.map(|input| format!("@{input} ({})", self.get_input_type(input))));
        if line.is_empty() { line } else { line + "\n" }
    }

    /// Describes the result of the tool `name`.
    pub(super) fn get_result<'d>(&'d self, name: &'d str) -> ToolResult<'d> {
        let is_read = self.tools.get(name).is_some_and(|tool| tool.kind == RawToolKind::Read);
        match self.supplement.results.get(name) {
            Some((variable, type_name)) => ToolResult { variable, type_name },
            None if is_read && !self.rules.contains_key(name) => ToolResult { variable: name, type_name: "text" },
            None => ToolResult { variable: "answer", type_name: "yes/no" },
        }
    }
}

impl ImportedTool {
    fn iter_required_inputs(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().filter(|input| input.is_required).map(|input| input.name.as_str())
    }
}
