//! Links a workspace's documents: resolves their names, builds the call graph and determines the compilation order.

use std::{collections::BTreeMap, rc::Rc, sync::Arc};

use rustc_hash::FxHashMap;
use tramline_types::graph::{Action, Policy};

use super::{
    CompiledProcedure, Diagnostic, SourceFile,
    catalog::Catalog,
    diagnostic_sink::{DiagnosticSink, Span},
    document::{CommandKeyword, Document, lexer::Lexer, normalize_name},
    editor::CursorQuery,
    lower::{
        self, CompilationUnit, InputTypeHints, LinkedRule, LowerError, LowerResult, Parameter, ProcedureHeader,
        ProcedureSignature, SymbolResolver, SymbolTable, build_error,
    },
    policy::desugar_verify,
    suggest_name,
};

/// The maximum depth of nested calls.
const MAX_CALL_DEPTH: usize = 5;

/// The maximum number of frames under a rule, counting rules, the policies of their reads, and calls.
const MAX_RULE_DEPTH: usize = 20;

/// Derives a procedure's name from its `path`: `procedures/Change address.md` yields `change_address`.
pub fn derive_procedure_name(path: &str) -> String {
    let file = path.rsplit(['/', '\\']).next().unwrap_or(path);
    normalize_name(file.rsplit_once('.').map_or(file, |(stem, _)| stem))
}

pub struct LinkEntry<'s> {
    pub name: String,
    pub source: &'s SourceFile,
    pub document: Document,
    pub header: ProcedureHeader,
}

impl<'s> LinkEntry<'s> {
    pub fn parse(source: &'s SourceFile, catalog: &Catalog) -> (Self, DiagnosticSink<'s>) {
        let mut diagnostics = DiagnosticSink::new(source);
        let mut document = Document::parse(source, &mut diagnostics);
        desugar_verify(&mut document);
        let header =
            ProcedureHeader::parse(&document, &mut SymbolTable::new(catalog, &document.text, &mut diagnostics));
        (Self { name: derive_procedure_name(&source.path), source, document, header }, diagnostics)
    }
}

struct Linker<'l, 's> {
    cursor: Option<&'l mut CursorQuery>,
    catalog: &'l Catalog,
    /// Keyed by normalized name. `None` for an action whose error is already reported.
    actions: FxHashMap<String, Option<&'l Arc<Action>>>,
    entries: &'l [LinkEntry<'s>],
    indexes_by_name: &'l BTreeMap<&'l str, usize>,
    callees: Vec<Vec<usize>>,
    /// The length of the longest call chain from each entry. `None` if the entry reaches a cycle.
    call_depths: Vec<Option<usize>>,
    /// `dependencies` and `dependency_depths` are like `callees` and `call_depths`, but also count required rules and
    /// action policies.
    dependencies: Vec<Vec<usize>>,
    dependency_depths: Vec<Option<usize>>,
    /// An entry's sink is `None` while its document is being lowered.
    sinks: Vec<Option<DiagnosticSink<'s>>>,
    signatures: Vec<Option<Rc<ProcedureSignature>>>,
}

