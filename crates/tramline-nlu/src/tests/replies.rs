use super::{assert_cases, parse_cases, split_texts};
use crate::{ControlIntent::*, *};

const CONFIRMATION: &str = "Refund €49.90 for the lamp?";

#[test]
fn unambiguous_agreement_confirms() {
    let texts = "yes | YES!! | yesss | 👍🏽 | ok thanks | Yep, that’s right | sounds good to me | go ahead please | *yes*
        | yes, refund it | yes refund the lamp | sí | si, por favor | vale | sim, pode fazer | está correto, obrigada";
    assert_cases(split_texts(texts, Some(true)), |text| parse_confirmation(text, CONFIRMATION));
}

#[test]
fn unambiguous_refusal_declines() {
    let texts = "no | No thanks | nope, not now | don't do it | that's not right | wait, no | 👎 | definitely not
        | don't refund it | no, do not refund | no, I'm good | no, gracias | todavía no | não quero | não está certo";
    assert_cases(split_texts(texts, Some(false)), |text| parse_confirmation(text, CONFIRMATION));
}

#[test]
fn ambiguous_reply_neither_confirms_nor_declines() {
    let texts = " | thanks | yes? | ¿sí | is that right | ok is it ok | Yes, but make it three | no, 3 | yes 3 | yes no
        | yes, the rug | yes, refund the rug | yes if it's free | si es correcto | not sure | I'm good | that's okay
        | yeah right | good morning | no, go ahead | no problem | yes, and | ok wait | ok for now | 👍👎 | yes 🤔 | ~yes~
        | no, refund | don't refund the rug | yes tomorrow | yes, cancel | refund | that is not wrong | I want to | right now | sim, mas amanhã | pois não
        | ok, I'd like to be sure | I want to be sure | just to be sure | I'd like to confirm | I want to correct that
        | correct it | please correct this | you have got to be right | would be great to | quiero confirmar";
    assert_cases(split_texts(texts, None), |text| parse_confirmation(text, CONFIRMATION));
}

#[test]
fn partial_echo_does_not_confirm() {
    assert_cases(split_texts("yes, the lamp | yes refund the lamp", None), |text| {
        parse_confirmation(text, "Refund the lamp and the rug?")
    });
    assert_eq!(parse_confirmation("yes, move savings", "Move 50 from savings to checking?"), None);
    assert_eq!(parse_confirmation("yes, cancel it", "Cancel order 1001?"), Some(true));
    assert_eq!(parse_confirmation("ok cancel", "Cancel order 1001?"), None);
}

#[test]
fn yes_no_answer_allows_trailing_text() {
    let cases = "yes, it came broken => true | it did => true | no, it works fine => false | sí tengo el recibo => true
        | no idea | I'm not that sure | yes but only once | si quieres | no tengo el recibo | yes, or maybe not | I have a question";
    assert_cases(parse_cases(cases), |text| parse_yes_no(text).map(|is_yes| is_yes.to_string()));
}

#[test]
fn control_intent_requires_whole_message_match() {
    let intents = [
        ("STOP | cancel | never mind | no, cancel that please | olvídalo | deixa pra lá", Some(Stop)),
        ("can I talk to a human please? | agent | quiero hablar con una persona | falar com atendente", Some(Handoff)),
        ("go back | wait, go back | volver", Some(Back)),
        ("sorry, what? | could you repeat that | não entendi", Some(Repeat)),
        ("one moment | hang on | un momento", Some(Wait)),
        ("what are the options? | menu", Some(Options)),
        ("I'd rather not say | skip", Some(Refuse)),
        ("I don't know | no sé | I'm not sure", Some(DontKnow)),
        ("none of these | nenhuma", Some(NoneOfThese)),
        ("I want to change something", Some(Change)),
        ("show more | más", Some(More)),
        ("that's all, thanks", Some(Done)),
        ("can you help me?", Some(Help)),
        ("hi there! | buenos días", Some(Greeting)),
        ("ok thanks | obrigada", Some(Thanks)),
        (
            "the motor tends to stop | cancel my order | don't stop | no cancele | one person | una persona | no thanks | | yes",
            None,
        ),
    ];
    assert_cases(intents.into_iter().flat_map(|(texts, intent)| split_texts(texts, intent)), parse_control_intent);
}

#[test]
fn extracts_correction_after_marker() {
    let cases = "no, make it three => three | yes but for 3 people => for 3 people | actually the rug => the rug
        | change the date => the date | no 3 => 3 | the rug instead => the rug | sorry, make it one => one
        | no, mejor el viernes => el viernes | can you change the time? => the time? | no, today => today
        | no | no thanks | yes | three | no, I don't want it | no quiero la lámpara | wrong size";
    assert_cases(parse_cases(cases), extract_correction);
}

#[test]
fn clause_splitting_separates_requests_and_preserves_values() {
    let cases = "refund the lamp and then book a table => refund the lamp/book a table | 3, how much is it? => 3/how much is it?
        | Ask Dr. Lee. Pay 4.50 => Ask Dr. Lee./Pay 4.50 | one hundred and five => one hundred and five | 1 and 3 => 1 and 3
        | a mesa é azul e quero outra => a mesa é azul/quero outra | dos. ¿Cuánto cuesta? => dos./¿Cuánto cuesta?";
    assert_cases(parse_cases(cases), |text| Some(split_clauses(text).join("/")));
}

#[test]
fn detects_question_without_question_mark() {
    assert_cases(split_texts("how much is it | ok and can I bring a dog | 3? | cuánto cuesta", true), is_question);
    assert_cases(split_texts("Will Smith | that is what I said | 3", false), is_question);
}

#[test]
fn filler_is_not_content() {
    assert_cases(split_texts("ok, I would like that please | | 🙏 | por favor", false), has_content);
    assert_cases(split_texts("the lamp | 3 | no", true), has_content);
}

#[test]
fn language_detection_ignores_names() {
    let cases = "where is my order => en | hola => es | quiero un reembolso => es | Olá, quero trocar a mesa => pt
        | no | ok | refund | Rua Boa Vista 12 | Calle de la Paz 5 | Carlos I | my.mail@example.com | Mi Casa";
    assert_cases(parse_cases(cases), |text| detect_language(text).map(str::to_owned));
}
