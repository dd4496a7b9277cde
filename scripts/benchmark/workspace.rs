//! Generated workspaces with a refund procedure and a configurable number of other procedures.

use std::fs;

use tempfile::TempDir;

use crate::BenchResult;

const SETTINGS: &str = r#"
business = { name = "Bench", language = "en-GB", currency = "EUR" }
channels.http.token = "token"

[channels.whatsapp]
phone_number_id = "1"
api_url = "${MOCK_URL}"
access_token = "token"
app_secret = "secret"
verify_token = "token"
messages_per_second = 1000000
"#;

const CATALOG: &str = r#"
[types.order]
label = "{item}"
fields = { id = "text", item = "text", total = "money", status = ["shipped", "delivered"] }

[read.orders]
inputs = { phone = "phone" }
returns = "list of order"
get = "${MOCK_URL}/orders?phone={phone}"

[write.refund]
inputs = { order = "order", reason = "text" }
returns = "text"
post = "${MOCK_URL}/refunds"
body = { order = "{order.id}", amount = "{order.total}", reason = "{reason}" }
confirm = "Refund {order.total} for {order.item}?"
idempotent = true
"#;

const STEPS: &str = r#"
1. /read orders for @customer.phone -> @orders
1. If @orders is empty:
     "You have no orders."  /end
1. "Which order?"  /ask pick @order from @orders
1. If @order.status is not delivered:
     "@order.item is still on its way."  /end
1. "Why?"  /ask pick @reason from "Damaged", "Wrong item", "Changed my mind"
1. /write refund for @order, @reason -> @receipt
1. "Refunded: @receipt."
"#;

const VERBS: [&str; 10] =
    ["renew", "replace", "upgrade", "transfer", "insure", "repair", "register", "freeze", "extend", "dispute"];
const SYLLABLES: [&str; 12] = ["ba", "ko", "ri", "mu", "sel", "tan", "vo", "lim", "dra", "pe", "nu", "gor"];

/// Returns the topic of procedure `index`, in synthetic words that resemble one another.
pub fn generate_topic(index: usize) -> String {
    let noun: String =
        (0..4).map(|syllable_index| SYLLABLES[(index / 3 * 7919) / 12_usize.pow(syllable_index) % 12]).collect();
    format!("{} my {noun}", VERBS[index * 7 % VERBS.len()])
}

pub fn create_with_procedures(extra_procedure_count: usize) -> BenchResult<TempDir> {
    let directory = create_with_document(&format!("# Refund\n\nPhrases: \"refund\"\n{STEPS}"))?;
    for index in 0..extra_procedure_count {
        let topic = generate_topic(index);
        let header = format!(
            "# {topic}\n\nWhen: the customer wants to {topic}.\n\
             Phrases: \"{topic}\", \"how do I {topic}\", \"need to {topic} today\"\n"
        );
        fs::write(directory.path().join(format!("procedures/other_{index}.md")), header + STEPS)?;
    }
    Ok(directory)
}

/// Creates a workspace with one procedure of `step_count` steps, in which each question has its own variable.
pub fn create_with_steps(step_count: usize) -> BenchResult<TempDir> {
    let format_step_pair =
        |n| format!("1. \"Number {n}?\"  /ask number @n{n}\n1. If @n{n} is over {n}:\n     \"@n{n} is large.\"\n");
    create_with_document(&(0..step_count / 2).map(format_step_pair).collect::<String>())
}

fn create_with_document(document: &str) -> BenchResult<TempDir> {
    let directory = TempDir::new()?;
    fs::create_dir(directory.path().join("procedures"))?;
    for (path, text) in
        [("tramline.toml", SETTINGS), ("procedures/actions.toml", CATALOG), ("procedures/refund.md", document)]
    {
        fs::write(directory.path().join(path), text)?;
    }
    Ok(directory)
}
