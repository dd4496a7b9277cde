//! Lays out statements as nodes: operation sequences, branches and `For each` loops.

use tramline_types::{
    graph::{Arm, ArmCondition, ArmExit, Expr, Node, NodeId, Op, Predicate, SayOp},
    value::{Value, ValuePath},
};

use super::{
    ProcedureLowerer,
    command::Continuation,
    parser::{CommandParser, tokenize},
    scope::LowerError,
};
use crate::{
    diagnostic_sink::Span,
    document::{self, StatementSyntax, lexer::build_label},
    flow::{FlowEdge, FlowEdgeKind, VariableDefinition},
};

#[derive(Clone, Copy)]
pub struct JumpTarget {
    pub node: NodeId,
    pub edge_kind: FlowEdgeKind,
}

/// An instruction node under construction.
#[derive(Default)]
pub struct NodeBuilder {
    pub node: NodeId,
    pub ops: Vec<Op>,
    lines: Vec<usize>,
    /// The line start offsets of the texts at the end of `ops`.
    pub text_line_starts: Vec<usize>,
    pub always_waits: bool,
    pub can_write: bool,
    /// Whether the node contains an invalid statement that may have been intended to terminate it.
    pub may_terminate: bool,
}

impl NodeBuilder {
    pub fn new(node: NodeId) -> Self {
        Self { node, ..Self::default() }
    }

    pub fn push(&mut self, op: Op, line: usize) {
        if !matches!(op, Op::Say(_)) {
            self.text_line_starts.clear();
        }
        self.ops.push(op);
        self.lines.push(line);
    }

    /// Removes and returns the last line of text, if no other operation follows it.
    pub fn take_question(&mut self) -> Vec<SayOp> {
        let count = self
            .text_line_starts
            .iter()
            .rev()
            .take_while(|&line_start| Some(line_start) == self.text_line_starts.last())
            .count();
        let start = self.ops.len() - count;
        self.lines.truncate(start);
        self.ops.drain(start..).filter_map(|op| if let Op::Say(text) = op { Some(text) } else { None }).collect()
    }
}