/// Compiles `sources`, and the catalog policies whose names satisfy `includes_policy`.
pub fn link_documents(
    catalog: &Catalog,
    includes_policy: &dyn Fn(&str) -> bool,
    sources: &[SourceFile],
    cursor: Option<&mut CursorQuery>,
) -> (BTreeMap<String, CompiledProcedure>, Vec<Diagnostic>) {
    let mut sources: Vec<&SourceFile> = sources.iter().collect();
    sources.sort_by_key(|source| &source.path);
    let (entries, mut sinks): (Vec<LinkEntry>, Vec<DiagnosticSink>) = catalog
        .policies
        .iter()
        .filter(|policy| includes_policy(&Policy::build_graph_name(&policy.action.name)))
        .map(|policy| {
            let (document, header, diagnostics) = policy.build_document();
            let name = Policy::build_graph_name(&policy.action.name);
            (LinkEntry { name, source: &policy.catalog, document, header }, diagnostics)
        })
        .chain(sources.into_iter().map(|source| LinkEntry::parse(source, catalog)))
        .unzip();
    let mut indexes_by_name = BTreeMap::new();
    for (index, entry) in entries.iter().enumerate() {
        let first_index = *indexes_by_name.entry(entry.name.as_str()).or_insert(index);
        if first_index != index {
            let message = format!(
                "this file and {} both hold a procedure called `{}`",
                entries[first_index].source.path, entry.name
            );
            sinks[index].report_error(&(0..0), "duplicate-name", message, "Rename one of the files.");
        }
    }
    let find_index = |name: String| indexes_by_name.get(name.as_str()).copied();
    let callees: Vec<Vec<usize>> =
        entries.iter().map(|entry| list_callees(&entry.document).filter_map(find_index).collect()).collect();
    let dependencies: Vec<Vec<usize>> = entries
        .iter()
        .zip(&callees)
        .map(|(entry, calls)| {
            calls
                .iter()
                .copied()
                .chain(list_required_rules(&entry.document).into_iter().filter_map(find_index))
                .collect()
        })
        .collect();
    let valid_actions = catalog.actions.iter().map(|(name, action)| (normalize_name(name), Some(action)));
    let mut linker = Linker {
        cursor,
        catalog,
        actions: catalog.invalid.iter().map(|name| (normalize_name(name), None)).chain(valid_actions).collect(),
        entries: &entries,
        indexes_by_name: &indexes_by_name,
        call_depths: compute_depths(&callees),
        callees,
        dependency_depths: compute_depths(&dependencies),
        dependencies,
        sinks: sinks.into_iter().map(Some).collect(),
        signatures: vec![None; entries.len()],
    };
    // Callers are compiled first, because an untyped parameter infers its type from the first call.
    let mut order: Vec<usize> = (0..entries.len()).collect();
    order.sort_by_key(|&index| std::cmp::Reverse(linker.dependency_depths[index].unwrap_or(usize::MAX)));
    for index in order {
        linker.compile_entry(index, &InputTypeHints::new());
    }

    let procedures = indexes_by_name
        .iter()
        .filter_map(|(name, &index)| {
            Some(((*name).to_owned(), Rc::into_inner(linker.signatures[index].take()?)?.procedure?))
        })
        .collect();
    (procedures, linker.sinks.into_iter().flatten().flat_map(DiagnosticSink::finish).collect())
}

/// Lists the procedure names that follow `/call` in `document`.
pub fn list_callees(document: &Document) -> impl Iterator<Item = String> {
    let calls = document.list_commands().into_iter().filter(|command| command.keyword == Some(CommandKeyword::Call));
    let names = calls.filter_map(|call| {
        lower::find_target_name(&Lexer::new(&document.text, call.arguments.clone()).collect::<Vec<_>>())
    });
    names.map(|(_, span)| normalize_name(&document.text[span]))
}

/// Lists the rules that `document` requires, and the policies of the actions that it uses.
pub fn list_required_rules(document: &Document) -> Vec<String> {
    let mut names = Vec::new();
    for command in document.list_commands() {
        let tokenize = || Lexer::new(&document.text, command.arguments.clone()).collect::<Vec<_>>();
        let normalize_span = |span: Span| normalize_name(&document.text[span]);
        match command.keyword {
            Some(CommandKeyword::Require) => names.extend(lower::find_rule_names(&tokenize()).map(normalize_span)),
            Some(CommandKeyword::Read | CommandKeyword::Write) => {
                if let Some((_, span)) = lower::find_target_name(&tokenize()) {
                    names.push(Policy::build_graph_name(&normalize_span(span)));
                }
            }
            _ => {}
        }
    }
    names
}

pub fn build_unknown_rule_error<'k>(
    name: &str,
    span: &Span,
    rules: impl Iterator<Item = &'k str> + Clone,
) -> LowerError {
    let rules = rules.filter(|rule| !rule.ends_with(Policy::SUFFIX));
    let help = suggest_name(name, "", rules, &format!("Write it in a file called {name}.md, with a `Rule:` line."));
    build_error(span, "unknown-rule", format!("there is no rule called `{name}`"), help)
}

