//! Recognizes messages that opt out of business-initiated messages, or opt back in.

use super::tokenized_text::TokenizedText;

/// The intent of an entire message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptOutIntent {
    Out,
    /// A word such as STOP, which opts out only when it cannot refer to anything else.
    MaybeOut,
    In,
}

const OPT_OUT_PHRASES: &str = "unsubscribe, unsubscribe me, opt out, optout, opt me out, stop all, stopall, stop promotions, \
    stop messages, stop messaging, stop messaging me, stop texting me, stop writing to me, stop contacting me, \
    stop sending messages, stop sending me messages, stop reminders, no more messages, no more reminders, \
    do not contact me, dont contact me, do not message me, dont message me, \
    darme de baja, dame de baja, denme de baja, no mas mensajes, no quiero mas mensajes, no me escriban, \
    no me escriban mas, no me escribas mas, dejen de escribirme, deja de escribirme, dejen de enviarme mensajes, \
    detener promociones, detener mensajes, desuscribirme, no quiero recibir mas mensajes, \
    descadastrar, me descadastre, parar mensagens, parar promocoes, pare de me mandar mensagens, \
    parem de me mandar mensagens, pare de enviar mensagens, nao quero mais mensagens, \
    nao quero receber mais mensagens, nao quero mais receber mensagens, nao me envie mais mensagens";
const AMBIGUOUS_OPT_OUT_PHRASES: &str = "stop, baja, alto, basta, parar, pare, sair, chega, remover";
const OPT_IN_PHRASES: &str = "start, unstop, subscribe, resubscribe, opt in, optin, opt me in, resume, resume promotions, \
    alta, darme de alta, suscribirme, reanudar, reanudar promociones, iniciar, retomar, retomar promocoes, \
    voltar a receber, quero receber mensagens";
const POLITE_WORDS: [&str; 10] =
    ["please", "pls", "thanks", "por", "favor", "gracias", "obrigado", "obrigada", "now", "ya"];
/// Longer than any of the phrases, so that ordinary messages are rejected before tokenization.
const MAX_MESSAGE_BYTES: usize = 64;

pub fn parse_opt_out_intent(text: &str) -> Option<OptOutIntent> {
    if text.len() > MAX_MESSAGE_BYTES || text.contains('?') {
        return None;
    }
    let text = TokenizedText::new(text);
    let words: Vec<String> = (0..text.len()).map(|index| text.get_word(index).replace('\'', "")).collect();
    let is_content_word = |word: &&str| word.contains(char::is_alphanumeric) && !POLITE_WORDS.contains(word);
    let normalized = words.iter().map(String::as_str).filter(is_content_word).collect::<Vec<_>>().join(" ");
    let lists = [
        (OPT_OUT_PHRASES, OptOutIntent::Out),
        (AMBIGUOUS_OPT_OUT_PHRASES, OptOutIntent::MaybeOut),
        (OPT_IN_PHRASES, OptOutIntent::In),
    ];
    let contains_phrase =
        |list: &str| list.contains(&normalized) && list.split(", ").any(|phrase| phrase == normalized);
    lists.into_iter().find(|(list, _)| contains_phrase(list)).map(|(_, intent)| intent)
}

#[cfg(test)]
mod tests {
    use super::{OptOutIntent::*, parse_opt_out_intent};

    #[test]
    fn opt_out_and_opt_in_require_whole_message_match() {
        for (text, expected) in [
            ("UNSUBSCRIBE", Some(Out)),
            ("Please don’t message me!", Some(Out)),
            ("opt-out", Some(Out)),
            ("No más mensajes, por favor", Some(Out)),
            ("Não quero receber mais mensagens.", Some(Out)),
            ("STOP", Some(MaybeOut)),
            ("Sair", Some(MaybeOut)),
            ("Start", Some(In)),
            ("ALTA", Some(In)),
            ("stop my order", None),
            ("unsubscribe?", None),
            ("don't stop", None),
            ("please", None),
        ] {
            assert_eq!(parse_opt_out_intent(text), expected, "{text}");
        }
    }
}
