//! Desugars `/verify` to the equivalent branch.

use crate::{
    diagnostic_sink::Span,
    document::{ArmSyntax, CommandKeyword, CommandSyntax, Document, HeaderKey, StatementSyntax, trim_span},
};

pub fn desugar_verify(document: &mut Document) {
    let description =
        document.find_header(HeaderKey::Rule).map(|header| trim_span(&document.text, header.value.clone()));
    for step in &mut document.steps {
        desugar_statements(&mut step.body, description.as_ref());
    }
}

fn desugar_statements(statements: &mut [StatementSyntax], description: Option<&Span>) {
    for statement in statements {
        match statement {
            StatementSyntax::Command(CommandSyntax {
                keyword: Some(CommandKeyword::Verify), head, arguments, ..
            }) => {
                let build_arm = |condition, keyword| {
                    let verdict = CommandSyntax {
                        keyword: Some(keyword),
                        head: head.clone(),
                        arguments: head.end..head.end,
                        is_joined: false,
                    };
                    ArmSyntax {
                        head: head.start..arguments.end.max(head.end),
                        condition,
                        body: vec![StatementSyntax::Command(verdict)],
                    }
                };
                let condition = match description {
                    Some(description) if (*arguments).is_empty() => description.clone(),
                    _ => arguments.clone(),
                };
                *statement = StatementSyntax::Branch(vec![
                    build_arm(Some(condition), CommandKeyword::Holds),
                    build_arm(None, CommandKeyword::Fails),
                ]);
            }
            StatementSyntax::Branch(arms) => {
                for arm in arms {
                    desugar_statements(&mut arm.body, description);
                }
            }
            StatementSyntax::ForEach(arm) => desugar_statements(&mut arm.body, description),
            StatementSyntax::Text(_) | StatementSyntax::Command(_) => {}
        }
    }
}
