//! Expressions and predicates: the parts of a procedure that are evaluated without any external input.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::value::{AbsenceReason, TextTemplate, Value, ValuePath, ValueType};

/// The variable bound to the current item inside a filter or `Expr::Each`. Authors' names cannot contain `#`.
pub const ITEM_VARIABLE: &str = "#item";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expr {
    Literal(Value),
    Path(ValuePath),
    Text(TextTemplate),
    List(Vec<Expr>),
    Record {
        #[serde(rename = "kind")]
        type_name: String,
        fields: BTreeMap<String, Expr>,
    },
    Filter {
        list: Box<Expr>,
        #[serde(rename = "keep")]
        predicate: Box<Predicate>,
    },
    /// Maps `list` by evaluating `value` for each `ITEM_VARIABLE`.
    Each {
        list: Box<Expr>,
        value: Box<Expr>,
    },
    Count(Box<Expr>),
    /// `is_money` selects the sum of an empty list: zero money, or the number 0.
    Sum {
        list: Box<Expr>,
        #[serde(rename = "money")]
        is_money: bool,
    },
    Arithmetic {
        left: Box<Expr>,
        op: ArithmeticOp,
        right: Box<Expr>,
    },
    Code(InlineCode),
}

/// An operator on numbers and money, on dates, times and durations, or on a list and one item (add, remove).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ArithmeticOp {
    Plus,
    Minus,
    Times,
    Divide,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InlineCode {
    pub source: String,
    /// The variables that the code reads, including built-in ones.
    #[serde(rename = "uses")]
    pub used_variables: Vec<String>,
    pub returns: ValueType,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Predicate {
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
    Not(Box<Predicate>),
    /// False if either operand is absent, for every operator.
    Compare {
        left: Expr,
        op: ComparisonOp,
        right: Expr,
    },
    Exists(Expr),
    /// True for a list with no items, blank text, or an absent value.
    Empty(Expr),
    /// A `reason` of `Failed(None)` matches any failure.
    Absent {
        variable: String,
        #[serde(rename = "because")]
        reason: AbsenceReason,
    },
    Code(InlineCode),
}

/// Text is compared ignoring case, records by identity, money with a number by amount, and a date with a datetime
/// by its day in the business's zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ComparisonOp {
    Is,
    IsNot,
    Under,
    AtMost,
    Over,
    AtLeast,
    /// The list contains the item, or the text contains the substring.
    Contains,
    Lacks,
}

impl ComparisonOp {
    /// Weekday names. `Is` between a date or datetime and one of these is true if the date falls on that weekday.
    pub const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
}

impl Expr {
    /// Calls `visit` with the name of each variable that the expression reads.
    pub fn visit_used_variables<'e>(&'e self, visit: &mut dyn FnMut(&'e str)) {
        match self {
            Self::Literal(_) => {}
            Self::Path(path) => visit(&path.root),
            Self::Text(template) => template.visit_used_variables(visit),
            Self::List(items) => {
                for item in items {
                    item.visit_used_variables(visit);
                }
            }
            Self::Record { fields, .. } => visit_input_variables(fields, visit),
            Self::Filter { list, predicate } => {
                list.visit_used_variables(visit);
                predicate.visit_used_variables(visit);
            }
            Self::Each { list: left, value: right } | Self::Arithmetic { left, right, .. } => {
                left.visit_used_variables(visit);
                right.visit_used_variables(visit);
            }
            Self::Count(list) | Self::Sum { list, .. } => list.visit_used_variables(visit),
            Self::Code(code) => {
                for name in &code.used_variables {
                    visit(name);
                }
            }
        }
    }
}

/// Calls `visit` with the name of each variable that any of `inputs` reads.
pub(super) fn visit_input_variables<'e>(inputs: &'e BTreeMap<String, Expr>, visit: &mut dyn FnMut(&'e str)) {
    for input in inputs.values() {
        input.visit_used_variables(visit);
    }
}

impl Predicate {
    /// Calls `visit` with each variable whose failure is handled when the predicate evaluates to `is_true`. When
    /// `failed with taken` is false, it does not handle any other failure.
    pub fn visit_handled_failures<'t>(&'t self, is_true: bool, visit: &mut dyn FnMut(&'t str)) {
        match self {
            Self::Absent { variable, .. } if is_true => visit(variable),
            Self::Not(predicate) => predicate.visit_handled_failures(!is_true, visit),
            Self::All(predicates) | Self::Any(predicates) => {
                for predicate in predicates {
                    predicate.visit_handled_failures(is_true, visit);
                }
            }
            _ => {}
        }
    }

    /// Calls `visit` with the name of each variable that the predicate reads.
    pub fn visit_used_variables<'t>(&'t self, visit: &mut dyn FnMut(&'t str)) {
        match self {
            Self::All(predicates) | Self::Any(predicates) => {
                for predicate in predicates {
                    predicate.visit_used_variables(visit);
                }
            }
            Self::Not(predicate) => predicate.visit_used_variables(visit),
            Self::Compare { left, right, .. } => {
                left.visit_used_variables(visit);
                right.visit_used_variables(visit);
            }
            Self::Exists(value) | Self::Empty(value) => value.visit_used_variables(visit),
            Self::Absent { variable, .. } => visit(variable),
            Self::Code(code) => {
                for name in &code.used_variables {
                    visit(name);
                }
            }
        }
    }
}
