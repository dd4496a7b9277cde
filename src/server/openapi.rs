//! The shared parts of `/openapi.json`: the security schemes, the channel ids and the error response.

use tramline_ports::{ChannelId, ChannelRegistry};
use utoipa::{
    OpenApi, ToSchema,
    openapi::{
        self, Content, ObjectBuilder, Ref, ResponseBuilder, Type,
        security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityScheme},
    },
};

use super::{auth::SESSION_COOKIE, error::ApiErrorBody};

#[derive(OpenApi)]
#[openapi(info(title = "Tramline"), security(("token" = []), ("session" = [])), components(schemas(ApiErrorBody)))]
struct OpenApiBase;

pub fn build_document(route_docs: openapi::OpenApi, channels: &ChannelRegistry) -> openapi::OpenApi {
    let mut document = OpenApiBase::openapi().merge_from(route_docs);
    let components = document.components.get_or_insert_default();
    for name in ["token", "chat_token"] {
        components.add_security_scheme(name, SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    }
    let cookie = ApiKeyValue::with_description(SESSION_COOKIE, "A change also needs an `X-Requested-With` header.");
    components.add_security_scheme("session", SecurityScheme::ApiKey(ApiKey::Cookie(cookie)));

    let channel_ids = channels.iter().map(|channel| channel.profile.id.as_str());
    let channel_id_schema = ObjectBuilder::new().schema_type(Type::String).enum_values(Some(channel_ids));
    components.schemas.insert(ChannelId::name().into(), channel_id_schema.into());

    let body = Content::new(Some(Ref::from_schema_name("ApiErrorBody")));
    let error_response = ResponseBuilder::new().description("A refusal").content("application/json", body).build();
    for path in document.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.post, &mut path.put, &mut path.delete].into_iter().flatten() {
            operation.responses.responses.insert("default".into(), error_response.clone().into());
        }
    }
    document
}
