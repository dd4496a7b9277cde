//! Formats a compiled graph as text, one frame at a time: the procedure, each rule and policy, and each large group.

use std::{
    collections::{BTreeSet, VecDeque},
    fmt,
    sync::Arc,
};

use super::{
    ActionInvocation, Expr, Graph, GroupOperator, Node, NodeId, Op, Policy, Requirement, RequirementGroup, RuleVerdict,
    SkillOp, Version,
};
use crate::value::json;

#[derive(Clone, Debug, PartialEq)]
pub struct FrameListing {
    /// The frame's name, as used in the audit trail.
    pub name: String,
    /// The listing. Called frames appear by name only.
    pub text: String,
}

/// Returns the listings of `graph` and of all its transitive callees, starting with `graph`.
pub fn disassemble_graph(graph: &Arc<Graph>, get_graph: &dyn Fn(&Version) -> Option<Arc<Graph>>) -> Vec<FrameListing> {
    let mut frames = Vec::new();
    let mut visited = BTreeSet::new();
    let mut queue = VecDeque::from([graph.clone()]);
    while let Some(graph) = queue.pop_front() {
        frames.extend(graph.format_frames());
        queue.extend(graph.iter_callees().filter(|version| visited.insert((*version).clone())).filter_map(get_graph));
    }
    frames
}

impl Graph {
    /// Returns the listing of this graph's own frame, followed by those of its large groups.
    pub fn format_frames(&self) -> Vec<FrameListing> {
        let mut writer = ListingWriter { graph: self, lines: Vec::new(), groups: Vec::new() };
        let parameters: Vec<String> =
            self.parameters.iter().map(|(name, value_type)| format!("@{name} ({value_type})")).collect();
        writer.lines.push(self.title.clone());
        if let Some(when) = &self.when {
            writer.lines.push(format!("When: {when}"));
        }
        if let Some(rule) = &self.rule {
            if !self.is_policy() {
                writer.lines.push(format!("Rule: {}", rule.description));
            }
            if let Some(opposite) = &rule.opposite {
                writer.lines.push(format!("Opposite: {opposite}"));
            }
        }
        if !parameters.is_empty() {
            writer.lines.push(format!("Needs: {}", parameters.join(", ")));
        }
        for id in 0..self.nodes.len() {
            writer.write_node(id);
        }
        let main_frame = FrameListing { name: self.name.clone(), text: writer.lines.join("\n") };
        [main_frame].into_iter().chain(writer.groups).collect()
    }
}

struct ListingWriter<'g> {
    graph: &'g Graph,
    lines: Vec<String>,
    groups: Vec<FrameListing>,
}

