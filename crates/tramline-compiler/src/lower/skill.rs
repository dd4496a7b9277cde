//! Lowers `/skill`.

use std::collections::BTreeMap;

use tramline_types::{
    graph::{Op, SkillCall, SkillOp, SkillResultBinding},
    value::ValueType,
};

use super::{
    ProcedureLowerer,
    block::NodeBuilder,
    command::CommandTokens,
    inputs::Parameter,
    parser::CommandParser,
    scope::{LowerError, LowerResult, build_error},
};
use crate::{document::CommandSyntax, flow::VariableDefinition, suggest_name};

impl<'d> ProcedureLowerer<'_, 'd, '_> {
    pub fn lower_skill(
        &mut self,
        command: &CommandSyntax,
        command_tokens: &CommandTokens<'_, 'd>,
        builder: &mut NodeBuilder,
    ) -> LowerResult<()> {
        let skills = &self.scope.catalog.skills;
        let mut parser = CommandParser::new(&mut self.scope, command_tokens.before_arrow, &command.head);
        let (name, span) = parser.parse_target("a skill's name", "Write `/skill goodwill for @order, @reason`.")?;
        let declared = skills.get(&name).ok_or_else(|| {
            let fallback = format!("Add `[skill.{name}]` to actions.toml, with its `inputs`.");
            let help = suggest_name(&name, "", skills.keys().map(String::as_str), &fallback);
            build_error(&span, "unknown-skill", format!("actions.toml declares no skill called `{name}`"), help)
        })?;
        let declared = declared.as_ref().ok_or(LowerError::AlreadyReported)?;

        let parameters: Vec<Parameter> =
            declared.inputs.iter().map(|(name, value_type)| (name.clone(), Some(value_type.clone()))).collect();
        let mut arguments = parser.parse_arguments(&name, &span, &parameters);
        let mut inputs = BTreeMap::new();
        for (parameter, expected) in &declared.inputs {
            let Some((value, span)) = arguments.remove(parameter) else { continue };
            let result =
                parser.check_assignable(&value.value_type, expected, &span, &format!("the input `{parameter}`"));
            parser.scope.report_if_error(result);
            inputs.insert(SkillOp::get_variable_name(parameter), value.expr);
        }

        let targets = self.parse_bindings(command, command_tokens, usize::MAX)?;
        if let Some(excess) = targets.get(declared.returns.len()) {
            let message = format!("`{name}` returns {} value(s), not {}", declared.returns.len(), targets.len());
            let help = format!("List them under `[skill.{name}]`, as in: returns = {{ receipt = \"receipt\" }}");
            return Err(build_error(&excess.span, "wrong-results", message, help));
        }
        let to_skill_variable =
            |(name, value_type): &(String, ValueType)| (SkillOp::get_variable_name(name), value_type.clone());
        let mut results = Vec::new();
        for (variable, result @ (_, result_type)) in targets.into_iter().zip(&declared.returns) {
            // The path that the skill takes may not bind this result.
            let value_type = ValueType::Optional(Box::new(result_type.strip_optional().clone()));
            self.scope.define_variable(
                &variable.name,
                VariableDefinition::new(&variable.span, Some(value_type)),
                Vec::new(),
            );
            results.push(SkillResultBinding { from: to_skill_variable(result), target: variable.name });
        }
        builder.can_write = true;
        self.check_write_in_rule(None, &command.head);
        let call = SkillCall {
            skill: name,
            parameters: declared.inputs.iter().map(to_skill_variable).collect(),
            inputs,
            results,
        };
        builder.push(
            Op::Skill(Box::new(SkillOp::Start(call))),
            self.scope.diagnostics.get_line_number(command.head.start),
        );
        Ok(())
    }
}
