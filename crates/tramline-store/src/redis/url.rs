//! Parses a Redis URL. Errors quote no part of the URL, because any part of a mistyped URL may be the password.

use percent_encoding::percent_decode_str;
use redis::{
    Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo, RedisResult,
    TlsCertificates, io::tcp::TcpSettings,
};
use secrecy::{ExposeSecret, SecretString};

use crate::StoreError;

pub type HostPort = (String, u16);

#[derive(Clone, Debug, PartialEq)]
pub enum RedisTopology {
    Single,
    Cluster,
    Sentinel { master: String },
}

#[derive(Default)]
pub struct RedisCredentials {
    username: Option<String>,
    password: Option<SecretString>,
    database: i64,
}

pub struct RedisUrl {
    pub topology: RedisTopology,
    pub nodes: Vec<HostPort>,
    pub credentials: RedisCredentials,
    pub sentinel_credentials: RedisCredentials,
    pub tls: Option<TlsCertificates>,
}

pub fn is_redis_scheme(text: &str) -> bool {
    text.split('+')
        .next()
        .is_some_and(|base| ["redis", "rediss"].iter().any(|scheme| base.eq_ignore_ascii_case(scheme)))
}

impl RedisUrl {
    pub fn parse(url: &str) -> Result<Self, StoreError> {
        let build_scheme_error = || {
            build_url_error(
                "must start with redis://, redis+cluster:// or redis+sentinel:// (rediss for TLS); for SQLite, give a plain file path",
            )
        };
        let (scheme, remainder) =
            url.split_once("://").filter(|(scheme, _)| is_redis_scheme(scheme)).ok_or_else(build_scheme_error)?;
        let scheme = scheme.to_ascii_lowercase();
        let (remainder, query) = remainder.split_once('?').unwrap_or((remainder, ""));
        let (authority, path) = remainder.split_once('/').unwrap_or((remainder, ""));
        if path.contains('@') || query.split('=').next().is_some_and(|name| name.contains('@')) {
            return Err(build_url_error("has a / or ? in its password; write them as %2F and %3F"));
        }
        let (user_info, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (username, password) = user_info.split_once(':').unwrap_or((user_info, ""));
        let path = path.trim_end_matches('/');
        let (topology, database, default_port) = match scheme.split_once('+').map(|(_, suffix)| suffix) {
            None => (RedisTopology::Single, path, 6379),
            Some("cluster") => (RedisTopology::Cluster, path, 6379),
            Some("sentinel") => {
                let (master, database) = path.split_once('/').unwrap_or((path, ""));
                let master = decode_component(master)
                    .ok_or_else(|| build_url_error("must name the master: redis+sentinel://host/NAME"))?;
                (RedisTopology::Sentinel { master }, database, 26379)
            }
            Some(_) => return Err(build_scheme_error()),
        };
        let database: u16 = match database {
            "" => 0,
            digits => digits.parse().map_err(|_| build_url_error("must give the database as a number, such as /0"))?,
        };
        let nodes: Option<Vec<HostPort>> =
            hosts.split(',').map(|host| parse_host_port(host.trim(), default_port)).collect();
        let nodes = nodes.ok_or_else(|| build_url_error("needs a host, or host:port with a port up to 65535"))?;
        if topology == RedisTopology::Single && nodes.len() > 1 {
            return Err(build_url_error("lists several hosts; start it with redis+cluster:// or redis+sentinel://"));
        }
        let credentials = RedisCredentials {
            username: decode_component(username),
            password: decode_component(password).map(SecretString::from),
            database: database.into(),
        };
        let tls = scheme.starts_with("rediss").then_some(TlsCertificates { client_tls: None, root_cert: None });
        Self { topology, nodes, credentials, sentinel_credentials: RedisCredentials::default(), tls }
            .with_options(query)
    }

    fn with_options(mut self, query: &str) -> Result<Self, StoreError> {
        let mut certificate = None;
        let mut key = None;
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            let read_file = || {
                std::fs::read(decode_component(value).unwrap_or_default())
                    .map_err(|error| build_url_error(&format!("names a `{name}` file that cannot be read: {error}")))
            };
            match (name, &mut self.tls) {
                ("sentinel_username", _) => self.sentinel_credentials.username = decode_component(value),
                ("sentinel_password", _) => {
                    self.sentinel_credentials.password = decode_component(value).map(SecretString::from)
                }
                ("ca" | "cert" | "key", None) => {
                    return Err(build_url_error("names a certificate, so must start with rediss"));
                }
                ("ca", Some(tls)) => tls.root_cert = Some(read_file()?),
                ("cert", _) => certificate = Some(read_file()?),
                ("key", _) => key = Some(read_file()?),
                _ => {
                    return Err(build_url_error(
                        "has an option other than ca, cert, key, sentinel_username and sentinel_password",
                    ));
                }
            }
        }
        match (certificate, key, &mut self.tls) {
            (None, None, _) => {}
            (Some(client_cert), Some(client_key), Some(tls)) => {
                tls.client_tls = Some(ClientTlsConfig { client_cert, client_key });
            }
            _ => return Err(build_url_error("needs both cert and key, or neither")),
        }
        Ok(self)
    }