impl ListingWriter<'_> {
    fn write_node(&mut self, id: NodeId) {
        let mut lines = Vec::new();
        match &self.graph.nodes[id] {
            Node::End => return,
            Node::Instruction { ops, next, .. } => {
                for op in ops {
                    self.write_op(op, &mut lines);
                }
                if !matches!(ops.last(), Some(Op::Conclude(_) | Op::Stop | Op::Handoff { .. })) {
                    lines.push(self.format_edge(*next));
                }
            }
            Node::Condition { arms, otherwise, .. } => {
                for exit in arms.iter().map(|arm| &arm.exit) {
                    lines.push(format!(
                        "if {}: {}",
                        exit.label.as_deref().unwrap_or_default(),
                        self.format_edge(exit.goto)
                    ));
                }
                lines.push(format!("otherwise: {}", self.format_edge(otherwise.goto)));
            }
        }
        for (index, line) in lines.iter().enumerate() {
            let label = if index == 0 { format!("{}.", id + 1) } else { String::new() };
            self.lines.push(format!("{label:<4}{line}"));
        }
    }

    fn format_edge(&self, target: NodeId) -> String {
        if self.graph.nodes.get(target) == Some(&Node::End) { "end".into() } else { format!("go to {}", target + 1) }
    }

    fn write_op(&mut self, op: &Op, lines: &mut Vec<String>) {
        let target_suffix = op.get_assigned_variables().iter().map(|name| format!(" -> @{name}")).collect::<String>();
        let line = match op {
            Op::Say(text) => format!("say \"{}\"", text.template),
            Op::Attach(attach) => format!("attach {}", attach.url),
            Op::Ask(ask) => {
                let question: Vec<String> = ask.question.iter().map(|text| text.template.to_string()).collect();
                format!("ask \"{}\"{target_suffix}", question.join(" "))
            }
            Op::Read(read) => self.format_action("read", read),
            Op::Write(writes) => {
                lines.extend(writes.iter().map(|write| self.format_action("write", write)));
                return;
            }
            Op::Set { value, .. } => format!("work out {}{target_suffix}", ExprDisplay(value)),
            Op::Take { from, .. } => format!("take the next of @{from}{target_suffix}"),
            Op::Call { procedure, inputs, .. } => format!("call {procedure}{}{target_suffix}", format_inputs(inputs)),
            Op::Require(require) => {
                lines.push(format!("require{target_suffix}:"));
                self.write_requirement(&require.requirement, 1, lines);
                return;
            }
            Op::Skill(op) => match &**op {
                SkillOp::Start(call) => {
                    format!("use the skill {}{}{target_suffix}", call.skill, format_inputs(&call.inputs))
                }
                _ => return,
            },
            Op::Timed(timer_op) => timer_op.format_listing(),
            Op::Conclude(RuleVerdict::Holds) => "it holds".into(),
            Op::Conclude(RuleVerdict::Fails) => "it fails".into(),
            Op::Conclude(RuleVerdict::Unknown) => "it is unknown".into(),
            Op::Handoff { reason } => format!("hand off {reason}"),
            Op::Stop => "stop".into(),
        };
        lines.push(line);
    }

    fn format_action(&self, verb: &str, invocation: &ActionInvocation) -> String {
        let ActionInvocation { action, inputs, target, .. } = invocation;
        let is_guarded = self.graph.actions.get(action).is_some_and(|action| action.policy.is_some());
        let policy_suffix =
            if is_guarded { format!(", once {} holds", Policy::build_graph_name(action)) } else { String::new() };
        let target_suffix = target.as_ref().map(|name| format!(" -> @{name}")).unwrap_or_default();
        format!("{verb} {action}{}{target_suffix}{policy_suffix}", format_inputs(inputs))
    }

    fn write_requirement(&mut self, requirement: &Requirement, depth: usize, lines: &mut Vec<String>) {
        let indent = "  ".repeat(depth);
        match requirement {
            Requirement::Rule(invocation) => {
                let negation = if invocation.is_negated { "not " } else { "" };
                lines.push(format!("{indent}{negation}{}{}", invocation.rule, format_inputs(&invocation.inputs)));
            }
            Requirement::Group(group) => match group.get_frame_name(&self.graph.name) {
                None => self.write_group(group, depth, lines),
                Some(name) => {
                    lines.push(indent + name.as_str());
                    let mut group_lines = Vec::new();
                    self.write_group(group, 0, &mut group_lines);
                    self.groups.push(FrameListing { name, text: group_lines.join("\n") });
                }
            },
        }
    }

    fn write_group(&mut self, group: &RequirementGroup, depth: usize, lines: &mut Vec<String>) {
        let header = match group.operator {
            GroupOperator::All => "all of:",
            GroupOperator::AllInOrder => "all of, in order:",
            GroupOperator::Any => "any of:",
            GroupOperator::AnyInOrder => "any of, in order:",
            GroupOperator::AnyCheckingEach => "any of, checking each:",
            GroupOperator::Gated => "the last, once the others hold:",
        };
        lines.push("  ".repeat(depth) + header);
        for part in &group.parts {
            self.write_requirement(part, depth + 1, lines);
        }
    }
}

fn format_inputs<'e>(inputs: impl IntoIterator<Item = (&'e String, &'e Expr)>) -> String {
    let formatted_inputs: Vec<String> =
        inputs.into_iter().map(|(name, value)| format!("{name}: {}", ExprDisplay(value))).collect();
    if formatted_inputs.is_empty() { String::new() } else { format!(" with {}", formatted_inputs.join(", ")) }
}

struct ExprDisplay<'e>(&'e Expr);

impl fmt::Display for ExprDisplay<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Expr::Literal(value) => write!(f, "{}", json::encode_masked(value)),
            Expr::Path(path) => write!(f, "@{path}"),
            Expr::Text(template) => write!(f, "\"{template}\""),
            Expr::Code(code) => write!(f, "`{}`", code.source),
            Expr::Arithmetic { left, op, right } => {
                write!(f, "({} {} {})", ExprDisplay(left), format!("{op:?}").to_lowercase(), ExprDisplay(right))
            }
            other => {
                let mut names = BTreeSet::new();
                other.visit_used_variables(&mut |name| {
                    if !name.starts_with('#') {
                        names.insert(format!(" @{name}"));
                    }
                });
                write!(f, "a value made from{}", names.into_iter().collect::<String>())
            }
        }
    }
}
