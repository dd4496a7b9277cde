//! A dependency tree, parsed from JSON with the position of any error.

use std::{collections::BTreeMap, ops::Range};

use serde_json::value::RawValue;
use tramline_types::graph::GroupOperator;

use super::{
    format::format_list,
    raw::{self, UniqueKeyMap, get_fragment_span},
};
use crate::{Diagnostic, SourceFile};

/// After dependency expansion, a tree must still be within the language's limit on nested parentheses.
const MAX_DEPTH: usize = 12;
const TREE_FORMAT_HELP: &str =
    "A tree is null, [\"single\", name, mapping], or \"and\", \"or\", \"chain\" or \"gate\" and a list of trees.";

#[derive(Clone, Debug, PartialEq)]
pub enum DependencyTree {
    Leaf(DependencyLeaf),
    /// A group with no parts always holds.
    Group(GroupOperator, Vec<DependencyTree>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct DependencyLeaf {
    pub name: String,
    pub is_negated: bool,
    /// Maps each input to the name of the value to pass.
    pub mapping: BTreeMap<String, String>,
    /// A byte range in the file.
    pub span: Range<usize>,
}

impl DependencyTree {
    pub const ALWAYS: Self = Self::Group(GroupOperator::All, Vec::new());

    /// Parses a file that contains exactly one tree.
    pub fn parse(source: &SourceFile) -> Result<Self, Box<Diagnostic>> {
        Self::parse_raw(raw::parse_json_file(source)?, source, 0)
    }

    pub(super) fn parse_raw(raw: &RawValue, source: &SourceFile, depth: usize) -> Result<Self, Box<Diagnostic>> {
        let build_error =
            |raw: &RawValue, message: &str| build_tree_error(source, get_fragment_span(raw.get(), source), message);
        if depth > MAX_DEPTH {
            return Err(build_error(raw, &format!("this tree is nested deeper than the limit of {MAX_DEPTH}")));
        }
        let Some(items) =
            try_deserialize::<Option<Vec<&RawValue>>>(raw).ok_or_else(|| build_error(raw, "a tree should be here"))?
        else {
            return Ok(Self::ALWAYS);
        };
        let parse_group = |operator, parts: &[&RawValue]| {
            let parts = parts.iter().map(|part| Self::parse_raw(part, source, depth + 1));
            Ok(Self::new_group(operator, parts.collect::<Result<_, _>>()?))
        };
        let Some(kind) = items.first().and_then(|first| try_deserialize::<String>(first)) else {
            return parse_group(GroupOperator::All, &items);
        };
        let operator = match (kind.as_str(), &items[1..]) {
            ("single", [name, mapping]) => return DependencyLeaf::parse_raw(name, mapping, source).map(Self::Leaf),
            ("single", _) => {
                return Err(build_error(raw, "a \"single\" should have a name and a mapping, and nothing else"));
            }
            ("and", _) => GroupOperator::All,
            ("chain", _) => GroupOperator::AllInOrder,
            ("or", _) => GroupOperator::AnyCheckingEach,
            ("gate", _) => GroupOperator::AnyInOrder,
            _ => return Err(build_error(items[0], &format!("\"{kind}\" is not a kind of tree"))),
        };
        let [_, parts] = items[..] else {
            return Err(build_error(raw, &format!("\"{kind}\" should be followed by one list")));
        };
        // An empty disjunction is false in logic but true in some implementations, so empty lists are rejected.
        match try_deserialize::<Vec<&RawValue>>(parts).filter(|parts| !parts.is_empty()) {
            Some(parts) => parse_group(operator, &parts),
            None => Err(build_error(parts, "a list of at least one tree should be here")),
        }
    }

    /// Builds a group, omitting parts that always hold and flattening redundant nesting.
    pub fn new_group(operator: GroupOperator, parts: Vec<Self>) -> Self {
        if operator.is_any() && parts.contains(&Self::ALWAYS) {
            return Self::ALWAYS;
        }
        let mut flattened = Vec::with_capacity(parts.len());
        for part in parts {
            match part {
                Self::Group(inner, parts) if inner == operator || parts.is_empty() => flattened.extend(parts),
                part => flattened.push(part),
            }
        }
        if flattened.len() > 1 { Self::Group(operator, flattened) } else { flattened.pop().unwrap_or(Self::ALWAYS) }
    }

    pub fn list_leaves(&self) -> Vec<&DependencyLeaf> {
        match self {
            Self::Leaf(leaf) => vec![leaf],
            Self::Group(_, parts) => parts.iter().flat_map(Self::list_leaves).collect(),
        }
    }

    /// Formats the tree as the text after `/require`, for rules whose inputs have the names used in the tree.
    pub fn format_with_named_inputs(&self) -> String {
        self.format_requirement(&|leaf| {
            format_list(" with ", leaf.mapping.iter().map(|(input, value)| format!("{input}: @{value}")))
        })
    }

    pub(super) fn format_requirement(&self, format_inputs: &dyn Fn(&DependencyLeaf) -> String) -> String {
        let (operator, parts) = match self {
            Self::Group(operator, parts) => (operator, parts),
            Self::Leaf(leaf) => {
                return [if leaf.is_negated { "not " } else { "" }, &leaf.name, &format_inputs(leaf)].concat();
            }
        };
        let format_part = |part: &Self| match part {
            Self::Leaf(_) => part.format_requirement(format_inputs),
            Self::Group(..) => format!("({})", part.format_requirement(format_inputs)),
        };
        let (separator, suffix) = match operator {
            GroupOperator::All => (" and ", ""),
            GroupOperator::AllInOrder | GroupOperator::Gated => (" and then ", ""),
            GroupOperator::Any => (" or ", ""),
            GroupOperator::AnyInOrder => (" or else ", ""),
            GroupOperator::AnyCheckingEach => (" or ", ", checking each"),
        };
        parts.iter().map(format_part).collect::<Vec<_>>().join(separator) + suffix
    }

    /// Returns the tree, negated if `is_negated`, with its value names mapped through the arguments of `outer`.
    pub(super) fn rebind_inputs(&self, outer: &DependencyLeaf, is_negated: bool) -> Self {
        match self {
            Self::Leaf(leaf) => {
                let rebind = |(input, name): (&String, &String)| (input.clone(), outer.get_value_name(name).to_owned());
                let mapping = leaf.mapping.iter().map(rebind).collect();
                Self::Leaf(DependencyLeaf { mapping, is_negated: leaf.is_negated != is_negated, ..leaf.clone() })
            }
            Self::Group(operator, parts) => {
                let operator = match (operator, is_negated) {
                    (operator, false) => *operator,
                    (GroupOperator::AllInOrder | GroupOperator::Gated, true) => GroupOperator::AnyInOrder,
                    (GroupOperator::AnyInOrder, true) => GroupOperator::AllInOrder,
                    (GroupOperator::All, true) => GroupOperator::Any,
                    (GroupOperator::Any | GroupOperator::AnyCheckingEach, true) => GroupOperator::All,
                };
                Self::Group(operator, parts.iter().map(|part| part.rebind_inputs(outer, is_negated)).collect())
            }
        }
    }
}

impl DependencyLeaf {
    pub(super) fn parse_raw(name: &RawValue, mapping: &RawValue, source: &SourceFile) -> Result<Self, Box<Diagnostic>> {
        let span = get_fragment_span(name.get(), source);
        let raw_name = try_deserialize::<String>(name).unwrap_or_default();
        let bare_name = raw_name.strip_prefix("not ").unwrap_or(&raw_name);
        if !is_identifier(bare_name) {
            return Err(build_tree_error(source, span, "a name in lower-case letters, digits and _ should be here"));
        }
        let names = try_deserialize::<Option<UniqueKeyMap<String>>>(mapping).map(|names| names.unwrap_or_default().0);
        let names = names.filter(|names| names.iter().all(|(input, name)| is_identifier(input) && is_identifier(name)));
        let build_mapping_error = || {
            build_tree_error(
                source,
                get_fragment_span(mapping.get(), source),
                "null, or a mapping of names to names, should be here",
            )
        };
        Ok(Self {
            name: bare_name.to_owned(),
            is_negated: bare_name.len() < raw_name.len(),
            mapping: names.ok_or_else(build_mapping_error)?,
            span,
        })
    }

    /// An `input` that is not in the mapping takes the value of the same name.
    pub fn get_value_name<'n>(&'n self, input: &'n str) -> &'n str {
        self.mapping.get(input).map_or(input, String::as_str)
    }
}

/// Names are written into documents, URLs and file names, so only a restricted character set is allowed.
pub(super) fn is_identifier(text: &str) -> bool {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    let is_keyword = ["and", "or", "not", "then", "else"].contains(&text);
    text.len() <= 100
        && !is_keyword
        && text.starts_with(|c: char| c.is_ascii_lowercase())
        && text.split('_').all(is_word)
}

fn try_deserialize<'j, T: serde::Deserialize<'j>>(raw: &'j RawValue) -> Option<T> {
    serde_json::from_str(raw.get()).ok()
}

fn build_tree_error(source: &SourceFile, span: Range<usize>, message: &str) -> Box<Diagnostic> {
    Box::new(Diagnostic::from_span(source, span, "bad-tree", message).with_help(TREE_FORMAT_HELP))
}
