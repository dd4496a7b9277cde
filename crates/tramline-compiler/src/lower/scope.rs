//! A procedure's symbol table: the type of each variable, and where it is assigned and used.

use rustc_hash::{FxHashMap, FxHashSet};
use tramline_types::{
    graph::ITEM_VARIABLE,
    value::{AbsenceReason, PathSegment, ValuePath, ValueType},
};

use crate::{
    Help,
    catalog::Catalog,
    diagnostic_sink::{DiagnosticSink, Span, SpannedDiagnostic},
    flow::{
        DefinitionId, FlowEvent, FlowFact, FlowVariable, OptionalPathId, UseKind, VariableDefinition, VariableId,
        VariableUse,
    },
    suggest_name,
    type_rules::{self, describe_type},
};

/// Record type names that no catalog can declare: the type of `@customer`, and the result type of an action that
/// returns nothing.
const CUSTOMER_TYPE: &str = "#customer";
pub const VOID_TYPE: &str = "#nothing";
const BUILTIN_VARIABLES: [&str; 3] = ["customer", "today", "now"];
/// `#item` is declared before any other variable.
pub const ITEM_VARIABLE_ID: VariableId = 0;
/// The search for a similar name is slow, so only this many unresolved names get a suggestion.
const MAX_SUGGESTIONS: usize = 50;

/// The reason why a construct could not be lowered.
pub enum LowerError {
    /// A consequence of an error that is reported elsewhere.
    AlreadyReported,
    Invalid(Box<SpannedDiagnostic>),
    /// The tokens do not match the grammar. That is an error in a command, but makes a condition a sentence.
    NotSyntax(Box<SpannedDiagnostic>),
}

pub type LowerResult<T> = Result<T, LowerError>;

pub fn build_error(span: &Span, code: &'static str, message: impl Into<String>, help: impl Into<Help>) -> LowerError {
    LowerError::Invalid(Box::new(SpannedDiagnostic::new(span, code, message, help)))
}

/// A type-checked path.
pub struct ResolvedPath {
    pub path: ValuePath,
    /// The type without its `?`.
    pub value_type: ValueType,
    pub span: Span,
    variable: VariableId,
    /// The length, in segments, of each prefix of `path` that may be missing.
    optional_prefix_lengths: Vec<usize>,
}

pub struct SymbolTable<'d, 's> {
    pub catalog: &'d Catalog,
    pub text: &'d str,
    pub diagnostics: &'d mut DiagnosticSink<'s>,
    pub variables: Vec<FlowVariable>,
    ids_by_name: FxHashMap<String, VariableId>,
    /// The events since the last node was finished.
    pub events: Vec<FlowEvent>,
    /// The facts established so far by the condition being parsed.
    pub known_facts: Vec<FlowFact>,
    /// Variables that hold the result of a procedure with `Remember:`.
    pub remembered: FxHashSet<String>,
    /// In a rule, any value that code computes may decide the verdict.
    pub is_in_rule: bool,
    /// Names that were used before any assignment.
    unresolved_names: Vec<(String, Span)>,
}

impl<'d, 's> SymbolTable<'d, 's> {
    pub fn new(catalog: &'d Catalog, text: &'d str, diagnostics: &'d mut DiagnosticSink<'s>) -> Self {
        let mut scope = Self {
            catalog,
            text,
            diagnostics,
            variables: Vec::new(),
            ids_by_name: FxHashMap::default(),
            events: Vec::new(),
            known_facts: Vec::new(),
            remembered: FxHashSet::default(),
            is_in_rule: false,
            unresolved_names: Vec::new(),
        };
        scope.declare_variable(ITEM_VARIABLE);
        for (name, value_type) in BUILTIN_VARIABLES.into_iter().zip([
            ValueType::Record(CUSTOMER_TYPE.into()),
            ValueType::Date,
            ValueType::Datetime,
        ]) {
            scope.record_definition(name, VariableDefinition::new(&(0..0), Some(value_type)), Vec::new());
        }
        scope
    }

