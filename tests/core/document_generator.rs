//! Generates random workspaces from `grammar.txt`. The generator injects errors on purpose, and only the steps that the
//! compiler accepts are kept.

use std::{collections::BTreeMap, sync::LazyLock};

use fastrand::Rng;
use tramline_compiler::{CompileOutput, Severity, SourceFile, compile};

/// The grammar rules that may be substituted for each other to inject a type error.
const VALUE_RULES: [&str; 12] =
    ["number", "money", "date", "time", "datetime", "duration", "text", "status", "order", "orders", "line", "lines"];
const MAX_DEPTH: usize = 9;
const MAX_ATTEMPTS_PER_STEP: usize = 4;

/// The fixed beginning of a document.
struct DocumentSkeleton {
    name: &'static str,
    header: &'static str,
    first_step: &'static str,
    /// The name and type of each variable that `header` and `first_step` set.
    variables: &'static [(&'static str, &'static str)],
    /// The number of steps to generate after `first_step`.
    step_count: usize,
}

const SKELETONS: [DocumentSkeleton; 4] = [
    DocumentSkeleton {
        name: "identify",
        header: "Returns: @who\nRemember: 30 minutes\nAttempts: 3 per day",
        first_step: "\"PIN?\"  /ask secret @once\n   /read account for @once -> @account\n   \
                     If @account failed with wrong_pin:\n     /goto step 1\n2. /set @who to @account.id",
        variables: &[],
        step_count: 0,
    },
    DocumentSkeleton {
        name: "helper",
        header: "Needs: @given (number)\nReturns: @word",
        first_step: "/set @word to \"none\"",
        variables: &[("given", "number"), ("word", "text")],
        step_count: 2,
    },
    DocumentSkeleton {
        name: "other",
        header: "Phrases: \"second thing\"",
        first_step: "\"Name?\"  /ask text @who",
        variables: &[("who", "text")],
        step_count: 1,
    },
    DocumentSkeleton {
        name: "first",
        header: "When: it is wanted.\nPhrases: \"first thing\"",
        first_step: "/read orders for @customer.phone -> @all",
        variables: &[("all", "orders")],
        step_count: 6,
    },
];

static GRAMMAR: LazyLock<BTreeMap<&str, Vec<String>>> = LazyLock::new(|| {
    let parse_rule = |text: &'static str| {
        let mut parts = text.trim_end().split("\n| ");
        (parts.next().unwrap(), parts.map(|production| production.replace("\n  ", "\n")).collect())
    };
    String::leak(read_fixture("grammar.txt")).split("\n== ").skip(1).map(parse_rule).collect()
});

pub struct GeneratedWorkspace {
    pub documents: Vec<SourceFile>,
    pub compiled: CompileOutput,
    pub accepted_count: usize,
    pub rejected_count: usize,
}

#[derive(Clone)]
struct Variable {
    name: String,
    type_name: String,
}

#[derive(Clone)]
struct DocumentGenerator {
    rng: Rng,
    /// An error is injected in one of this many choices, on average.
    error_interval: u32,
    in_scope: Vec<Variable>,
    /// Variables that are set somewhere, but not necessarily on every path.
    all_variables: Vec<Variable>,
}

fn read_fixture(file: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/core/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub fn has_warnings(compiled: &CompileOutput) -> bool {
    compiled.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Warning)
}

pub fn generate_workspace(seed: u64) -> GeneratedWorkspace {
    let mut rng = Rng::with_seed(seed);
    let catalog = SourceFile { path: "procedures/actions.toml".into(), text: read_fixture("actions.toml") };
    let error_interval = [5, 12, 60][rng.usize(..3)];
    let should_reject_warnings = rng.u8(..3) > 0;
    let mut generated = GeneratedWorkspace {
        documents: Vec::new(),
        compiled: CompileOutput::default(),
        accepted_count: 0,
        rejected_count: 0,
    };
    for DocumentSkeleton { name, header, first_step, variables, step_count } in SKELETONS {
        let in_scope: Vec<_> = variables
            .iter()
            .map(|(name, type_name)| Variable { name: name.to_string(), type_name: type_name.to_string() })
            .collect();
        let mut generator =
            DocumentGenerator { rng: rng.fork(), error_interval, all_variables: in_scope.clone(), in_scope };
        let mut steps = vec!["\"And so on.\"".to_owned(); step_count];
        let build_source = |steps: &[String]| {
            let steps =
                steps.iter().zip(2..).map(|(step, number)| format!("{number}. {}\n", step.replace('\n', "\n   ")));
            let text = format!("{header}\n\n1. {first_step}\n{}", steps.collect::<String>());
            SourceFile { path: format!("procedures/{name}.md"), text }
        };
        for index in 0..step_count {
            for _ in 0..MAX_ATTEMPTS_PER_STEP {
                let mut candidate = DocumentGenerator { rng: rng.fork(), ..generator.clone() };
                let mut candidate_steps = steps.clone();
                candidate_steps[index] = candidate.expand_rule("step", 0).unwrap();
                let has_call = candidate_steps.iter().any(|step| step.contains("/call"));
                let mut documents = if has_call { generated.documents.clone() } else { Vec::new() };
                documents.push(build_source(&candidate_steps));
                let compiled = std::panic::catch_unwind(|| compile(Some(&catalog), &documents)).unwrap_or_else(|_| {
                    panic!("seed {seed} made the compiler panic:\n{}", build_source(&candidate_steps).text)
                });
                let is_rejected = compiled.has_errors() || (should_reject_warnings && has_warnings(&compiled));
                if !is_rejected {
                    generator = candidate;
                    steps = candidate_steps;
                    generated.accepted_count += 1;
                    break;
                }
                generated.rejected_count += 1;
            }
        }
        generated.documents.push(build_source(&steps));
    }
    generated.compiled = compile(Some(&catalog), &generated.documents);
    assert!(!generated.compiled.has_errors(), "seed {seed}: {:#?}", generated.compiled.diagnostics);
    generated
}

