//! The message that a customer receives when a rule is not met, and the redaction of evidence from it.
//!
//! A refusal references only its own rule's inputs, but those may be evidence that another rule read. It therefore
//! tracks the variables that it exposes, and drops its text on returning from a rule in which one of them is evidence.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tramline_types::{
    graph::{AnswerSpec, Expr, Graph, Node, Op, RuleVerdict},
    value::Fields,
};

use crate::interpreter::{RunContext, evaluate::Evaluator};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct RuleRefusal {
    pub rule: String,
    pub text: Option<String>,
    /// The variables that `text` was rendered from, named as in the frame that holds the refusal.
    #[serde(rename = "shows", default, skip_serializing_if = "BTreeSet::is_empty")]
    exposed_variables: BTreeSet<String>,
}

impl RuleRefusal {
    /// Renders the rule's own refusal, for use when `verdict` is not the required one.
    pub fn new(verdict: RuleVerdict, graph: &Graph, inputs: &Fields, context: &RunContext) -> Self {
        let template = graph.rule.as_ref().and_then(|rule| match verdict {
            RuleVerdict::Holds => rule.opposite_refusal.as_ref(),
            RuleVerdict::Fails | RuleVerdict::Unknown => rule.refusal.as_ref(),
        });
        let text = template.and_then(|template| Evaluator::new(inputs, graph, context).render_template(template).ok());
        let exposed_variables =
            template.into_iter().flat_map(|template| template.iter_placeholders()).map(|path| path.root.clone());
        Self {
            rule: graph.name.clone(),
            text,
            exposed_variables: exposed_variables.filter(|name| inputs.contains_key(name)).collect(),
        }
    }

    /// A composite rule uses its own refusal text if it has one. A policy has neither a refusal text nor a name of its
    /// own.
    pub fn attribute_to_rule(&mut self, graph: &Graph, inputs: &Fields, context: &RunContext) {
        if self.rule != graph.name && !graph.is_policy() {
            let outer_refusal = Self::new(RuleVerdict::Fails, graph, inputs, context);
            if outer_refusal.text.is_some() { *self = outer_refusal } else { self.rule = outer_refusal.rule }
        }
    }

    /// Called on returning to the frame that supplied `arguments`.
    pub fn map_to_caller_variables(&mut self, arguments: &BTreeMap<String, Expr>) {
        for value in std::mem::take(&mut self.exposed_variables).iter().filter_map(|input| arguments.get(input)) {
            value.visit_used_variables(&mut |name| {
                self.exposed_variables.insert(name.to_owned());
            });
        }
    }

    /// Called on returning from a rule. Every variable that the rule assigned is evidence, unless the customer typed
    /// it.
    pub fn redact_rule_evidence(&mut self, graph: &Graph) {
        let mut ops =
            graph.nodes.iter().flat_map(|node| if let Node::Instruction { ops, .. } = node { &ops[..] } else { &[] });
        let is_customer_input =
            |op: &Op| matches!(op, Op::Ask(ask) if matches!(ask.answer_spec, AnswerSpec::Value { .. }));
        let sets_exposed_variable = |op: &Op| {
            !is_customer_input(op)
                && op.get_assigned_variables().iter().any(|name| self.exposed_variables.contains(*name))
        };
        if !self.exposed_variables.is_empty() && ops.any(sets_exposed_variable) {
            self.redact_values();
        }
    }

    pub fn redact_values(&mut self) {
        if !std::mem::take(&mut self.exposed_variables).is_empty() {
            self.text = None;
        }
    }
}
