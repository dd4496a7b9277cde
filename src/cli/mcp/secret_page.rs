//! A loopback web page that accepts one secret from the customer and then shuts down.

use axum::{Router, body::Bytes, extract::DefaultBodyLimit, http::header, response::Html, routing::get};
use maud::{DOCTYPE, html};
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};
use tramline_runtime::generate_seed;

const SECRET_FIELD: &str = "secret";
const MAX_FORM_BYTES: usize = 16 << 10;

pub struct SecretPage {
    pub url: String,
    secret_receiver: mpsc::Receiver<String>,
    _shutdown_guard: oneshot::Sender<()>,
}

impl SecretPage {
    pub async fn open(business_name: &str, question: &str, button: &str) -> std::io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let path = format!("/{:032x}", generate_seed());
        let url = format!("http://{}{path}", listener.local_addr()?);
        let form_page = html! {
            form method="post" {
                p { label for=(SECRET_FIELD) { (question) } }
                input id=(SECRET_FIELD) name=(SECRET_FIELD) type="password" autocomplete="off" required autofocus;
                " " button { (button) }
            }
        };
        let form_page = render_page(business_name, form_page);
        let confirmation_page = render_page(business_name, html! { p { (button) " ✓" } });
        let headers = [
            (header::CONTENT_SECURITY_POLICY, "default-src 'none'; form-action 'self'; frame-ancestors 'none'"),
            (header::CACHE_CONTROL, "no-store"),
        ];
        let (sender, secret_receiver) = mpsc::channel(1);
        let get_response = (headers.clone(), form_page.clone());
        let handle_post = move |form: Bytes| async move {
            let field =
                url::form_urlencoded::parse(&form).find(|(name, text)| name == SECRET_FIELD && !text.trim().is_empty());
            let is_accepted = field.is_some_and(|(_, secret)| sender.try_send(secret.into_owned()).is_ok());
            (headers, if is_accepted { confirmation_page } else { form_page })
        };
        let router = Router::new().route(&path, get(get_response).post(handle_post));
        let (shutdown_sender, shutdown_receiver) = oneshot::channel();
        let server = axum::serve(listener, router.layer(DefaultBodyLimit::max(MAX_FORM_BYTES)));
        tokio::spawn(server.with_graceful_shutdown(async { drop(shutdown_receiver.await) }).into_future());
        Ok(Self { url, secret_receiver, _shutdown_guard: shutdown_sender })
    }

    pub async fn receive_secret(&mut self) -> Option<String> {
        self.secret_receiver.recv().await
    }
}

fn render_page(business_name: &str, body: maud::Html) -> Html<String> {
    let page = html! {
        (DOCTYPE)
        meta charset="utf-8";
        meta name="viewport" content="width=device-width, initial-scale=1";
        title { (business_name) }
        h1 { (business_name) }
        (body)
    };
    Html(page.into_string())
}
