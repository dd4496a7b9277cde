//! Tramline runs a business's written procedures over WhatsApp and chat.
//!
//! # Embedding the runtime
//!
//! [`compiler::compile`] turns documents into graphs, and [`runtime::Runtime`] runs them on a [`store::Store`], with
//! the guarantees that `tramline serve` gives. It reaches external systems through the traits in [`ports`]. [`wiring`]
//! builds the standard adapters from a workspace's settings.
//!
//! ```
//! use std::{path::Path, pin::Pin, sync::Arc};
//!
//! use tramline::{
//!     channels::build_unconfigured_registry,
//!     compiler::{SourceFile, compile},
//!     dialogue::InboundEvent,
//!     graph::{ActionCall, ActionOutcome},
//!     jiff::tz::TimeZone,
//!     message::{Customer, Message, MessageContent},
//!     ports::ActionExecutor,
//!     runtime::{CustomerAddress, RuntimeBuilder},
//!     workspace::Workspace,
//! };
//!
//! struct StockStub;
//!
//! impl ActionExecutor for StockStub {
//!     fn execute<'a>(&'a self, call: &'a ActionCall) -> Pin<Box<dyn Future<Output = ActionOutcome> + Send + 'a>> {
//!         Box::pin(async { call.decode_outcome(&12.into(), "EUR", &TimeZone::UTC) })
//!     }
//! }
//!
//! #[tramline::tokio::main(crate = "tramline::tokio")]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let catalog = r#"
//! [read.stock]
//! returns = "number"
//! get = "https://shop.example/stock"
//! "#;
//!     let procedure = r#"
//! Phrases: "stock"
//!
//! 1. /read stock -> @count
//! 2. "We have @count bells."
//! "#;
//!     let build_source = |path: &str, text: &str| SourceFile { path: path.into(), text: text.into() };
//!     let compiled = compile(Some(&build_source("actions.toml", catalog)), &[build_source("stock.md", procedure)]);
//!
//!     let business = Workspace::load(Path::new("."))?.settings.business;
//!     let builder = RuntimeBuilder::new(business, Arc::new(StockStub), build_unconfigured_registry());
//!     let runtime = builder.build_in_memory(&compiled.procedures).await?;
//!
//!     let customer = Customer { id: Some("ada".into()), ..Customer::default() };
//!     let channel = runtime.channels().get_request_response().id();
//!     let address = CustomerAddress { channel, number: String::new(), customer: customer.clone() };
//!     let conversation_id = runtime.resolve_conversation(&address, None).await?;
//!     let message = Message { from: customer, sent_at: None, content: MessageContent::Text("stock".into()) };
//!     let response = runtime.submit_and_wait(&conversation_id, "1", Some(InboundEvent::Message(message))).await?;
//!     assert_eq!(response.replies[0].text, "We have 12 bells.");
//!     Ok(())
//! }
//! ```
//!
//! # Embedding the engine
//!
//! [`dialogue::Conversation::advance`] takes one input and returns the next effect. It does no I/O: the caller supplies
//! the time and the random seed, performs the effects, and stores the conversation as JSON. The caller must store the
//! conversation before it performs a write.
//!
//! ```
//! use std::{collections::BTreeMap, path::Path, sync::Arc};
//!
//! use tramline::{
//!     compiler::{SourceFile, compile},
//!     dialogue::{
//!         ChannelCapabilities, Conversation, DialogueContext, DialogueInput, Effect, InboundEnvelope, InboundEvent,
//!         LiveProcedures,
//!     },
//!     graph::{Graph, Version},
//!     interpreter::{GraphProvider, TurnOutput},
//!     jiff::Timestamp,
//!     message::{Customer, Message, MessageContent},
//!     runtime::generate_seed,
//!     serde_json,
//!     workspace::Workspace,
//! };
//!
//! /// Every version that a conversation may still be on.
//! struct GraphMap(BTreeMap<Version, Arc<Graph>>);
//!
//! impl GraphProvider for GraphMap {
//!     fn get_graph(&self, version: &Version) -> Option<Arc<Graph>> {
//!         self.0.get(version).cloned()
//!     }
//! }
//!
//! let catalog = r#"
//! [read.stock]
//! inputs = { item = "text" }
//! returns = "number"
//! get = "https://shop.example/stock/{item}"
//! "#;
//! let procedure = r#"
//! Phrases: "stock"
//!
//! 1. "Which item?"  /ask text @item
//! 2. /read stock for @item -> @count
//! 3. "We have @count @item."
//! "#;
//! let build_source = |path: &str, text: &str| SourceFile { path: path.into(), text: text.into() };
//! let compiled = compile(Some(&build_source("actions.toml", catalog)), &[build_source("stock.md", procedure)]);
//! assert_eq!(compiled.diagnostics, []);
//!
//! let procedures = compiled.procedures.into_values();
//! let graphs = GraphMap(procedures.map(|procedure| (procedure.version, procedure.graph)).collect());
//! let live_procedures = LiveProcedures::new(graphs.0.clone());
//! let business = Workspace::load(Path::new("."))?.settings.business;
//!
//! let mut stored_json = serde_json::to_string(&Conversation::default())?;
//! for (text, expected_reply) in [("stock", "Which item?"), ("bells", "We have 12 bells.")] {
//!     let mut conversation: Conversation = serde_json::from_str(&stored_json)?;
//!     let now = Timestamp::now();
//!     let build_context = || DialogueContext {
//!         business: &business,
//!         graphs: &graphs,
//!         live_procedures: &live_procedures,
//!         channel: ChannelCapabilities { max_options: 10, can_share_phone: false, has_service_window: false },
//!         has_model: false,
//!         now,
//!         seed: generate_seed(),
//!     };
//!     let content = MessageContent::Text(text.into());
//!     let event = InboundEvent::Message(Message { from: Customer::default(), sent_at: None, content });
//!     let envelope = InboundEnvelope { received_at: now, is_after_replies: true, event };
//!     let mut input = DialogueInput::Events(vec![envelope]);
//!     let mut output = TurnOutput::default();
//!     while let Some(effect) = conversation.advance(input, &build_context(), &mut output) {
//!         let Effect::Read(call) = effect else { unreachable!("this procedure only reads") };
//!         input = DialogueInput::ActionOutcome(call.decode_outcome(&12.into(), &business.currency, &business.zone));
//!     }
//!     assert_eq!(output.lines[0].text, expected_reply);
//!     stored_json = serde_json::to_string(&conversation)?;
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod capability;
pub mod cli;
#[cfg(test)]
mod golden_tests;
pub mod server;
pub mod wiring;

pub use tramline_actions as actions;
pub use tramline_channels as channels;
pub use tramline_compiler as compiler;
pub use tramline_engine::{agent, dialogue, interpreter};
pub use tramline_model as model;
pub use tramline_ports as ports;
pub use tramline_runtime as runtime;
pub use tramline_skills as skills;
pub use tramline_store as store;
pub use tramline_types::{business, graph, language, message, model_call, review, trace, value};
pub use tramline_workspace as workspace;

// Third-party crates whose types appear in the API above.
pub use {jiff, secrecy, serde_json, tokio};
