//! The contents of customers' files, fetched before a call that sends them and kept only for the duration of that call.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::BoxFuture;
use tokio::sync::{Semaphore, SemaphorePermit};
use tramline_ports::DownloadError;
use tramline_types::{
    graph::{ActionCall, ActionProtocol, BodySpec, BodyTemplate},
    value::{FileRef, Value},
};

use crate::{ActionConfig, error::AttemptError, render::RequestRenderer};

/// Together with the file size limit, these limits bound the memory used for file contents.
const MAX_CONCURRENT_FILE_CALLS: usize = 8;
const MAX_FILES_PER_CALL: usize = 10;

/// Fetches a file from the channel that stores it.
pub type FetchFileFn = Arc<dyn Fn(FileRef) -> BoxFuture<'static, Result<Vec<u8>, DownloadError>> + Send + Sync>;

pub struct FileFetcher {
    fetch: FetchFileFn,
    permits: Semaphore,
}

impl FileFetcher {
    pub fn new(fetch: FetchFileFn) -> Self {
        Self { fetch, permits: Semaphore::new(MAX_CONCURRENT_FILE_CALLS) }
    }
}

/// File contents, keyed by file id.
#[derive(Default)]
pub struct FetchedFiles<'a> {
    contents: BTreeMap<String, Vec<u8>>,
    _permit: Option<SemaphorePermit<'a>>,
}

impl FetchedFiles<'_> {
    pub fn get_contents(&self, file: &FileRef) -> Result<&[u8], AttemptError> {
        self.contents
            .get(&file.id)
            .map(Vec::as_slice)
            .ok_or_else(|| AttemptError::new_not_sent("a file's contents are missing"))
    }
}

/// Fetches the files whose contents `call` sends.
pub async fn fetch_files<'a>(
    fetcher: Option<&'a FileFetcher>,
    call: &ActionCall,
    config: &ActionConfig,
) -> Result<FetchedFiles<'a>, AttemptError> {
    let required_files = list_required_files(call, config);
    if required_files.is_empty() {
        return Ok(FetchedFiles::default());
    }
    if required_files.len() > MAX_FILES_PER_CALL {
        let reason = format!("it would send more than the limit of {MAX_FILES_PER_CALL} files");
        return Err(AttemptError::new_not_sent(reason));
    }
    let Some(fetcher) = fetcher else {
        return Err(AttemptError::new_not_sent("it sends a file's contents, which only WhatsApp can be asked for"));
    };
    let mut files = FetchedFiles { contents: BTreeMap::new(), _permit: fetcher.permits.acquire().await.ok() };
    for file in required_files {
        let file_id = file.id.clone();
        let contents = (fetcher.fetch)(file).await.map_err(|error| AttemptError::new_not_sent(error.to_string()))?;
        files.contents.insert(file_id, contents);
    }
    Ok(files)
}

fn list_required_files(call: &ActionCall, config: &ActionConfig) -> Vec<FileRef> {
    if !call.inputs.values().any(|input| input.contains_matching(is_file)) {
        return Vec::new();
    }
    let no_files = FetchedFiles::default();
    let renderer = RequestRenderer::new(call, config, &no_files);
    let transport = &call.action.transport;
    let mut required_files: Vec<FileRef> =
        transport.list_templates().into_iter().flat_map(|template| renderer.list_encoded_files(template)).collect();
    if let ActionProtocol::Http(http) = &transport.protocol
        && let Some(body) = &http.body
    {
        renderer.collect_encoded_files(body.get_template(), &mut required_files);
        for (_, body_template) in get_multipart_fields(body) {
            required_files.extend(renderer.resolve_as_files(body_template).unwrap_or_default());
        }
    }
    required_files.sort_by(|left, right| left.id.cmp(&right.id));
    required_files.dedup_by(|left, right| left.id == right.id);
    required_files
}

fn is_file(value: &Value) -> bool {
    matches!(value, Value::File(_))
}

pub fn get_multipart_fields(body: &BodySpec) -> &[(String, BodyTemplate)] {
    match body {
        BodySpec::Multipart(BodyTemplate::Object(fields)) => fields,
        _ => &[],
    }
}
