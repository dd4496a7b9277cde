//! Human-readable forms of a skill: numbered steps, and a description that contains no data.

use std::collections::BTreeMap;

use super::{ValidatedSkill, condition::SkillCondition, definition::SkillNodeKind};

impl ValidatedSkill {
    /// Returns one entry for each reachable node. A branch's entry has one line per arm.
    pub fn describe_steps(&self) -> Vec<String> {
        let step_numbers: BTreeMap<&str, usize> = self.topological_order.iter().map(String::as_str).zip(1..).collect();
        let describe_step = |(id, step_number): (&String, usize)| {
            let node = &self.definition.nodes[id];
            let mut targets = node.iter_targets().filter_map(|target| step_numbers.get(target).copied());
            let text = match &node.kind {
                SkillNodeKind::Action { tool, args } => {
                    let args = args.iter().filter_map(|(name, path)| Some(format!("{name}: @{}", path.as_ref()?)));
                    let args = args.collect::<Vec<_>>().join(", ");
                    format!("Run {tool}{}{args}", if args.is_empty() { "" } else { " with " })
                }
                SkillNodeKind::Guard { condition: SkillCondition::Always, question, answer_type } => {
                    format!("Ask staff {question:?} ({answer_type})")
                }
                SkillNodeKind::Guard { condition, question, answer_type } => {
                    format!("If {condition}, ask staff {question:?} ({answer_type})")
                }
                SkillNodeKind::Branch(arms) => {
                    let arms = arms.iter().zip(targets).enumerate().map(|(index, (condition, target))| {
                        match (index, condition) {
                            (0, SkillCondition::Always) => format!("Go to step {target}."),
                            (_, SkillCondition::Always) => format!("Otherwise go to step {target}."),
                            (0, _) => format!("If {condition}, go to step {target}."),
                            _ => format!("Otherwise if {condition}, go to step {target}."),
                        }
                    });
                    return arms.collect::<Vec<_>>().join("\n");
                }
                SkillNodeKind::Terminal | SkillNodeKind::Unknown => return "Finish.".into(),
            };
            let binding_text = node.bind.as_ref().map(|name| format!(" -> @{name}")).unwrap_or_default();
            let jump_text =
                targets.next().filter(|next| *next != step_number + 1).map(|next| format!(", then go to step {next}"));
            format!("{text}{binding_text}{}.", jump_text.unwrap_or_default())
        };
        self.topological_order.iter().zip(1..).map(describe_step).collect()
    }

    /// Builds the description from names and counts only.
    pub fn build_description(&self) -> String {
        let join_or_none = |names: Vec<String>| if names.is_empty() { "none".into() } else { names.join(", ") };
        let inputs = join_or_none(
            self.definition.inputs.iter().map(|(name, type_name)| format!("{name} ({type_name})")).collect(),
        );
        let guard_count = self
            .topological_order
            .iter()
            .filter(|id| matches!(self.definition.nodes[*id].kind, SkillNodeKind::Guard { .. }))
            .count();
        format!(
            "Inputs: {inputs}. Tools: {}. Questions for staff: {guard_count}.",
            join_or_none(Vec::from_iter(self.collect_tools()))
        )
    }
}