impl ProcedureLowerer<'_, '_, '_> {
    fn allocate_node(&mut self) -> NodeId {
        self.nodes.push(Node::End);
        self.edges.push(Vec::new());
        self.lines.push(Vec::new());
        self.nodes.len() - 1
    }

    fn finish_node(&mut self, builder: NodeBuilder, next: Option<JumpTarget>, span: Span) {
        let NodeBuilder { node, ops, lines, always_waits, can_write, may_terminate, .. } = builder;
        let JumpTarget { node: successor, edge_kind } =
            next.unwrap_or(JumpTarget { node: self.end, edge_kind: FlowEdgeKind::Fallthrough });
        self.nodes[node] = Node::Instruction { step: self.step.clone(), ops, next: successor };
        self.lines[node] = lines;
        let events = std::mem::take(&mut self.scope.events);
        let successor = (next.is_some() && !may_terminate).then_some(successor);
        self.edges[node] = vec![FlowEdge {
            events,
            target: successor,
            span,
            kind: edge_kind,
            always_waits,
            can_write,
            ..FlowEdge::default()
        }];
    }

    /// Finishes `builder`, and returns a new successor node. If `builder` is empty, returns its own node instead.
    fn start_next_node(&mut self, builder: NodeBuilder, span: &Span) -> NodeId {
        if builder.ops.is_empty() && self.scope.events.is_empty() && !builder.always_waits {
            return builder.node;
        }
        let node = self.allocate_node();
        self.finish_node(builder, Some(JumpTarget { node, edge_kind: FlowEdgeKind::Fallthrough }), span.clone());
        node
    }

    /// Lowers `statements`, and returns whether a run can fall through from their end to `next`.
    pub fn lower_block(
        &mut self,
        statements: &[StatementSyntax],
        builder: NodeBuilder,
        next: JumpTarget,
        head: &Span,
    ) -> bool {
        let mut builder = Some(builder);
        let mut falls_through = true;
        let mut is_reported = false;
        for (index, statement) in statements.iter().enumerate() {
            let span = statement.get_head_span();
            if !falls_through && !is_reported {
                is_reported = true;
                let help =
                    "Move it before the `/end`, `/goto` or `/handoff`, or indent it less if it is not in that branch.";
                self.scope.diagnostics.report_error(&span, "unreachable", "no run can get to this", help);
            }
            let mut current = builder.take().unwrap_or_else(|| NodeBuilder::new(self.allocate_node()));
            match statement {
                StatementSyntax::Text(text) => self.lower_text(text, &mut current),
                StatementSyntax::Command(command) => {
                    let target = match self.lower_command(command, &mut current) {
                        Continuation::Next => {
                            builder = Some(current);
                            continue;
                        }
                        Continuation::Jump(target) => Some(target),
                        Continuation::Stop => None,
                    };
                    self.finish_node(current, target, span.start..command.arguments.end.max(span.end));
                    falls_through = false;
                    continue;
                }
                StatementSyntax::Branch(arms) => {
                    let node = self.start_next_node(current, &span);
                    let is_last = index + 1 == statements.len();
                    let join_target = if is_last {
                        next
                    } else {
                        JumpTarget { node: self.allocate_node(), edge_kind: FlowEdgeKind::Fallthrough }
                    };
                    let following = statements.get(index + 1);
                    falls_through &= self.lower_branch(arms, node, join_target, following);
                    builder = (!is_last).then(|| NodeBuilder::new(join_target.node));
                    continue;
                }
                StatementSyntax::ForEach(loop_arm) => current = self.lower_for_each(loop_arm, current),
            }
            builder = Some(current);
        }
        if let Some(builder) = builder {
            self.finish_node(
                builder,
                Some(next),
                statements.last().map_or(head.clone(), StatementSyntax::get_head_span),
            );
        }
        falls_through
    }

    fn lower_branch(
        &mut self,
        source_arms: &[document::ArmSyntax],
        node: NodeId,
        join_target: JumpTarget,
        following: Option<&StatementSyntax>,
    ) -> bool {
        let mut arms = Vec::new();
        let mut edges = Vec::new();
        let mut lines = Vec::new();
        let mut otherwise = None;
        let mut sentence_span = None;
        let mut falls_through = false;
        let mut seen_labels = rustc_hash::FxHashSet::default();
        for arm in source_arms {
            let goto = self.allocate_node();
            let mut edge = FlowEdge { target: Some(goto), span: arm.head.clone(), ..FlowEdge::default() };
            if let Some(condition_span) = &arm.condition {
                let condition = self.scope.parse_condition(condition_span);
                let condition = self.scope.report_if_error(condition);
                match &condition {
                    Some(ArmCondition::Rule(predicate)) => {
                        edge.if_taken = self.scope.derive_branch_facts(predicate, true);
                        edge.if_not_taken = self.scope.derive_branch_facts(predicate, false);
                        if !seen_labels.insert(build_label(self.scope.text, condition_span.clone())) {
                            let message = "a branch above has the same test, so no run can take this one";
                            self.scope.diagnostics.report_warning(
                                condition_span,
                                "repeated-test",
                                message,
                                "Change one of the two tests.",
                            );
                        }
                        if let Some(span) = sentence_span.take() {
                            let message = "rules are tried before sentences, so this sentence cannot come above one";
                            let help = "Put the rules first, or nest them: `Otherwise:`, and under it `If ...:`.";
                            self.scope.diagnostics.report_error(span, "sentence-above-rule", message, help);
                        }
                    }
                    Some(ArmCondition::Sentence(_)) => {
                        self.require_model(
                            condition_span,
                            "a test that is a sentence",
                            "Write it as a rule, or ask with `/ask pick`.",
                        );
                        sentence_span.get_or_insert(condition_span);
                    }
                    None => {
                        edge.if_taken = self.scope.suppress_cascading_errors(condition_span);
                        edge.if_not_taken = edge.if_taken.clone();
                        self.has_errors = true;
                    }
                }
                let exit = ArmExit { label: Some(build_label(self.scope.text, condition_span.clone())), goto };
                if let Some(condition) = condition {
                    arms.push(Arm { condition, exit });
                }
            } else {
                otherwise = Some(ArmExit { label: Some("otherwise".into()), goto });
            }
            edge.events = std::mem::take(&mut self.scope.events);
            edges.push(edge);
            lines.push(self.scope.diagnostics.get_line_number(arm.head.start));
            falls_through |= self.lower_block(&arm.body, NodeBuilder::new(goto), join_target, &arm.head);
        }
        if falls_through
            && otherwise.is_none()
            && let Some(StatementSyntax::Branch(next)) = following
            && let (Some(first), Some(document::ArmSyntax { condition: None, .. })) = (next.first(), next.last())
        {
            let message = "this `If` starts afresh, so its `Otherwise` can run after the branch above has run too";
            let help = "Write `Otherwise if` to choose just one of them, or give this `If` a step of its own.";
            self.scope.diagnostics.report_warning(&first.head, "separate-ifs", message, help);
        }
        let otherwise = otherwise.unwrap_or_else(|| {
            let span = source_arms.last().map(|arm| arm.head.clone()).unwrap_or_default();
            lines.push(self.scope.diagnostics.get_line_number(span.start));
            edges.push(FlowEdge {
                target: Some(join_target.node),
                kind: join_target.edge_kind,
                span,
                ..FlowEdge::default()
            });
            falls_through = true;
            ArmExit { label: None, goto: join_target.node }
        });
        self.nodes[node] = Node::Condition { step: self.step.clone(), arms, otherwise };
        self.edges[node] = edges;
        self.lines[node] = lines;
        falls_through
    }

    /// Lowers a loop, and returns the builder for the statements after it.
    fn lower_for_each(&mut self, loop_arm: &document::ArmSyntax, mut builder: NodeBuilder) -> NodeBuilder {
        const HELP: &str = "Write `For each @item in @items:`.";
        let span = loop_arm.condition.clone().unwrap_or_default();
        let line = self.scope.diagnostics.get_line_number(loop_arm.head.start);
        let tokens = tokenize(self.scope.text, &span);
        let mut parser = CommandParser::new(&mut self.scope, &tokens, &loop_arm.head);
        let item = if tokens.is_empty() { Err(LowerError::AlreadyReported) } else { parser.parse_binding(HELP) };
        let item = parser.scope.report_if_error(item);
        let list = item.as_ref().ok_or(LowerError::AlreadyReported).and_then(|_| {
            parser.expect("in", HELP)?;
            let list = parser.parse_list()?;
            parser.expect_end(HELP).map(|()| list)
        });
        let (list, item_type) = self.scope.report_if_error(list).unzip();
        self.has_errors |= list.is_none();

        let header_node = self.allocate_node();
        let body = self.allocate_node();
        let exit_node = self.allocate_node();
        let remainder_variable = format!("#each{header_node}");
        builder.push(
            Op::Set { target: remainder_variable.clone(), value: list.unwrap_or(Expr::Literal(Value::MISSING)) },
            line,
        );
        self.finish_node(
            builder,
            Some(JumpTarget { node: header_node, edge_kind: FlowEdgeKind::Fallthrough }),
            loop_arm.head.clone(),
        );
        let condition = ArmCondition::Rule(Predicate::Not(Box::new(Predicate::Empty(Expr::Path(
            ValuePath::from_variable(&remainder_variable),
        )))));
        let arms = vec![Arm {
            condition,
            exit: ArmExit { label: Some(build_label(self.scope.text, loop_arm.head.clone())), goto: body },
        }];
        self.nodes[header_node] =
            Node::Condition { step: self.step.clone(), arms, otherwise: ArmExit { label: None, goto: exit_node } };
        self.edges[header_node] = [body, exit_node]
            .map(|successor| FlowEdge { target: Some(successor), span: loop_arm.head.clone(), ..FlowEdge::default() })
            .into();
        self.lines[header_node] = vec![line; 2];

        let mut body_builder = NodeBuilder::new(body);
        if let Some(item) = item {
            self.scope.define_variable(&item.name, VariableDefinition::new(&item.span, item_type), Vec::new());
            body_builder.push(Op::Take { from: remainder_variable.clone(), target: item.name }, line);
        }
        self.lower_block(
            &loop_arm.body,
            body_builder,
            JumpTarget { node: header_node, edge_kind: FlowEdgeKind::NextItem },
            &loop_arm.head,
        );
        let mut exit_builder = NodeBuilder::new(exit_node);
        exit_builder.push(Op::Set { target: remainder_variable, value: Expr::Literal(Value::MISSING) }, line);
        exit_builder
    }
}
