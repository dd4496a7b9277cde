//! Cross-procedure checks of delayed behavior: messages that may fall outside WhatsApp's service window, and
//! `/unschedule` keys that no `/schedule` uses.

use std::collections::{BTreeMap, BTreeSet};

use tramline_types::{
    graph::{ArmCondition, AskOp, Graph, LocatedTimerOp, Node, NodeId, Op, Predicate, TimerOp},
    message::SERVICE_WINDOW,
    value::{AbsenceReason, Period, TextTemplate, TextTemplatePart},
};

use super::{CompiledProcedure, Diagnostic, Severity, SourceFile};

pub const OUTSIDE_WINDOW_CODE: &str = "outside-window";
const WINDOW_SECONDS: i64 = SERVICE_WINDOW.as_secs();
/// A node whose idle bound has grown this many times is in a loop, and the bound would keep growing.
const MAX_VISITS: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct OpLocation<'p> {
    procedure: &'p str,
    node: NodeId,
    op_index: usize,
}

/// An upper bound on how long the customer has been idle. A greater value is a worse case.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct IdleBound<'p> {
    seconds: i64,
    /// No template has requested a reply that a question could wait for.
    is_reply_unrequested: bool,
    /// The wait that exceeded the window, or else the most recent wait.
    cause: Option<OpLocation<'p>>,
}

/// The idle bound if every question was answered, and, per variable, the bound if that variable's question timed out.
#[derive(Clone, Default, PartialEq)]
struct IdleState<'p> {
    answered: Option<IdleBound<'p>>,
    timed_out: BTreeMap<&'p str, IdleBound<'p>>,
}

struct WindowAnalysis<'p> {
    procedures: &'p BTreeMap<String, CompiledProcedure>,
    /// The idle bound with which each procedure returns, keyed by its name and its initial bound.
    exit_bounds: BTreeMap<(&'p str, IdleBound<'p>), Option<IdleBound<'p>>>,
    scheduled: Vec<(&'p str, IdleBound<'p>)>,
    /// The first message that could not be sent, keyed by the wait that causes it.
    undeliverable: BTreeMap<OpLocation<'p>, OpLocation<'p>>,
}

pub fn check_service_window(
    procedures: &BTreeMap<String, CompiledProcedure>,
    sources: &[SourceFile],
) -> Vec<Diagnostic> {
    let start = IdleBound { is_reply_unrequested: true, ..IdleBound::default() };
    let scheduled = procedures.keys().map(|name| (name.as_str(), start)).collect();
    let mut analysis =
        WindowAnalysis { procedures, exit_bounds: BTreeMap::new(), scheduled, undeliverable: BTreeMap::new() };
    while let Some((name, idle_bound)) = analysis.scheduled.pop() {
        analysis.analyze_procedure(name, idle_bound);
    }
    let build_warning = |location: OpLocation, code, message: String, help: &str| {
        let OpLocation { procedure: name, node, op_index } = location;
        let procedure = procedures.get(name)?;
        let source = sources.iter().find(|source| source.path == procedure.source_map.file)?;
        let mut lines = source.text.split_inclusive('\n');
        let start: usize = lines.by_ref().take(procedure.get_line(node, op_index) - 1).map(str::len).sum();
        let line = lines.next()?.trim_end();
        let command_offset = line.rfind(" /").map_or(line.len() - line.trim_start().len(), |offset| offset + 1);
        let step =
            if let Node::Instruction { step, .. } = &procedure.graph.nodes[node] { Some(step.number) } else { None };
        let diagnostic = Diagnostic::from_span(source, start + command_offset..start + line.len(), code, message);
        Some(Diagnostic { step, ..diagnostic.with_help(help).with_severity(Severity::Warning) })
    };
    let window_warnings =
        analysis.undeliverable.into_iter().filter_map(|(cause, OpLocation { procedure: name, node, op_index })| {
            let procedure = procedures.get(name)?;
            let message = format!(
                "this can outlast WhatsApp's 24 hours, and the message at {}:{} could then not be sent",
                procedure.source_map.file,
                procedure.get_line(node, op_index)
            );
            let help = "Make that message a template, with `/send`, or keep the whole wait under 24 hours.";
            build_warning(cause, OUTSIDE_WINDOW_CODE, message, help)
        });
    let key_warnings = find_unscheduled_keys(procedures).into_iter().filter_map(|location| {
        let help = "Write the same words here as after the `as` of its `/schedule`.";
        build_warning(
            location,
            "unknown-key",
            "no `/schedule` has a key like this, so it would cancel nothing".into(),
            help,
        )
    });
    window_warnings.chain(key_warnings).collect()
}

