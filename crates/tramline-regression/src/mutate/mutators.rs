//! Mutation operators: the errors an author might make in a document, one per mutant.

use std::ops::Range;

use tramline_compiler::{CompiledProcedure, ConditionKind};

use crate::{literal::normalize_quotes, path};

/// Pairs of original and replacement text, applied outside quotes.
const REPLACEMENTS: &[(&str, &str)] = &[
    (" is over ", " is at least "),
    (" is at least ", " is over "),
    (" is under ", " is at most "),
    (" is at most ", " is under "),
    (" is more than ", " is less than "),
    (" is less than ", " is more than "),
    (" is before ", " is on or before "),
    (" is after ", " is on or after "),
    (" > ", " >= "),
    (" >= ", " > "),
    (" < ", " <= "),
    (" <= ", " < "),
    (" and ", " or "),
    (" or ", " and "),
    (" && ", " || "),
    (" || ", " && "),
    (" * ", " + "),
    (" + ", " - "),
    (" - ", " + "),
    (" plus ", " minus "),
    (" minus ", " plus "),
    (" times ", " plus "),
    (" pick several ", " pick "),
    (" whole number ", " number "),
    (" or none of these", ""),
];
/// Commands that exit a step, and therefore end their line.
const EXIT_COMMANDS: [&str; 4] = ["/end", "/stop", "/goto", "/handoff"];
const GUARD_HEADERS: [&str; 2] = ["attempts:", "remember:"];

#[derive(Clone, Debug)]
pub struct Mutant {
    pub procedure: String,
    pub file: String,
    pub line: usize,
    pub description: String,
    /// The full text of the mutated document.
    pub text: String,
}

/// Generates the mutants of one procedure. Line numbers are 1-based.
struct Mutator<'a> {
    procedure: &'a CompiledProcedure,
    lines: Vec<String>,
    mutants: Vec<Mutant>,
}

pub fn generate_mutants(procedure: &CompiledProcedure, text: &str) -> Vec<Mutant> {
    let mut mutator = Mutator { procedure, lines: text.lines().map(normalize_quotes).collect(), mutants: Vec::new() };
    let conditions = procedure.list_conditions();
    for line_number in 1..procedure.source_map.steps.values().map(|lines| lines.start).min().unwrap_or_default() {
        if GUARD_HEADERS.iter().any(|guard| mutator.get_line(line_number).to_lowercase().starts_with(guard)) {
            mutator.drop_line(line_number);
        }
    }
    for (&step, lines) in &procedure.source_map.steps {
        mutator.add_mutant(lines.clone(), Vec::new(), format!("drop step {step}"));
        mutator.swap_arms(step);
        for line_number in lines
            .clone()
            .filter(|line_number| procedure.source_map.nodes.iter().flatten().any(|node_line| node_line == line_number))
        {
            match conditions.iter().find(|condition| condition.line == line_number).map(|condition| condition.kind) {
                // Offline, the case's stub supplies the result regardless of the sentence.
                Some(ConditionKind::Judged) => {}
                Some(ConditionKind::Rule | ConditionKind::Code) => {
                    mutator.negate_condition(line_number);
                    mutator.mutate_operators_and_numbers(line_number, 0);
                }
                None => mutator.mutate_commands(line_number, line_number > lines.start),
            }
        }
    }
    mutator.mutants
}

