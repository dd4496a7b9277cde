//! Adapter configuration. It is defined here so that loading a workspace needs no adapter.

mod model;
mod whatsapp;

pub use model::{MaxTokensField, ModelConfig, ModelParameters, TranscriptionConfig};
pub use whatsapp::WhatsAppConfig;