impl DocumentGenerator {
    fn should_inject_error(&mut self) -> bool {
        self.rng.u32(..self.error_interval) == 0
    }

    /// Returns `None` if every attempted production needs an unavailable variable or exceeds `MAX_DEPTH`.
    fn expand_rule(&mut self, name: &str, depth: usize) -> Option<String> {
        let name = if VALUE_RULES.contains(&name) && self.should_inject_error() {
            self.rng.choice(VALUE_RULES)?
        } else {
            name
        };
        let max_attempts = match depth {
            0 => 100,
            1..MAX_DEPTH => 3,
            _ => 0,
        };
        for _ in 0..max_attempts {
            let in_scope_count = self.in_scope.len();
            let variable_count = self.all_variables.len();
            let production = self.rng.choice(&GRAMMAR[name])?;
            if let Some(text) = self.expand_production(production, depth + 1) {
                if name == "block" && !self.should_inject_error() {
                    self.in_scope.truncate(in_scope_count);
                }
                return Some(text);
            }
            self.in_scope.truncate(in_scope_count);
            self.all_variables.truncate(variable_count);
        }
        None
    }

    fn expand_production(&mut self, production: &str, depth: usize) -> Option<String> {
        let mut lines = Vec::new();
        let mut assigned = Vec::<Variable>::new();
        for line in production.lines() {
            let assigned_count = assigned.len();
            let indent = &line[..line.len() - line.trim_start().len()];
            let mut parts = line.split('{');
            let mut text = parts.next()?.to_owned();
            for part in parts {
                let (placeholder, remainder) = match part.split_once('}') {
                    // A brace followed by a space belongs to inline code and is not a placeholder.
                    Some(halves) if !part.starts_with(' ') => halves,
                    _ => {
                        text.extend(["{", part]);
                        continue;
                    }
                };
                text += &match (placeholder.split_at(1), placeholder.parse::<usize>()) {
                    (_, Ok(ordinal)) => format!("@{}", assigned[ordinal - 1].name),
                    (("@", type_name), _) => format!("@{}", self.choose_variable(type_name)?),
                    (("~", type_name), _) => self.choose_variable(type_name)?,
                    (("+", type_name), _) => {
                        assigned.push(Variable {
                            name: self.generate_variable_name(type_name),
                            type_name: type_name.to_owned(),
                        });
                        format!("@{}", assigned.last()?.name)
                    }
                    _ => self.expand_rule(placeholder, depth)?.replace('\n', &format!("\n{indent}")),
                };
                text += remainder;
            }
            for variable in assigned[assigned_count..].iter().filter(|variable| variable.type_name != "once") {
                self.in_scope.push(variable.clone());
                self.all_variables.push(variable.clone());
            }
            lines.push(text);
        }
        Some(lines.join("\n"))
    }

    fn choose_variable(&mut self, type_name: &str) -> Option<String> {
        let should_ignore_scope = self.should_inject_error();
        let should_ignore_type = type_name == "any" || self.should_inject_error();
        let pool = if should_ignore_scope { &self.all_variables } else { &self.in_scope };
        let candidates: Vec<_> =
            pool.iter().filter(|variable| should_ignore_type || variable.type_name == type_name).collect();
        self.rng.choice(candidates).map(|variable| variable.name.clone())
    }

    /// Often reuses an existing name, since paths that merge with different values in one variable exercise the
    /// compiler.
    fn generate_variable_name(&mut self, type_name: &str) -> String {
        if type_name != "once"
            && self.rng.u8(..3) == 0
            && let Some(existing_name) = self.choose_variable(type_name)
        {
            return existing_name;
        }
        format!("{type_name}_{}", self.rng.u16(..))
    }
}