    /// Returns the value of `result`, or reports its error and returns `None`.
    pub fn report_if_error<T>(&mut self, result: LowerResult<T>) -> Option<T> {
        match result {
            Ok(value) => return Some(value),
            Err(LowerError::Invalid(diagnostic) | LowerError::NotSyntax(diagnostic)) => {
                self.diagnostics.add(*diagnostic)
            }
            Err(LowerError::AlreadyReported) => {}
        }
        None
    }

    pub fn find_variable(&self, name: &str) -> Option<VariableId> {
        self.ids_by_name.get(name).copied()
    }

    pub fn get_variable_type(&self, name: &str) -> Option<ValueType> {
        self.variables[self.find_variable(name)?].value_type.clone()
    }

    fn declare_variable(&mut self, name: &str) -> VariableId {
        self.find_variable(name).unwrap_or_else(|| {
            let optional_paths = vec![ValuePath::from_variable(name)];
            self.variables.push(FlowVariable {
                name: name.to_owned(),
                value_type: None,
                definitions: Vec::new(),
                optional_paths,
            });
            self.ids_by_name.insert(name.to_owned(), self.variables.len() - 1);
            self.variables.len() - 1
        })
    }

    pub fn define_variable(
        &mut self,
        name: &str,
        definition: VariableDefinition,
        optional_dependencies: Vec<OptionalPathId>,
    ) -> DefinitionId {
        if !BUILTIN_VARIABLES.contains(&name) {
            return self.record_definition(name, definition, optional_dependencies);
        }
        let message = format!("`@{name}` is built in and cannot be set");
        let help = "Use another name, such as `@account`.";
        self.diagnostics.report_error(&definition.span, "built-in-variable", message, help);
        self.record_definition(name, VariableDefinition { value_type: None, ..definition }, optional_dependencies)
    }

    fn record_definition(
        &mut self,
        name: &str,
        new_definition: VariableDefinition,
        optional_dependencies: Vec<OptionalPathId>,
    ) -> DefinitionId {
        let id = self.declare_variable(name);
        self.remembered.remove(name);
        let variable = &mut self.variables[id];
        let value_type = new_definition.value_type.as_ref().map(ValueType::strip_optional);
        let widened_type = value_type
            .zip(variable.value_type.as_ref())
            .and_then(|(new_type, old_type)| type_rules::find_common_type(old_type, new_type));
        variable.value_type = widened_type.or_else(|| value_type.cloned());
        variable.definitions.push(new_definition);
        let definition = variable.definitions.len() - 1;
        self.events.push(FlowEvent::Define { variable: id, definition, optional_dependencies });
        DefinitionId { variable: id, index: definition }
    }

    /// Sets the type of `#item` to `value_type`, and returns its previous type.
    pub fn replace_item_type(&mut self, value_type: Option<ValueType>) -> Option<ValueType> {
        std::mem::replace(&mut self.variables[ITEM_VARIABLE_ID].value_type, value_type)
    }

    pub fn get_item_type(&self) -> Option<&ValueType> {
        self.variables[ITEM_VARIABLE_ID].value_type.as_ref()
    }

    /// Whether any definition of the variable `name` can have `outcome`.
    pub fn can_have_outcome(&self, name: &str, outcome: &AbsenceReason) -> bool {
        self.iter_outcomes(name).any(|possible| possible == outcome)
    }

    pub fn iter_outcomes(&self, name: &str) -> impl Iterator<Item = &AbsenceReason> + Clone {
        let definitions = self.find_variable(name).into_iter().flat_map(|id| &self.variables[id].definitions);
        definitions.flat_map(|definition| &definition.outcomes)
    }

    /// Parses and resolves a path such as `order.items[1].name`.
    pub fn parse_path(&mut self, path_text: &str, span: &Span) -> LowerResult<ResolvedPath> {
        let mut names = path_text.split(['.', '[']);
        let root = names.next().unwrap_or_default().to_lowercase();
        let segments = names.map(|name| match name.strip_suffix(']') {
            Some(digits) => PathSegment::Index(digits.parse().unwrap_or_default()),
            None => PathSegment::Field(name.to_owned()),
        });
        self.resolve_path(&ValuePath { root, segments: segments.collect() }, span)
    }

