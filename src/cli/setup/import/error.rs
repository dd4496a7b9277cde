//! The errors that abort an import, and the reasons for omitting one operation, input or field.

use super::CATALOG_PATH;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("mend {CATALOG_PATH} first")]
    InvalidCatalog,
    #[error("{file} is not valid JSON: {source}")]
    InvalidJson { file: String, source: serde_json::Error },
    #[error("{file} is not valid YAML: {source}")]
    InvalidYaml { file: String, source: Box<serde_saphyr::Error> },
    #[error("{file} is not an API description: it has no `openapi: 3.…` or `swagger: 2.0`")]
    NotOpenApi { file: String },
    #[error("no operation has the id, tag or path {selector}")]
    UnmatchedSelector { selector: String },
    #[error("nothing was added, since then {message}; choose the operations that you need with --only")]
    CatalogTooLarge { message: String },
    /// The extended catalog has an error that skipping an action does not remove.
    #[error("nothing was added, since then {message}")]
    InvalidResult { message: String },
}

/// An action or a path that is not imported.
pub struct SkippedItem {
    pub name: String,
    pub reason: SkipReason,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum SkipReason {
    #[error("the catalog already has an action of this name")]
    DuplicateAction,
    #[error("it is deprecated; --only imports it all the same")]
    Deprecated,
    #[error("an action is a GET, POST, PUT, PATCH or DELETE")]
    UnsupportedMethod,
    /// `message` is that of the compiler's diagnostic on the generated entry.
    #[error("{message}")]
    InvalidEntry { message: String },

    #[error("{reference} is in another file; bundle the description into one")]
    ExternalReference { reference: String },
    #[error("{reference} is not in the description")]
    UnresolvedReference { reference: String },
    #[error("its references go round in a circle")]
    CircularReference,

    #[error("the security scheme {name} is not in the description")]
    UnknownSecurityScheme { name: String },
    #[error("it signs in with {scheme_type} {method}, which actions cannot")]
    UnsupportedSecurityScheme { scheme_type: String, method: String },
    #[error("it needs two Authorization headers")]
    MultipleAuthorizationHeaders,

    #[error("its path has a {{ that is never closed")]
    UnclosedPathParameter,
    #[error("its name cannot go in a URL")]
    InvalidQueryName,
    #[error("it is sent in a {location}")]
    UnsupportedLocation { location: String },
    #[error("it is an object outside a body")]
    ObjectParameter,
    #[error("its body is neither JSON nor a plain form")]
    UnsupportedBody,
    #[error("it is optional")]
    Optional,
    #[error("it needs {name}, which cannot be imported: {reason}")]
    RequiredInput { name: String, reason: Box<Self> },

    #[error("no JSON answer is described")]
    NoResponseSchema,
    #[error("it succeeds with answers of several kinds")]
    MultipleResponseSchemas,
    #[error("its answer cannot be imported: {reason}")]
    UnsupportedResponse { reason: Box<Self> },

    #[error("it is nested too deeply")]
    TooDeep,
    #[error("it contains itself")]
    RecursiveSchema,
    #[error("it is a file")]
    FileType,
    #[error("it can be of several types")]
    UnionType,
    #[error("its fields are not described")]
    NoProperties,
    #[error("none of its fields can be imported")]
    NoSupportedFields,
    #[error("{name}: {reason}")]
    RequiredField { name: String, reason: Box<Self> },
}