/// A workspace with no `/schedule` at all is assumed to schedule its runs through the API.
fn find_unscheduled_keys(procedures: &BTreeMap<String, CompiledProcedure>) -> Vec<OpLocation<'_>> {
    let to_key_pattern = |key: &TextTemplate| -> String {
        key.0.iter().map(|part| if let TextTemplatePart::Text(text) = part { text } else { "@" }).collect()
    };
    let mut scheduled = BTreeSet::new();
    let mut cancelled = Vec::new();
    for (name, procedure) in procedures {
        for LocatedTimerOp { node, op_index, op: timer_op } in procedure.graph.iter_timer_ops() {
            match timer_op {
                TimerOp::Schedule { key, .. } => {
                    scheduled.insert(to_key_pattern(key));
                }
                TimerOp::Unschedule { key } => {
                    cancelled.push((to_key_pattern(key), OpLocation { procedure: name, node, op_index }))
                }
                TimerOp::Wait(_) | TimerOp::Await(_) => {}
            }
        }
    }
    let is_unscheduled = |key: &String| !scheduled.is_empty() && key != "@" && !scheduled.contains(key);
    cancelled.into_iter().filter(|(key, _)| is_unscheduled(key)).map(|(_, location)| location).collect()
}

impl<'p> IdleBound<'p> {
    /// A `wait` of `None` is unbounded.
    fn add_wait(self, wait: Option<Period>, location: OpLocation<'p>) -> Self {
        let wait_seconds = wait.map_or(WINDOW_SECONDS, |wait| wait.to_duration().as_secs().clamp(0, WINDOW_SECONDS));
        if self.seconds >= WINDOW_SECONDS || wait_seconds == 0 {
            return self;
        }
        Self { seconds: WINDOW_SECONDS.min(self.seconds + wait_seconds), cause: Some(location), ..self }
    }
}

impl<'p> IdleState<'p> {
    fn from_bound(idle_bound: Option<IdleBound<'p>>) -> Self {
        Self { answered: idle_bound, ..Self::default() }
    }

    fn get_max_bound(&self) -> Option<IdleBound<'p>> {
        self.timed_out.values().copied().chain(self.answered).max()
    }

    fn map_bounds(&mut self, transform: impl Fn(IdleBound<'p>) -> IdleBound<'p>) {
        for idle_bound in self.timed_out.values_mut().chain(&mut self.answered) {
            *idle_bound = transform(*idle_bound);
        }
    }

    /// Merges the state of another path, and returns whether any bound increased.
    fn merge(&mut self, other: &Self) -> bool {
        let previous = self.clone();
        self.answered = self.answered.max(other.answered);
        for (variable, idle_bound) in &other.timed_out {
            self.timed_out
                .entry(variable)
                .and_modify(|existing| *existing = (*existing).max(*idle_bound))
                .or_insert(*idle_bound);
        }
        *self != previous
    }

    /// Returns the state that remains when `predicate` evaluates to `is_true`.
    fn narrow(mut self, predicate: &Predicate, is_true: bool) -> Self {
        match (predicate, is_true) {
            (Predicate::Not(predicate), _) => self.narrow(predicate, !is_true),
            (Predicate::Absent { variable, reason: AbsenceReason::TimedOut }, false) => {
                self.timed_out.remove(variable.as_str());
                self
            }
            (Predicate::All(predicates), true) | (Predicate::Any(predicates), false) => {
                predicates.iter().fold(self, |state, predicate| state.narrow(predicate, is_true))
            }
            _ => self,
        }
    }
}

