//! Finds out whether a graph's behavior depends on a secret, which a recording does not contain.

use tramline_types::{
    graph::{AnswerSpec, ArmCondition, Expr, Graph, Node, Op, Predicate},
    value::ValueType,
};

use crate::simulator::iter_ops;

/// Ordered by how much of the secret the consumer can inspect.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SecretConsumer {
    Rule,
    Code,
}

/// Returns what consumes a secret that `graph` asks for. Actions are ignored, since their results are recorded.
pub(super) fn find_secret_consumer(graph: &Graph) -> Option<SecretConsumer> {
    fn has_code(predicate: &Predicate) -> bool {
        match predicate {
            Predicate::All(predicates) | Predicate::Any(predicates) => predicates.iter().any(has_code),
            Predicate::Not(predicate) => has_code(predicate),
            other => matches!(other, Predicate::Code(_)),
        }
    }
    let asks_secret = |op: &&Op| {
        let Op::Ask(ask) = op else { return false };
        matches!(ask.answer_spec, AnswerSpec::Value { value_type: ValueType::Secret, .. })
    };
    let secrets: Vec<&str> = iter_ops(graph).filter(asks_secret).flat_map(Op::get_assigned_variables).collect();
    let mut strongest_consumer = None;
    let mut record_use = |name: &str, consumer| {
        if secrets.contains(&name) {
            strongest_consumer = strongest_consumer.max(Some(consumer));
        }
    };
    for op in iter_ops(graph) {
        if let Op::Set { value: code @ Expr::Code(_), .. } = op {
            code.visit_used_variables(&mut |name| record_use(name, SecretConsumer::Code));
        }
    }
    for arm in graph.nodes.iter().flat_map(|node| if let Node::Condition { arms, .. } = node { &arms[..] } else { &[] })
    {
        if let ArmCondition::Rule(predicate) = &arm.condition {
            predicate.visit_used_variables(&mut |name| {
                record_use(name, if has_code(predicate) { SecretConsumer::Code } else { SecretConsumer::Rule })
            });
        }
    }
    strongest_consumer
}
