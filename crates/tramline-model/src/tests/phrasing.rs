use tramline_nlu::check_phrasing;
use tramline_types::model_call::SayRequest;

use super::*;

#[test]
fn phrasing_may_change_words_and_language() {
    let cases = [
        ("Refund @refund.id: @order.lines[1].total.", "We sent *@order.lines[1].total* (refund @refund.id).", "en"),
        (
            "Allow three days, or write to help@shop.example.",
            "Escríbenos a help@shop.example o espera tres días.",
            "es-MX",
        ),
        ("One moment. Size?", "Just a moment: which size would you like?", "en"),
        (
            "See https://shop.example/a?b=1 or ring +351 910 000.",
            "Ring +351 910 000, or see https://shop.example/a?b=1.",
            "en",
        ),
    ];
    for (original, phrased, language) in cases {
        assert_eq!(check_phrasing(original, phrased, language), Ok(()), "{phrased}");
    }
}

#[test]
fn phrasing_must_preserve_invariants() {
    let original =
        "We refund @order.total in 3 to 5 days, for two items. See shop.example/terms or help@shop.example. OK?";
    let changes = [
        ("@order.total", "it"),
        ("@order.total", "@order.total_paid"),
        ("@order.total", "@order.total to @customer.phone"),
        ("@order.total", "$@order.total"),
        ("@order.total", "@order.total,evil.example"),
        ("3 to 5", "5 to 3"),
        ("3 to 5", "3 to 50"),
        ("3 to 5", "a few"),
        ("days", "days plus ١٠"),
        ("days", "days with twenty off"),
        ("two", "some"),
        ("two", "three"),
        ("/terms", "/term"),
        ("See", "See evil.example,"),
        ("help@", "boss@"),
        ("OK?", "OK."),
        ("OK?", "OK, [Name]?"),
        ("OK?", "OK\u{202e}?"),
        ("OK?", &"Is that OK? ".repeat(20)),
        (original, ""),
    ];
    assert_eq!(check_phrasing(original, original, "en"), Ok(()));
    for (from, to) in changes {
        assert!(check_phrasing(original, &original.replace(from, to), "en").is_err(), "{to}");
    }
}

#[tokio::test]
async fn say_validates_template_and_fingerprint_depends_on_prompt() {
    let (mut server, model) =
        MockModelServer::start_with_answers("text", [json!(" It is @total. "), json!("It is 5.")]).await;
    let variables = vec![("total".into(), "money".into())];
    let request = SayRequest { text: "Total: @total".into(), variables, voice: "Warm".into(), language: "en".into() };
    assert_eq!(model.say(&request).await.answer.unwrap(), "It is @total.");
    let ModelResponse { answer, usage } = model.say(&request).await;
    assert_eq!((answer, usage.error.unwrap()), (None, "rejected: its variables differ".into()));

    server.config.prompts.insert("judge".into(), "Other.".into());
    assert_eq!(server.build_client().say_fingerprint(), model.say_fingerprint());
    server.config.prompts.insert("say".into(), "Other.".into());
    assert_ne!(server.build_client().say_fingerprint(), model.say_fingerprint());
}

#[test]
fn random_text_validates_and_is_quoted_within_limit() {
    let fragments = ["@", "a", ".", "é", "😀", " ", "[", "1", "<", "\"", "\n", "://", "two", "\u{0}"];
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..500 {
        let text: String = (0..rng.usize(1..40)).map(|_| fragments[rng.usize(..fragments.len())]).collect();
        assert_eq!(check_phrasing(&text, &text, "en"), Ok(()), "{text:?}");
        let max_bytes = rng.usize(2..60);
        let quoted = prompt::quote_text(&text, max_bytes);
        assert!(quoted.len() <= max_bytes && serde_json::from_str::<String>(&quoted).is_ok(), "{quoted}");
        assert!(prompt::sanitize_line(&text, max_bytes).len() <= max_bytes);
        assert_eq!(serde_json::from_str::<String>(&prompt::quote_text(&text, 1000)).unwrap(), text);
    }
}
