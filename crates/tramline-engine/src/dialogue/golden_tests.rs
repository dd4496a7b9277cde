//! Pins option ids, which messages that were already sent still carry.

use tramline_compiler::{SourceFile, compile};
use tramline_types::value::Fields;

use super::{
    LiveProcedures,
    option_id::{OptionAction, build_question_id},
};
use crate::interpreter::Run;

#[test]
fn option_ids_are_stable() {
    let source = SourceFile { path: "refund.md".into(), text: "Phrases: \"refund\"\n\n1. \"Hello.\"".into() };
    let procedure = &compile(None, &[source]).procedures["refund"];
    let live_procedures = LiveProcedures::new([(procedure.version.clone(), procedure.graph.clone())]);
    let run = Run::new("run".into(), &procedure.graph, procedure.version.clone(), Fields::new());
    let cases = [
        (OptionAction::Start(live_procedures.procedures[0].token.clone()), "tl.start.1d630127108f1fea"),
        (OptionAction::Handoff, "tl.person.0"),
        (OptionAction::MenuPage(2), "tl.menu.2"),
        (OptionAction::Yes, "tl.run.0.y"),
        (OptionAction::No, "tl.run.0.n"),
        (OptionAction::Option(2), "tl.run.0.o2"),
        (OptionAction::Page(2), "tl.run.0.p2"),
        (OptionAction::Done, "tl.run.0.d"),
        (OptionAction::NoneOfThese, "tl.run.0.x"),
        (OptionAction::DontKnow, "tl.run.0.k"),
        (OptionAction::Change, "tl.run.0.c"),
        (OptionAction::ChangePage(2), "tl.run.0.q2"),
        (OptionAction::ChangeAnswer(2), "tl.run.0.e2"),
        (OptionAction::Stop, "tl.run.0.s"),
        (OptionAction::Continue, "tl.run.0.g"),
    ];
    for (action, expected) in cases {
        assert_eq!(action.to_option_id(&build_question_id(&run)), expected);
    }
}
