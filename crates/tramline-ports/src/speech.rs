//! The port to a transcription service.

use futures_util::future::BoxFuture;
use http::StatusCode;
use tramline_types::value::FileRef;

use crate::{DownloadError, net::BodyError};

/// Transcribes a voice note.
pub trait SpeechToText: Send + Sync {
    fn transcribe<'a>(&'a self, recording: &'a FileRef) -> BoxFuture<'a, Result<String, TranscriptionError>>;
}

/// A failed transcription. The message is logged, so it never quotes the transcript or a URL.
#[derive(Debug, thiserror::Error)]
pub enum TranscriptionError {
    #[error(transparent)]
    Download(#[from] DownloadError),
    #[error("the recording's type cannot be read")]
    InvalidMediaType,
    #[error(transparent)]
    Transport(reqwest::Error),
    #[error("the transcription model answered {0}")]
    Status(StatusCode),
    #[error(transparent)]
    Body(#[from] BodyError),
    #[error("the answer has no `text`")]
    MissingText,
    #[error("no words were heard")]
    EmptyText,
    #[error("it has over {max_chars} characters")]
    TooLong { max_chars: usize },
}