/// Computes depths in topological order, callees first. Entries that reach a cycle are never visited and stay `None`.
fn compute_depths(callees: &[Vec<usize>]) -> Vec<Option<usize>> {
    let mut callers = vec![Vec::new(); callees.len()];
    for (caller, callee_indexes) in callees.iter().enumerate() {
        for &callee in callee_indexes {
            callers[callee].push(caller);
        }
    }
    let mut pending_callee_counts: Vec<usize> = callees.iter().map(Vec::len).collect();
    let mut ready: Vec<usize> = (0..callees.len()).filter(|&index| pending_callee_counts[index] == 0).collect();
    let mut depths = vec![None; callees.len()];
    while let Some(index) = ready.pop() {
        depths[index] =
            callees[index].iter().map(|&callee| depths[callee].map(|depth| depth + 1)).max().unwrap_or(Some(0));
        for &caller in &callers[index] {
            pending_callee_counts[caller] -= 1;
            if pending_callee_counts[caller] == 0 {
                ready.push(caller);
            }
        }
    }
    depths
}

impl Linker<'_, '_> {
    fn compile_entry(&mut self, index: usize, hints: &InputTypeHints) -> Option<Rc<ProcedureSignature>> {
        let LinkEntry { name, source, document, header } = &self.entries[index];
        if self.signatures[index].is_none() && !document.steps.is_empty() {
            let mut diagnostics = self.sinks[index].take()?;
            let unit = CompilationUnit { name, path: &source.path, document, header };
            self.signatures[index] =
                Some(Rc::new(lower::lower_procedure(unit, self.catalog, hints, self, &mut diagnostics)));
            self.sinks[index] = Some(diagnostics);
        }
        self.signatures[index].clone()
    }

    /// Finds the shortest dependency chain from `from` to `to`, both included.
    fn find_shortest_chain(&self, from: usize, to: usize) -> Option<Vec<usize>> {
        let mut predecessors = FxHashMap::from_iter([(from, None)]);
        let mut queue = std::collections::VecDeque::from([from]);
        while !predecessors.contains_key(&to)
            && let Some(index) = queue.pop_front()
        {
            for &callee in &self.dependencies[index] {
                predecessors.entry(callee).or_insert_with(|| {
                    queue.push_back(callee);
                    Some(index)
                });
            }
        }
        predecessors.get(&to)?;
        let mut chain: Vec<usize> = std::iter::successors(Some(to), |index| *predecessors.get(index)?).collect();
        chain.reverse();
        Some(chain)
    }

    fn format_chain(&self, caller: &str, chain: impl Iterator<Item = usize>) -> String {
        let names = chain.take(12).map(|index| self.entries[index].name.as_str());
        std::iter::once(caller).chain(names).collect::<Vec<_>>().join(" -> ")
    }
}

impl SymbolResolver for Linker<'_, '_> {
    fn find_cursor(&mut self, name: &str) -> Option<&mut CursorQuery> {
        self.cursor.as_deref_mut().filter(|cursor| cursor.procedure == name)
    }

    fn resolve_action(&self, name: &str, span: &Span, is_write: bool) -> LowerResult<Arc<Action>> {
        if let Some(action) = self.actions.get(name) {
            return action.cloned().ok_or(LowerError::AlreadyReported);
        }
        let same_access_actions =
            self.catalog.actions.values().filter(|action| action.as_write().is_some() == is_write);
        let section = if is_write { "write" } else { "read" };
        let help = if self.indexes_by_name.contains_key(name) {
            format!("That is a procedure. Write `/call {name}`.").into()
        } else {
            suggest_name(
                name,
                "",
                same_access_actions.map(|action| action.name.as_str()),
                &format!("Add `[{section}.{name}]` to actions.toml."),
            )
        };
        Err(build_error(span, "unknown-action", format!("there is no action called `{name}`"), help))
    }

