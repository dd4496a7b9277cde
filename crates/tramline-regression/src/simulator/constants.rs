//! The constants in procedures' rules, bounds and code, indexed by the variables and fields that occur in the same
//! expression.

use std::collections::{BTreeMap, BTreeSet};

use tramline_types::{
    graph::{AnswerSpec, ArmCondition, Expr, Graph, InlineCode, Node, Op, Predicate},
    value::{PathSegment, TextTemplatePart, Value, ValuePath},
};

#[derive(Debug, Default)]
pub struct ConstantPool {
    constants: Vec<Value>,
    by_name: BTreeMap<String, Vec<Value>>,
    /// For each name, the other names that occur in the same expression.
    related_names: BTreeMap<String, BTreeSet<String>>,
}

/// The names and constants in one comparison, calculation or inline code block.
#[derive(Default)]
struct ExprReferences {
    names: Vec<String>,
    values: Vec<Value>,
}

impl ConstantPool {
    pub fn from_graphs<'g>(graphs: impl IntoIterator<Item = &'g Graph>) -> Self {
        let mut pool = Self::default();
        for node in graphs.into_iter().flat_map(|graph| &graph.nodes) {
            match node {
                Node::Instruction { ops, .. } => {
                    for op in ops {
                        pool.visit_op(op);
                    }
                }
                Node::Condition { arms, .. } => {
                    for arm in arms {
                        if let ArmCondition::Rule(predicate) = &arm.condition {
                            pool.visit_predicate(predicate);
                        }
                    }
                }
                Node::End => {}
            }
        }
        pool
    }

    pub fn constants(&self) -> &[Value] {
        &self.constants
    }

    pub fn get_constants_for(&self, name: &str) -> &[Value] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn iter_related_names(&self, name: &str) -> impl Iterator<Item = &String> {
        self.related_names.get(name).into_iter().flatten()
    }

    fn visit_op(&mut self, op: &Op) {
        match op {
            Op::Set { value, .. } => self.add_related_exprs([value]),
            Op::Ask(ask) => match &ask.answer_spec {
                AnswerSpec::Value { min, max, .. } => self.add_related_exprs(min.iter().chain(max)),
                AnswerSpec::Pick { from, filter, .. } => {
                    self.add_related_exprs([from]);
                    if let Some(filter) = filter {
                        self.visit_predicate(filter);
                    }
                }
            },
            Op::Call { inputs, .. } => self.add_related_exprs(inputs.values()),
            _ => {}
        }
    }

    fn visit_predicate(&mut self, predicate: &Predicate) {
        match predicate {
            Predicate::All(predicates) | Predicate::Any(predicates) => {
                for predicate in predicates {
                    self.visit_predicate(predicate);
                }
            }
            Predicate::Not(predicate) => self.visit_predicate(predicate),
            Predicate::Compare { left, right, .. } => self.add_related_exprs([left, right]),
            Predicate::Exists(expr) | Predicate::Empty(expr) => self.add_related_exprs([expr]),
            Predicate::Code(code) => self.add_related_exprs([&Expr::Code(code.clone())]),
            Predicate::Absent { .. } => {}
        }
    }

    fn add_related_exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) {
        let mut references = ExprReferences::default();
        for expr in exprs {
            self.visit_expr(expr, &mut references);
        }
        let add_values = |constants: &mut Vec<Value>| {
            for value in &references.values {
                if !constants.contains(value) {
                    constants.push(value.clone());
                }
            }
        };
        add_values(&mut self.constants);
        for name in &references.names {
            add_values(self.by_name.entry(name.clone()).or_default());
            let related_names = references.names.iter().filter(|other| *other != name);
            self.related_names.entry(name.clone()).or_default().extend(related_names.cloned());
        }
    }

    fn visit_expr(&mut self, expr: &Expr, references: &mut ExprReferences) {
        match expr {
            Expr::Literal(Value::List(items)) => references.values.extend(items.iter().cloned()),
            Expr::Literal(value) => references.values.push(value.clone()),
            Expr::Path(path) => references.add_path(path),
            Expr::Text(template) => {
                if let [TextTemplatePart::Text(text)] = &template.0[..] {
                    references.values.push(Value::from_text(text));
                }
            }
            Expr::List(items) => {
                for item in items {
                    self.visit_expr(item, references);
                }
            }
            Expr::Record { fields, .. } => {
                for field in fields.values() {
                    self.visit_expr(field, references);
                }
            }
            Expr::Filter { list, predicate: filter } => {
                self.visit_expr(list, references);
                self.visit_predicate(filter);
            }
            Expr::Each { list: left, value: right } | Expr::Arithmetic { left, right, .. } => {
                self.visit_expr(left, references);
                self.visit_expr(right, references);
            }
            Expr::Count(list) | Expr::Sum { list, .. } => self.visit_expr(list, references),
            Expr::Code(code) => references.add_code(code),
        }
    }
}

impl ExprReferences {
    fn add_path(&mut self, path: &ValuePath) {
        self.names.push(path.root.clone());
        for segment in &path.segments {
            match segment {
                PathSegment::Field(name) => self.names.push(name.clone()),
                PathSegment::Index(index) => self.values.push(Value::Number((*index).into())),
                PathSegment::Count => {}
            }
        }
    }

    /// Approximate tokenization is sufficient: a wrong constant only wastes one attempt.
    fn add_code(&mut self, code: &InlineCode) {
        for (index, segment) in code.source.split('"').enumerate() {
            if index % 2 == 1 {
                if let Ok(date) = segment.parse() {
                    self.values.push(Value::Date(date));
                }
                if let Ok(time) = segment.parse() {
                    self.values.push(Value::Time(time));
                }
                self.values.push(Value::from_text(segment));
                continue;
            }
            for word in segment.split(|character: char| !character.is_alphanumeric() && !"_.".contains(character)) {
                match word.parse() {
                    Ok(number) => self.values.push(Value::Number(number)),
                    Err(_) => self.names.extend(word.split('.').filter(|name| !name.is_empty()).map(str::to_owned)),
                }
            }
        }
    }
}