    pub fn build_connection_info(
        &self,
        node: &HostPort,
        credentials: &RedisCredentials,
    ) -> RedisResult<ConnectionInfo> {
        let (host, port) = node.clone();
        let address = match self.tls {
            Some(_) => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
            None => ConnectionAddr::Tcp(host, port),
        };
        let mut settings = RedisConnectionInfo::default().set_db(credentials.database).set_skip_set_lib_name();
        if let Some(username) = &credentials.username {
            settings = settings.set_username(username);
        }
        if let Some(password) = &credentials.password {
            settings = settings.set_password(password.expose_secret());
        }
        Ok(address.into_connection_info()?.set_redis_settings(settings).set_tcp_settings(build_tcp_settings()))
    }

    pub fn build_client(&self, node: &HostPort, credentials: &RedisCredentials) -> RedisResult<Client> {
        let connection_info = self.build_connection_info(node, credentials)?;
        match &self.tls {
            Some(tls) => Client::build_with_tls(connection_info, tls.clone()),
            None => Client::open(connection_info),
        }
    }

    /// Prefixes `message` with the Redis nodes and masks the passwords, because a server can echo a command's
    /// arguments.
    pub fn describe_error(&self, message: &str) -> String {
        let passwords = [&self.credentials.password, &self.sentinel_credentials.password].into_iter().flatten();
        let mut message = message.to_owned();
        for password in passwords {
            message = message.replace(password.expose_secret(), "***");
        }
        let nodes: Vec<String> = self.nodes.iter().map(|(host, port)| format!("{host}:{port}")).collect();
        format!("Redis at {}: {message}", nodes.join(","))
    }
}

pub fn build_tcp_settings() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

fn parse_host_port(text: &str, default_port: u16) -> Option<HostPort> {
    let url = url::Url::parse(&format!("redis://{text}")).ok()?;
    let host = url.host_str()?.trim_matches(['[', ']']);
    (!host.is_empty() && url.fragment().is_none()).then(|| (host.to_owned(), url.port().unwrap_or(default_port)))
}

fn decode_component(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| percent_decode_str(text).decode_utf8_lossy().into_owned())
}

fn build_url_error(reason: &str) -> StoreError {
    StoreError::Misconfigured(format!("its URL {reason}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_sentinel_url_with_both_credentials() {
        let url = RedisUrl::parse("REDISS+Sentinel://app:p%2Fw@d@one,[::1]:7/main/3?sentinel_password=a+b@c").unwrap();
        assert_eq!(url.topology, RedisTopology::Sentinel { master: "main".into() });
        assert_eq!(url.nodes, [("one".to_owned(), 26379), ("::1".to_owned(), 7)]);
        assert_eq!(url.credentials.username.as_deref(), Some("app"));
        assert_eq!(url.credentials.password.as_ref().map(ExposeSecret::expose_secret), Some("p/w@d"));
        assert_eq!(url.credentials.database, 3);
        assert_eq!(url.sentinel_credentials.password.as_ref().map(ExposeSecret::expose_secret), Some("a+b@c"));
        assert!(url.tls.is_some());
        assert!(!url.describe_error("bad p/w@d and a+b@c").contains('@'));
    }

    #[test]
    fn invalid_url_error_does_not_quote_url() {
        for (url, expected_hint) in [
            ("reddis://:secret@host", "must start with"),
            ("redis:/:secret@host", "must start with"),
            ("redis+ring://:secret@host", "must start with"),
            ("redis://:secret/x@host", "%2F"),
            ("redis://:secret?x@host", "%3F"),
            ("redis://user:secret", "host:port"),
            ("redis://:secret@", "host:port"),
            ("redis://host/secret", "as a number"),
            ("redis://:secret@one,two", "several hosts"),
            ("redis+sentinel://:secret@host", "name the master"),
            ("redis://host?password=secret", "option other than"),
            ("redis://:secret@host?ca=ca.pem", "rediss"),
            ("rediss://:secret@host?ca=/no/such/file", "`ca` file"),
        ] {
            let message = RedisUrl::parse(url).err().unwrap().to_string();
            assert!(message.contains(expected_hint) && !message.contains("secret"), "{url}: {message}");
        }
    }
}
