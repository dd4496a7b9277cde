//! Lowering specific to rule documents: the description, the verdicts and the restrictions on effects.

use tramline_types::{
    graph::{Action, ArmCondition, Node, Op, Policy, RuleSpec, RuleVerdict},
    value::TextTemplate,
};

use super::{
    ProcedureHeader, ProcedureLowerer,
    block::{JumpTarget, NodeBuilder},
    command::Continuation,
    parser::tokenize,
    text::TextAudience,
};
use crate::{
    diagnostic_sink::Span,
    document::{CommandSyntax, HeaderKey, lexer::CommandTokenKind, trim_span},
    flow::{FlowEdgeKind, UseKind},
    policy::hoist,
};

impl ProcedureLowerer<'_, '_, '_> {
    /// Called while only the parameters are in scope, so that a refusal cannot reference evidence.
    pub fn begin_rule(&mut self, header: &ProcedureHeader) {
        let Some(description) = header.rule_description.clone() else {
            let keys = [HeaderKey::Refusal, HeaderKey::Opposite, HeaderKey::OppositeRefusal];
            for header_line in keys.into_iter().filter_map(|key| self.document.find_header(key)) {
                let help = "Add a `Rule:` line that says what must hold, or take this line away.";
                self.scope.diagnostics.report_error(&header_line.head, "bad-header", "only a rule has this line", help);
            }
            return;
        };
        self.scope.is_in_rule = true;
        let misplaced =
            [HeaderKey::When, HeaderKey::Phrases].into_iter().filter_map(|key| self.document.find_header(key));
        for header_line in misplaced {
            let help = "Take this line away, and `/require` the rule from a procedure.";
            self.scope.diagnostics.report_error(
                &header_line.head,
                "bad-header",
                "a customer cannot start a rule",
                help,
            );
        }
        if let Some((excess, _)) = header.returns.get(1) {
            let help = "Return a record that holds them both, or split the rule.";
            self.scope.diagnostics.report_error(&excess.span, "bad-header", "a rule returns at most one value", help);
        }
        let opposite = self
            .document
            .find_header(HeaderKey::Opposite)
            .map(|line| self.scope.text[line.value.clone()].trim().into());
        let refusal = self.parse_refusal(HeaderKey::Refusal);
        let opposite_refusal = self.parse_refusal(HeaderKey::OppositeRefusal);
        self.rule = Some(RuleSpec { description, opposite, refusal, opposite_refusal, ..RuleSpec::default() });
    }

    fn parse_refusal(&mut self, key: HeaderKey) -> Option<TextTemplate> {
        let mut span = trim_span(self.scope.text, self.document.find_header(key)?.value.clone());
        if let [only] = &tokenize(self.scope.text, &span)[..]
            && only.kind == CommandTokenKind::Quoted
        {
            span = only.get_inner_span();
        }
        let template = self.scope.parse_template(&span, TextAudience::Customer, &UseKind::Value);
        self.scope.events.clear();
        for (name, span) in self.scope.take_unresolved_names() {
            let message = format!("a refusal can name only the rule's inputs, and `@{name}` is not one");
            let help = "Say it without this value: a customer who is refused may have no right to see it.";
            self.scope.diagnostics.report_error(&span, "leaks-evidence", message, help);
        }
        self.scope.report_if_error(template).map(|parsed| parsed.template).filter(|template| !template.0.is_empty())
    }

    pub fn lower_verdict(
        &mut self,
        verdict: RuleVerdict,
        command: &CommandSyntax,
        builder: &mut NodeBuilder,
    ) -> Continuation {
        if self.rule.is_none() {
            let help = "Add a `Rule:` line above the steps that says what must hold, or finish with `/end`.";
            self.scope.diagnostics.report_error(&command.head, "not-a-rule", "only a rule has a verdict", help);
        }
        builder.push(Op::Conclude(verdict), self.scope.diagnostics.get_line_number(command.head.start));
        // A verdict can permit a write, so the conditions that lead to it are checked as strictly as those before a
        // write.
        builder.can_write = true;
        if verdict == RuleVerdict::Holds {
            Continuation::Jump(JumpTarget { node: self.end, edge_kind: FlowEdgeKind::Fallthrough })
        } else {
            Continuation::Stop
        }
    }

    /// A rule may be evaluated many times, so it may make only the writes that a login needs, such as sending a code.
    pub fn check_write_in_rule(&mut self, action: Option<&Action>, span: &Span) {
        let is_internal = action.and_then(Action::as_write).is_some_and(|write| write.confirm.is_none());
        if self.rule.is_some() && !(is_internal && self.document.find_header(HeaderKey::Remember).is_some()) {
            let help = "Make the write after the `/require`. Only a rule with `Remember:` can make an internal one.";
            self.scope.diagnostics.report_error(
                span,
                "write-in-rule",
                "a rule checks things, and this changes something",
                help,
            );
        }
    }

    /// Called after the steps are lowered.
    pub fn finish_rule(&mut self, header: &ProcedureHeader) {
        let Some(mut rule) = self.rule.take() else { return };
        for (node, edges) in self.nodes.iter().zip(&self.edges) {
            let has_verdict =
                matches!(node, Node::Instruction { ops, .. } if matches!(ops.last(), Some(Op::Conclude(_))));
            for edge in edges.iter().filter(|edge| edge.target == Some(self.end) && !has_verdict && !self.has_errors) {
                let help = "Finish every path with `/holds`, `/fails`, `/unknown`, or `/verify` and a test.";
                self.scope.diagnostics.report_error(
                    &edge.span,
                    "no-verdict",
                    "this rule can finish without a verdict",
                    help,
                );
            }
        }
        let parameters: Vec<&str> = header.parameters.iter().map(|(parameter, _)| parameter.name.as_str()).collect();
        for parameter in &parameters {
            let reassignment =
                self.scope.find_variable(parameter).and_then(|id| self.scope.variables[id].definitions.get(1));
            if let Some(span) = reassignment.map(|definition| definition.span.clone()) {
                let message = format!("`@{parameter}` is what this rule is about, so it cannot be changed");
                self.scope.diagnostics.report_error(
                    &span,
                    "changed-input",
                    message,
                    "Give the new value a name of its own.",
                );
            }
        }
        let has_failing_verdict = |node: &Node| match node {
            Node::Instruction { ops, .. } => ops.contains(&Op::Conclude(RuleVerdict::Fails)),
            _ => false,
        };
        if let Some(header_line) = self.document.find_header(HeaderKey::Rule)
            && self.document.find_header(HeaderKey::Refusal).is_none()
            && self.nodes.iter().any(has_failing_verdict)
        {
            let help = "Add a line such as `Refusal: \"There isn't enough in the account.\"`.";
            self.scope.diagnostics.report_warning(
                &header_line.head,
                "no-refusal",
                "a customer who fails this is not told why",
                help,
            );
        }

        for read in hoist::find_unconditional_reads(&self.nodes) {
            let policy = self.rules.get(&Policy::build_graph_name(&read.action));
            let gate = policy.and_then(|policy| hoist::derive_gate(&policy.graph, read, &parameters));
            if let Some(gate) = gate
                && !rule.gates.contains(&gate)
            {
                rule.gates.push(gate);
            }
        }
        let mut required_rules = self.rules.values().filter_map(|linked| linked.graph.rule.as_ref());
        rule.may_ask = self.has_question || !self.calls.is_empty() || required_rules.any(|other| other.may_ask);
        rule.needs_model = self.requires_model;
        rule.reads_clock = !self.calls.is_empty() || self.nodes.iter().any(depends_on_clock);
        self.rule = Some(rule);
    }
}

fn depends_on_clock(node: &Node) -> bool {
    let mut uses_clock = false;
    let mut visit_variable = |name: &str| uses_clock |= matches!(name, "now" | "today");
    match node {
        Node::Instruction { ops, .. } => {
            for op in ops {
                op.visit_used_variables(&mut visit_variable);
            }
        }
        Node::Condition { arms, .. } => {
            for arm in arms {
                match &arm.condition {
                    ArmCondition::Rule(predicate) => predicate.visit_used_variables(&mut visit_variable),
                    ArmCondition::Sentence(sentence) => {
                        for path in sentence.iter_placeholders() {
                            visit_variable(&path.root);
                        }
                    }
                }
            }
        }
        Node::End => {}
    }
    uses_clock
}