impl<'p> WindowAnalysis<'p> {
    /// Returns the idle bound with which the procedure returns, or `None` if it never returns.
    fn analyze_procedure(&mut self, name: &'p str, start: IdleBound<'p>) -> Option<IdleBound<'p>> {
        if let Some(cached) = self.exit_bounds.get(&(name, start)) {
            return *cached;
        }
        let graph = &*self.procedures.get(name)?.graph;
        let mut entry_states = vec![IdleState::default(); graph.nodes.len()];
        let mut visit_counts = vec![0; graph.nodes.len()];
        entry_states[0] = IdleState::from_bound(Some(start));
        let mut pending = BTreeSet::from([0]);
        let mut exit_bound = None;
        while let Some(node) = pending.pop_first() {
            let mut state = entry_states[node].clone();
            let mut successors = Vec::new();
            match &graph.nodes[node] {
                Node::Instruction { ops, next, .. } => {
                    for (op_index, op) in ops.iter().enumerate() {
                        self.apply_op(op, OpLocation { procedure: name, node, op_index }, graph, start, &mut state);
                    }
                    successors.push((*next, state));
                }
                Node::Condition { arms, otherwise, .. } => {
                    for arm in arms {
                        let ArmCondition::Rule(predicate) = &arm.condition else {
                            successors.push((arm.exit.goto, state.clone()));
                            continue;
                        };
                        successors.push((arm.exit.goto, state.clone().narrow(predicate, true)));
                        state = state.narrow(predicate, false);
                    }
                    successors.push((otherwise.goto, state));
                }
                Node::End => exit_bound = exit_bound.max(state.get_max_bound()),
            }
            for (successor, mut state) in successors {
                if visit_counts[successor] > MAX_VISITS {
                    state.map_bounds(|idle_bound| {
                        idle_bound.cause.map_or(idle_bound, |cause| idle_bound.add_wait(None, cause))
                    });
                }
                if entry_states[successor].merge(&state) {
                    visit_counts[successor] += 1;
                    pending.insert(successor);
                }
            }
        }
        self.exit_bounds.insert((name, start), exit_bound);
        exit_bound
    }

    fn apply_op(
        &mut self,
        op: &'p Op,
        location: OpLocation<'p>,
        graph: &Graph,
        start: IdleBound<'p>,
        state: &mut IdleState<'p>,
    ) {
        let Some(idle_bound) = state.get_max_bound() else { return };
        let answered = IdleState::from_bound(Some(IdleBound { is_reply_unrequested: true, ..IdleBound::default() }));
        match op {
            Op::Say(text) if text.template_call.is_some() => {
                state.map_bounds(|bound| IdleBound { is_reply_unrequested: false, ..bound })
            }
            Op::Say(_) | Op::Attach(_) => self.check_message(idle_bound, location),
            Op::Ask(ask) => {
                let timed_out = self.apply_ask(ask, idle_bound, location);
                *state = answered;
                if let Some(idle_bound) = timed_out {
                    state.timed_out.insert(&ask.target, idle_bound);
                }
            }
            Op::Write(writes) => {
                let mut write_options = writes.iter().filter_map(|write| graph.actions.get(&write.action)?.as_write());
                if write_options.any(|write| write.confirm.is_some()) {
                    self.check_prompt(idle_bound, location);
                    *state = answered;
                }
            }
            Op::Call { procedure, .. } => *state = IdleState::from_bound(self.analyze_procedure(procedure, idle_bound)),
            Op::Timed(timer_op) => match &**timer_op {
                TimerOp::Schedule { procedure, at: time_spec, .. } => {
                    // A run that repeatedly schedules itself eventually exceeds any window.
                    let delay = if start.cause.is_none() { time_spec.get_constant_delay() } else { None };
                    let initial_bound = IdleBound {
                        seconds: idle_bound.seconds.min(WINDOW_SECONDS - 1),
                        is_reply_unrequested: true,
                        cause: None,
                    };
                    self.scheduled.push((procedure, initial_bound.add_wait(delay, location)));
                }
                timer_op => state.map_bounds(|idle_bound| idle_bound.add_wait(timer_op.get_max_pause(), location)),
            },
            Op::Handoff { .. } => {
                self.check_prompt(idle_bound, location);
                *state = IdleState::default();
            }
            Op::Stop => *state = IdleState::default(),
            _ => {}
        }
    }

    /// Returns the idle bound with which the run continues if the question times out.
    fn apply_ask(
        &mut self,
        ask: &AskOp,
        mut idle_bound: IdleBound<'p>,
        location: OpLocation<'p>,
    ) -> Option<IdleBound<'p>> {
        idle_bound.is_reply_unrequested &= ask.question.iter().all(|text| text.template_call.is_none());
        self.check_prompt(idle_bound, location);
        let timeouts = ask.timeouts?;
        if let Some(reminder_delay) = timeouts.reminder_delay {
            self.check_prompt(idle_bound.add_wait(Some(reminder_delay), location), location);
        }
        timeouts.handles_timeout.then(|| idle_bound.add_wait(timeouts.timeout, location))
    }

    /// Checks a question or hand-off. After a template, a question waits for the customer's reply, and a hand-off sends
    /// no message.
    fn check_prompt(&mut self, idle_bound: IdleBound<'p>, location: OpLocation<'p>) {
        if idle_bound.is_reply_unrequested {
            self.check_message(idle_bound, location);
        }
    }

    fn check_message(&mut self, idle_bound: IdleBound<'p>, location: OpLocation<'p>) {
        if let Some(cause) = idle_bound.cause
            && idle_bound.seconds >= WINDOW_SECONDS
        {
            self.undeliverable.entry(cause).or_insert(location);
        }
    }
}
