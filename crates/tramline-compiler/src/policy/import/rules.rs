//! Generates rules from a domain's constraints, and requirements from its trees.

use super::{
    DependencyLeaf, DependencyTree, ImportedDomain, ImportedRule, RuleImplementation, Thresholds,
    format::{
        format_description, format_list, format_literal, format_numbered_steps, format_title, humanize_name,
        to_single_line,
    },
};
use crate::SourceFile;

const SESSION_HEADER_LINES: &str = "Remember: 30 minutes\nAttempts: 3 per day\n";

impl ImportedDomain {
    /// Generates one document for each rule.
    pub fn generate_rules(&self) -> Vec<SourceFile> {
        let build_document = |(name, rule): (&String, &ImportedRule)| SourceFile {
            path: format!("procedures/rules/{name}.md"),
            text: self.format_rule(name, rule),
        };
        self.rules.iter().map(build_document).collect()
    }

    /// Formats `tree` as the text after `/require`. `thresholds` become literals, and any other thresholds become
    /// variables.
    pub fn format_requirement(&self, tree: &DependencyTree, thresholds: &Thresholds) -> String {
        tree.format_requirement(&|leaf| {
            let format_argument = |input: &String| match thresholds.get(input) {
                Some(threshold) if !leaf.mapping.contains_key(input) => {
                    format_literal(threshold, self.get_input_type(input))
                }
                _ => format!("@{}", leaf.get_value_name(input)),
            };
            format_list(" for ", self.iter_rule_inputs(leaf).map(format_argument))
        })
    }

    /// Yields the names of the values that `tree` references, including thresholds.
    pub fn iter_value_names<'t>(&'t self, tree: &'t DependencyTree) -> impl Iterator<Item = &'t str> {
        tree.list_leaves()
            .into_iter()
            .flat_map(|leaf| self.iter_rule_inputs(leaf).map(|input| leaf.get_value_name(input)))
    }

    fn iter_rule_inputs(&self, leaf: &DependencyLeaf) -> impl Iterator<Item = &String> {
        self.rules.get(&leaf.name).into_iter().flat_map(|rule| &rule.inputs)
    }

    fn format_rule(&self, name: &str, rule: &ImportedRule) -> String {
        let iter_inputs = || rule.inputs.iter().map(String::as_str);
        let displayed_inputs: Vec<&str> =
            iter_inputs().filter(|input| self.get_input_type(input) != "secret").collect();
        let mut text = format!("# {}\n\n", format_title(name));
        let descriptions =
            [("Rule", "Refusal", Some(&rule.description)), ("Opposite", "Opposite refusal", rule.opposite.as_ref())];
        for (key, refusal_key, description) in descriptions {
            if let Some(description) = description.map(|description| format_description(description, &displayed_inputs))
            {
                text.push_str(&format!(
                    "{key}: {description}\n{refusal_key}: \"Sorry, this is required first. {description}\"\n"
                ));
            }
        }
        let session_lines =
            if matches!(rule.implementation, RuleImplementation::Session(_)) { SESSION_HEADER_LINES } else { "" };
        let mut steps = self.build_evidence_steps(name, rule);
        steps.push(self.build_verdict_step(name, rule));
        format!("{text}{}{session_lines}\n{}", self.format_needs_line(iter_inputs()), format_numbered_steps(steps))
    }

    fn build_evidence_steps(&self, name: &str, rule: &ImportedRule) -> Vec<String> {
        match (self.supplement.evidence.get(name), &rule.implementation) {
            (Some(lines), _) => vec![lines.trim().to_owned()],
            (None, RuleImplementation::Reads { calls, .. }) => {
                calls.iter().map(|call| self.format_read(call)).collect()
            }
            (None, RuleImplementation::Session(call) | RuleImplementation::Answer(call)) => {
                let format_question = |input: &str| {
                    let question = format!(
                        "\"What is your {}?\"  /ask {} @{input}",
                        humanize_name(input),
                        self.get_input_type(input)
                    );
                    format!("{question} or I don't know\nIf @{input} is not known:\n  /fails")
                };
                let prompted_values =
                    self.iter_call_values(call).filter(|value| !rule.inputs.iter().any(|input| input == value));
                prompted_values.map(format_question).chain([self.format_read(call)]).collect()
            }
        }
    }

    fn build_verdict_step(&self, name: &str, rule: &ImportedRule) -> String {
        match (self.supplement.conditions.get(name).map(|condition| to_single_line(condition)), &rule.implementation) {
            (Some(condition), _) if condition == "unknown" => "/unknown".into(),
            (_, RuleImplementation::Reads { is_complete: false, .. })
                if !self.supplement.evidence.contains_key(name) =>
            {
                "/unknown\n> Its recipe needs a tool that is not offered.".into()
            }
            (Some(condition), _) if condition == "judge" => "/verify".into(),
            (Some(condition), _) => format!("/verify {condition}"),
            (None, RuleImplementation::Session(call) | RuleImplementation::Answer(call)) => {
                format!("/verify @{}", self.get_result(&call.name).variable)
            }
            // An incorrect model answer could permit a write, so a model decides a rule only if the author opts in.
            (None, _) => "/unknown\n> Put `/verify` and a test in place of this.".into(),
        }
    }

    fn format_read(&self, call: &DependencyLeaf) -> String {
        let inputs = self.iter_call_inputs(call).map(|input| format!("{input}: @{}", call.get_value_name(input)));
        format!("/read {}{} -> @{}", call.name, format_list(" with ", inputs), self.get_result(&call.name).variable)
    }

    /// Yields the tool inputs that `call` passes: the required ones, and any that it maps.
    fn iter_call_inputs<'c>(&'c self, call: &'c DependencyLeaf) -> impl Iterator<Item = &'c str> {
        let inputs = self.tools.get(&call.name).into_iter().flat_map(|tool| &tool.inputs);
        let passed_inputs = inputs.filter(|input| input.is_required || call.mapping.contains_key(&input.name));
        passed_inputs.map(|input| input.name.as_str())
    }

    /// Yields the names of the values that `call` passes.
    pub(super) fn iter_call_values<'c>(&'c self, call: &'c DependencyLeaf) -> impl Iterator<Item = &'c str> {
        self.iter_call_inputs(call).map(|input| call.get_value_name(input))
    }
}