    pub fn resolve_path(&mut self, raw_path: &ValuePath, span: &Span) -> LowerResult<ResolvedPath> {
        if self.find_variable(&raw_path.root).is_none() {
            self.unresolved_names.push((raw_path.root.clone(), span.clone()));
        }
        self.try_resolve_path(raw_path, span)
    }

    pub fn try_resolve_path(&self, raw_path: &ValuePath, span: &Span) -> LowerResult<ResolvedPath> {
        let variable = self.find_variable(&raw_path.root).ok_or(LowerError::AlreadyReported)?;
        let mut value_type = self.variables[variable].value_type.clone().ok_or(LowerError::AlreadyReported)?;
        let mut path = ValuePath::from_variable(&raw_path.root);
        let mut optional_prefix_lengths = Vec::new();
        if raw_path.root != ITEM_VARIABLE || matches!(value_type, ValueType::Optional(_)) {
            optional_prefix_lengths.push(0);
        }
        for segment in &raw_path.segments {
            let (segment, segment_type) = self.resolve_segment(&path, value_type.strip_optional(), segment, span)?;
            path.segments.push(segment);
            if matches!(segment_type, ValueType::Optional(_)) {
                optional_prefix_lengths.push(path.segments.len());
            }
            value_type = segment_type;
        }
        if matches!(&value_type, ValueType::Record(name) if name == CUSTOMER_TYPE) {
            let help = "Write `@customer.phone`, `@customer.name` or `@customer.id`.";
            return Err(build_error(span, "unknown-field", "say which part of `@customer` you mean", help));
        }
        Ok(ResolvedPath {
            path,
            value_type: value_type.strip_optional().clone(),
            span: span.clone(),
            variable,
            optional_prefix_lengths,
        })
    }

    fn resolve_segment(
        &self,
        path: &ValuePath,
        value_type: &ValueType,
        segment: &PathSegment,
        span: &Span,
    ) -> LowerResult<(PathSegment, ValueType)> {
        let format_path = || format!("@{path}").replace("@#item", "the item");
        let name = match (segment, value_type) {
            (PathSegment::Field(name), _) => name.as_str(),
            (PathSegment::Count, _) => "count",
            (PathSegment::Index(0), ValueType::List(_)) => {
                let help = format!("The first item is `{}[1]`.", format_path());
                return Err(build_error(span, "bad-index", "lists are counted from 1", help));
            }
            (PathSegment::Index(_), ValueType::List(item_type)) => return Ok((segment.clone(), (**item_type).clone())),
            (PathSegment::Index(_), _) => {
                let message = format!("`{}` is {}, not a list", format_path(), describe_type(value_type));
                return Err(build_error(span, "bad-index", message, "Take away the square brackets."));
            }
        };
        let is_customer = matches!(value_type, ValueType::Record(name) if name == CUSTOMER_TYPE);
        let member = match name.to_lowercase() {
            name if is_customer && name == "phone" => Some((PathSegment::Field(name), ValueType::Phone)),
            name if is_customer && (name == "name" || name == "id") => {
                Some((PathSegment::Field(name), ValueType::Optional(Box::new(ValueType::Text))))
            }
            name => type_rules::resolve_member(value_type, &name, &self.catalog.types),
        };
        member.ok_or_else(|| {
            let members = type_rules::list_members(value_type, &self.catalog.types);
            let customer_fields: &[&str] = if is_customer { &["phone", "name", "id"] } else { &[] };
            let candidates = members.iter().map(|(name, _)| *name).chain(customer_fields.iter().copied());
            let help = match value_type {
                ValueType::List(_) => {
                    format!("It is a list. Pick one item first, or use `For each @item in {}:`.", format_path()).into()
                }
                _ => {
                    let fallback = format!(
                        "It is {}, which has no parts. After a full stop, leave a space.",
                        describe_type(value_type)
                    );
                    suggest_name(name, &format!("@{path}.").replace("@#item.", ""), candidates, &fallback)
                }
            };
            build_error(span, "unknown-field", format!("`{}` has no `{name}`", format_path()), help)
        })
    }