    fn resolve_parameters(&self, name: &str, span: &Span, caller: &str) -> LowerResult<Vec<Parameter>> {
        let Some(&index) = self.indexes_by_name.get(name) else {
            let candidates = self.indexes_by_name.keys().copied().filter(|candidate| *candidate != caller);
            let help = suggest_name(name, "", candidates, &format!("Write it in a file called {name}.md."));
            return Err(build_error(span, "unknown-procedure", format!("there is no procedure called `{name}`"), help));
        };
        if self.entries[index].header.rule_description.is_some() {
            let message = format!("`{name}` is a rule");
            let help = format!("Write `/require {name}`.");
            return Err(build_error(span, "wrong-command", message, help));
        }
        match self.call_depths[index] {
            None => {
                let cycle = self
                    .indexes_by_name
                    .get(caller)
                    .and_then(|&caller| self.find_shortest_chain(index, caller))
                    .ok_or(LowerError::AlreadyReported)?;
                let message = format!(
                    "procedures cannot call one another in a circle: {}",
                    self.format_chain(caller, cycle.into_iter())
                );
                Err(build_error(span, "recursion", message, "To repeat something, use `/goto` inside one procedure."))
            }
            Some(MAX_CALL_DEPTH) => {
                let find_deepest_callee =
                    |&index: &usize| self.callees[index].iter().copied().max_by_key(|&callee| self.call_depths[callee]);
                let chain = self.format_chain(caller, std::iter::successors(Some(index), find_deepest_callee));
                let message = format!("calls are nested deeper than the limit of {MAX_CALL_DEPTH}: {chain}");
                Err(build_error(span, "nested-too-deep", message, "Move the steps of one of them into its caller."))
            }
            Some(_) if self.dependency_depths[index].is_none() => Err(LowerError::AlreadyReported),
            Some(depth) if depth > MAX_CALL_DEPTH || self.entries[index].header.has_errors => {
                Err(LowerError::AlreadyReported)
            }
            Some(_) => Ok(self.entries[index]
                .header
                .parameters
                .iter()
                .map(|(parameter, value_type)| (parameter.name.clone(), value_type.clone()))
                .collect()),
        }
    }

    fn resolve_signature(&mut self, name: &str, hints: &InputTypeHints) -> Option<Rc<ProcedureSignature>> {
        self.compile_entry(*self.indexes_by_name.get(name)?, hints)
    }

    fn resolve_rule(&mut self, name: &str, span: &Span, caller: &str) -> LowerResult<LinkedRule> {
        let is_rule = |index: usize| self.entries[index].header.rule_description.is_some();
        let Some(&index) = self.indexes_by_name.get(name) else {
            let rules = self.indexes_by_name.iter().filter(|(_, index)| is_rule(**index));
            return Err(build_unknown_rule_error(name, span, rules.map(|(name, _)| *name)));
        };
        if self.entries[index].document.steps.is_empty() {
            return Err(LowerError::AlreadyReported);
        }
        if !is_rule(index) {
            let help = format!("Write `/call {name}`, or give it a `Rule:` line and a verdict.");
            return Err(build_error(span, "wrong-command", format!("`{name}` is a procedure, and not a rule"), help));
        }
        match self.dependency_depths[index] {
            None => {
                let cycle = self
                    .indexes_by_name
                    .get(caller)
                    .and_then(|&caller| self.find_shortest_chain(index, caller))
                    .ok_or(LowerError::AlreadyReported)?;
                let message = format!(
                    "this could only be checked by checking it first: {}",
                    self.format_chain(caller, cycle.into_iter())
                );
                let help =
                    "Verify one of these rules with a read that does not need it, or take it out of that policy.";
                Err(build_error(span, "circular-policy", message, help))
            }
            Some(MAX_RULE_DEPTH..) => {
                let message = format!("rules rest on one another deeper than the limit of {MAX_RULE_DEPTH} here");
                Err(build_error(span, "nested-too-deep", message, "Require the rules side by side, joined by `and`."))
            }
            Some(_) => {
                let signature = self.compile_entry(index, &InputTypeHints::new()).ok_or(LowerError::AlreadyReported)?;
                signature.procedure.as_ref().map(LinkedRule::from).ok_or(LowerError::AlreadyReported)
            }
        }
    }
}