impl Mutator<'_> {
    fn get_line(&self, line_number: usize) -> &str {
        self.lines.get(line_number.wrapping_sub(1)).map_or("", String::as_str)
    }

    fn get_indent(&self, line_number: usize) -> usize {
        let line = self.get_line(line_number);
        line.len() - line.trim_start().len()
    }

    fn copy_lines(&self, lines: Range<usize>) -> Vec<String> {
        lines.map(|line_number| self.get_line(line_number).to_owned()).collect()
    }

    /// Returns the line in lower case with quoted text and the step number masked, preserving byte offsets.
    fn mask_line(&self, line_number: usize) -> String {
        let mut masked = String::new();
        let mut is_quoted = false;
        let mut is_leading = true;
        for character in self.get_line(line_number).chars() {
            is_quoted ^= character == '"';
            is_leading &= character.is_ascii_digit() || character == ' ';
            if is_quoted || (is_leading && character != ' ') {
                masked.push_str(&"_".repeat(character.len_utf8()));
            } else {
                masked.push(character.to_ascii_lowercase());
            }
        }
        masked
    }

    fn add_mutant(&mut self, lines: Range<usize>, replacement: Vec<String>, description: String) {
        let text = [self.copy_lines(1..lines.start), replacement, self.copy_lines(lines.end..self.lines.len() + 1)]
            .concat()
            .join("\n");
        let procedure = self.procedure.graph.name.clone();
        let file = self.procedure.source_map.file.clone();
        self.mutants.push(Mutant { procedure, file, line: lines.start, description, text });
    }

    fn replace_range(&mut self, line_number: usize, bytes: Range<usize>, replacement: &str) {
        let mut line = self.get_line(line_number).to_owned();
        let Some(original) = line.get(bytes.clone()).map(str::trim) else { return };
        let description = if replacement.is_empty() {
            format!("drop `{original}`")
        } else {
            format!("`{original}` becomes `{}`", replacement.trim())
        };
        line.replace_range(bytes, replacement);
        self.add_mutant(line_number..line_number + 1, vec![line], description);
    }

    fn drop_line(&mut self, line_number: usize) {
        self.add_mutant(
            line_number..line_number + 1,
            Vec::new(),
            format!("drop `{}`", self.get_line(line_number).trim()),
        );
    }

    fn negate_condition(&mut self, line_number: usize) {
        let masked = self.mask_line(line_number);
        if let (Some(start), Some(end)) = (masked.find("if "), masked.rfind(':')) {
            let condition_range = start + "if ".len()..end;
            let negated =
                format!("not ({})", self.get_line(line_number).get(condition_range.clone()).unwrap_or_default());
            self.replace_range(line_number, condition_range, &negated);
        }
    }

    /// Swaps the bodies of each pair of adjacent arms.
    fn swap_arms(&mut self, step: u32) {
        let arms = path::list_arms(self.procedure, step);

        for (index, first) in arms.iter().enumerate() {
            let Some(second) = arms[index + 1..].iter().find(|candidate| candidate.node == first.node) else {
                continue;
            };
            let is_inside = |line_number: &usize| {
                self.get_indent(*line_number) > self.get_indent(second.line) || self.get_line(*line_number).is_empty()
            };
            let end = (second.line + 1..self.procedure.source_map.steps[&step].end).take_while(is_inside).last();
            let Some(end) = end.map(|last| last + 1) else { continue };
            let first_body = self.copy_lines(first.line + 1..second.line);
            let second_body = self.copy_lines(second.line + 1..end);
            let description =
                format!("swap what is done under `{}` and `{}`", first.format_text(), second.format_text());
            let swapped = [second_body, self.copy_lines(second.line..second.line + 1), first_body].concat();
            self.add_mutant(first.line + 1..end, swapped, description);
        }
    }

    fn mutate_commands(&mut self, line_number: usize, can_drop: bool) {
        let masked = self.mask_line(line_number);
        if can_drop && !masked.trim_end().ends_with(':') {
            self.drop_line(line_number);
        }
        let Some(command_index) = masked.find(" /") else { return };
        for (index, exit) in EXIT_COMMANDS.iter().filter_map(|exit| Some((masked.find(exit)?, *exit))) {
            self.replace_range(line_number, index..masked.len(), "");
            self.replace_range(line_number, index..masked.len(), if exit == "/handoff" { "/end" } else { "/handoff" });
        }
        if let Some(filter_index) = masked.find(" where ") {
            let end = [" or none", " or i don"].iter().find_map(|exit_phrase| masked.find(exit_phrase));
            self.replace_range(line_number, filter_index..end.unwrap_or(masked.len()).max(filter_index), "");
        }
        if !masked.contains("/handoff") {
            self.mutate_operators_and_numbers(line_number, command_index);
        }
    }

    /// From byte `start_index` on, adds a mutant for each match of `REPLACEMENTS`, and for each integer incremented by
    /// one.
    fn mutate_operators_and_numbers(&mut self, line_number: usize, start_index: usize) {
        let masked = self.mask_line(line_number);
        for (original, replacement) in REPLACEMENTS {
            for (index, _) in masked.match_indices(original).filter(|(index, _)| *index >= start_index) {
                self.replace_range(line_number, index..index + original.len(), replacement);
            }
        }
        let mut index = start_index;
        for word in masked[start_index..].split([' ', ':', '`', '[', ']', '(', ')', ',']) {
            if let Ok(number) = word.parse::<u32>() {
                self.replace_range(line_number, index..index + word.len(), &(u64::from(number) + 1).to_string());
            }
            index += word.len() + 1;
        }
    }
}