    /// Records a use of `resolved`, and returns the optional paths that it traverses.
    pub fn record_use(&mut self, resolved: &ResolvedPath, use_kind: UseKind) -> LowerResult<Vec<OptionalPathId>> {
        if matches!(&resolved.value_type, ValueType::Record(name) if name == VOID_TYPE)
            && !matches!(use_kind, UseKind::Outcome(_))
        {
            let message = format!("`@{}` has no value, because its action returns nothing", resolved.path);
            let help =
                "It can only be tested with `failed` or `was declined`. For a value, give the action a `returns`.";
            return Err(build_error(&resolved.span, "wrong-type", message, help));
        }
        let is_freshness_sensitive = use_kind == UseKind::Decision || resolved.value_type == ValueType::Money;
        if is_freshness_sensitive && !resolved.path.segments.is_empty() && self.remembered.contains(&resolved.path.root)
        {
            let message = format!("`@{}` is remembered from earlier, so it may be out of date", resolved.path);
            let help = format!("Look it up afresh here, with `/read ... for @{}`.", resolved.path.root);
            self.diagnostics.report_warning(&resolved.span, "stale-read", message, help);
        }
        let variable = &mut self.variables[resolved.variable];
        let optional_path_indexes: Vec<usize> = resolved
            .optional_prefix_lengths
            .iter()
            .map(|&length| {
                let segments = &resolved.path.segments[..length];
                variable.optional_paths.iter().position(|existing| existing.segments == segments).unwrap_or_else(|| {
                    variable
                        .optional_paths
                        .push(ValuePath { root: variable.name.clone(), segments: segments.to_vec() });
                    variable.optional_paths.len() - 1
                })
            })
            .collect();
        let optional_ids =
            optional_path_indexes.iter().map(|&index| OptionalPathId { variable: resolved.variable, index }).collect();
        let value_type = variable.value_type.clone().ok_or(LowerError::AlreadyReported)?;
        let known_facts = self.known_facts.clone();
        let span = resolved.span.clone();
        self.events.push(FlowEvent::Use(VariableUse {
            span,
            variable: resolved.variable,
            value_type,
            optional_path_indexes,
            use_kind,
            known_facts,
        }));
        Ok(optional_ids)
    }

    /// Takes the names used so far without an assignment, for a caller that reports them itself.
    pub fn take_unresolved_names(&mut self) -> Vec<(String, Span)> {
        std::mem::take(&mut self.unresolved_names)
    }

    /// Reports each unresolved name once, after lowering has shown which of them are assigned later.
    pub fn report_unresolved_names(&mut self) {
        let mut unresolved_names = std::mem::take(&mut self.unresolved_names);
        unresolved_names.sort_by(|left, right| (&left.0, left.1.start).cmp(&(&right.0, right.1.start)));
        unresolved_names.dedup_by(|left, right| left.0 == right.0);
        for (index, (name, span)) in unresolved_names.into_iter().enumerate() {
            let first = self.find_variable(&name).and_then(|id| self.variables[id].definitions.first());
            if first.is_some_and(|first| first.span == span) {
                continue;
            }
            if let Some(step) = first.and_then(|first| self.diagnostics.get_step_number(first.span.start)) {
                let help = format!("It is first set in step {step}. Move that before this.");
                self.diagnostics.report_error(&span, "unset-variable", format!("`@{name}` is not set yet"), help);
                continue;
            }
            let candidates = self.variables[ITEM_VARIABLE_ID + 1..].iter().map(|variable| variable.name.as_str());
            let nearest_name = if index < MAX_SUGGESTIONS { crate::find_nearest_name(&name, candidates) } else { None };
            let help = match nearest_name {
                Some(nearest_name) => Help::suggest(format!("@{nearest_name}")),
                None => {
                    format!("Set it first, with `/ask`, `/set` or `-> @{name}`. For an @ in text, write `\\@`.").into()
                }
            };
            self.diagnostics.report_error(&span, "unknown-variable", format!("nothing sets `@{name}`"), help);
        }
    }
}

impl VariableDefinition {
    pub fn new(span: &Span, value_type: Option<ValueType>) -> Self {
        Self { span: span.clone(), value_type, outcomes: Vec::new(), siblings: Vec::new() }
    }
}
