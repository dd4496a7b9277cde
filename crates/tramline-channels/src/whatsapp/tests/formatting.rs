use unicode_segmentation::UnicodeSegmentation;

use super::{
    super::{outbound::split_reply, text::count_utf16_units, titles::are_distinct},
    *,
};

fn format_row_titles(full_titles: &[&str]) -> Vec<String> {
    titles::build_list_rows(build_options_reply("", full_titles).get_options())
        .into_iter()
        .map(|row| row.title)
        .collect()
}

fn get_interactive_type(reply: &Reply) -> String {
    outbound::build_interactive_payload(reply).unwrap()["type"].as_str().unwrap().into()
}

#[test]
fn buttons_are_used_only_within_all_limits() {
    assert_eq!(get_interactive_type(&build_options_reply(&"x".repeat(1024), &["a", "b", &"é".repeat(20)])), "button");
    assert_eq!(get_interactive_type(&build_options_reply(&"x".repeat(1025), &["a"])), "list");
    assert_eq!(get_interactive_type(&build_options_reply("x", &["a", "b", "c", "d"])), "list");
    assert_eq!(get_interactive_type(&build_options_reply("x", &["😀".repeat(11)])), "list");
    let mut reply_with_detail = build_options_reply("x", &["a"]);
    let Some(ReplyControl::Options { options, .. }) = &mut reply_with_detail.control else { panic!() };
    options[0].detail = Some("more".into());
    let payload = outbound::build_interactive_payload(&reply_with_detail).unwrap();
    assert_eq!(payload["action"]["sections"][0]["rows"][0]["description"], "more");
}

#[test]
fn long_titles_keep_prefix_and_differing_part() {
    assert_eq!(
        format_row_titles(&["Solid oak bookshelf with five shelves", "Lamp"]),
        ["Solid oak bookshelf wit…", "Lamp"]
    );
    assert_eq!(
        format_row_titles(&["Organic cotton bed sheet set, blue", "Organic cotton bed sheet set, green"]),
        ["Organic cotton bed…blue", "Organic cotton bed…green"]
    );
    assert_eq!(
        format_row_titles(&["ORDER-2031-0000000000000017", "ORDER-2031-0000000000000018"]),
        ["ORDER-20…000000000000017", "ORDER-20…000000000000018"]
    );
    assert_eq!(format_row_titles(&["Lamp", "Lamp "]), ["1. Lamp", "2. Lamp"]);
}

#[test]
fn description_has_full_title_before_detail() {
    let title = "Solid oak bookshelf with five shelves";
    let rows =
        titles::build_list_rows(&[ReplyOption { id: "a".into(), title: title.into(), detail: Some("€120".into()) }]);
    assert_eq!(rows[0].description, Some(format!("{title} · €120")));
}

fn generate_text(rng: &mut fastrand::Rng, max_fragments: usize) -> String {
    let fragments =
        ["a", "word ", " ", "\n", "\n\n", "e\u{301}", "👨‍👩‍👧‍👦", "漢", "0000000000", "the same long start of it "];
    let fragment_variety = rng.usize(1..=fragments.len());
    let first_index = rng.usize(..fragments.len());
    (0..rng.usize(..max_fragments))
        .map(|_| fragments[(first_index + rng.usize(..fragment_variety)) % fragments.len()])
        .collect()
}

#[test]
fn random_titles_give_distinct_whole_grapheme_rows_within_limits() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..400 {
        let common_prefix = generate_text(&mut rng, 8);
        let mut generate_option = |_| ReplyOption {
            id: String::new(),
            title: format!("{common_prefix}{}", generate_text(&mut rng, 8)),
            detail: rng.bool().then(|| generate_text(&mut rng, 20)),
        };
        let options: Vec<ReplyOption> = (0..10).map(&mut generate_option).collect();
        let rows = titles::build_list_rows(&options);
        assert!(are_distinct(&rows.iter().map(|row| row.title.clone()).collect::<Vec<_>>()), "{options:?}");
        for (row, option) in rows.iter().zip(&options) {
            assert!(
                count_utf16_units(&row.title) <= 24
                    && count_utf16_units(row.description.as_deref().unwrap_or("")) <= 72,
                "{option:?}"
            );
            let is_whole_grapheme = |part: &str| part.is_ascii() || ["…", "e\u{301}", "👨‍👩‍👧‍👦", "漢"].contains(&part);
            assert!(row.title.graphemes(true).all(is_whole_grapheme), "{}", row.title);
        }
    }
}

#[test]
fn split_preserves_text_and_keeps_control_last() {
    let mut rng = fastrand::Rng::with_seed(2);
    for round in 0..60 {
        let text = generate_text(&mut rng, 2500) + "?";
        let (control, max_length) =
            [(build_options_reply("", &["a"]).control, 4096), (Some(ReplyControl::SharePhone), 1024)][round % 2]
                .clone();
        let parts = split_reply(Reply { text: text.clone(), control: control.clone() });
        let (last, others) = parts.split_last().unwrap();
        assert!(last.control == control && count_utf16_units(&last.text) <= max_length);
        assert!(
            others.iter().all(|part| part.control.is_none() && (1..=4096).contains(&count_utf16_units(&part.text)))
        );
        let strip_whitespace = |text: &str| text.split_whitespace().collect::<String>();
        assert_eq!(parts.iter().map(|part| strip_whitespace(&part.text)).collect::<String>(), strip_whitespace(&text));
    }
}

#[test]
fn split_prefers_paragraph_breaks() {
    let first = "one two\n".repeat(300);
    let second = "three four\n".repeat(300);
    let parts = split_reply(Reply::from_text(format!("{first}\n{second}")));
    assert_eq!(parts, [Reply::from_text(first.trim()), Reply::from_text(second.trim())]);
    assert_eq!(split_reply(Reply::from_text(format!("a{}", "\u{301}".repeat(5000)))).len(), 2);
    assert_eq!(split_reply(Reply::from_text(" \n")), []);
}
