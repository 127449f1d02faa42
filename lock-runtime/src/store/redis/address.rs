//! From a URL to the servers to contact. No error repeats any part of the URL, which may be a password.

use std::collections::HashMap;
use std::time::Duration;

use redis::io::tcp::{TcpSettings, socket2};
use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo};
use url::{Position, Url, form_urlencoded};

use super::tls::Tls;

const SCHEMES: &str = "redis://, rediss://, unix://, redis+sentinel://, redis+cluster:// \
    (rediss+ for TLS) or memory://";

#[derive(Clone)]
pub(crate) struct Address {
    pub(super) layout: Layout,
    /// The hosts that the URL names. Never empty.
    pub(super) seeds: Vec<ConnectionInfo>,
    /// How to log in to a server that holds locks.
    login: RedisConnectionInfo,
    pub(super) tls: Tls,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    Single,
    Sentinel { service: String },
    Cluster,
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self, String> {
        let unknown_scheme = || format!("the URL must start with {SCHEMES}");
        let (scheme, rest) = url.split_once("://").ok_or_else(unknown_scheme)?;
        let scheme = scheme.to_ascii_lowercase().replace("valkey", "redis");
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (transport, layout) = scheme.split_once('+').unwrap_or((&scheme, ""));
        let is_unix = matches!((transport, layout), ("unix", "") | ("redis", "unix"));
        if url.contains('#') || !is_unix && path.contains('@') {
            return Err(
                "the URL has a `#`, or a `/` before its `@`: percent-encode those in a \
                password. TLS certificates are always checked"
                    .into(),
            );
        }
        let mut options: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        let mut option = |name: &str| options.remove(name).map(String::from);
        // Commands always use RESP2, which every server speaks.
        option("protocol");

        let tls = Tls::load(
            transport == "rediss",
            option("ca"),
            option("cert"),
            option("key"),
        )?;
        let (layout, seeds) = match (transport, layout) {
            _ if is_unix => {
                _ = ["db", "user", "pass"].map(&mut option);
                (Layout::Single, vec![connection(url, &tls)?])
            }
            ("redis" | "rediss", "")
                if authority
                    .rsplit('@')
                    .next()
                    .is_some_and(|hosts| hosts.contains(',')) =>
            {
                return Err("several hosts need redis+cluster:// or redis+sentinel://".into());
            }
            ("redis" | "rediss", "") => (
                Layout::Single,
                hosts(transport, authority, 6379, path, &tls)?,
            ),
            ("redis" | "rediss", "cluster") => (
                Layout::Cluster,
                hosts(transport, authority, 6379, path, &tls)?,
            ),
            ("redis" | "rediss", "sentinel") => {
                let (service, database) = path.split_once('/').unwrap_or((path, ""));
                if service.is_empty() {
                    return Err(
                        "a Sentinel URL needs a service name: redis+sentinel://host1,host2/service"
                            .into(),
                    );
                }
                let service = percent_encoding::percent_decode_str(service)
                    .decode_utf8_lossy()
                    .into();
                (
                    Layout::Sentinel { service },
                    hosts(transport, authority, 26379, database, &tls)?,
                )
            }
            _ => return Err(unknown_scheme()),
        };
        let mut address = Self {
            login: seeds[0].redis_settings().clone(),
            layout,
            seeds,
            tls,
        };
        if let Layout::Sentinel { .. } = address.layout {
            let mut login = RedisConnectionInfo::default();
            if let Some(username) = option("sentinel_username") {
                login = login.set_username(username);
            }
            if let Some(password) = option("sentinel_password") {
                login = login.set_password(password);
            }
            for seed in &mut address.seeds {
                *seed = seed.clone().set_redis_settings(login.clone());
            }
        }
        if !options.is_empty() {
            return Err(
                "the URL has an unknown option. rediss takes ca, cert and key; Sentinel takes \
                sentinel_username and sentinel_password; unix takes db, user and pass"
                    .into(),
            );
        }
        Ok(address)
    }

    /// A server that a Sentinel or the cluster named.
    pub(super) fn server(&self, name: &str, number: u16) -> ConnectionInfo {
        let mut addr = self.seeds[0].addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            &mut addr
        {
            (*host, *port) = (name.to_owned(), number);
        }
        self.seeds[0]
            .clone()
            .set_addr(addr)
            .set_redis_settings(self.login.clone())
    }
}

fn hosts(
    transport: &str,
    authority: &str,
    default_port: u16,
    database: &str,
    tls: &Tls,
) -> Result<Vec<ConnectionInfo>, String> {
    let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
    let host = |host: &str| {
        let url =
            Url::parse(&format!("{transport}://{login}@{}", host.trim())).map_err(malformed)?;
        let port = url.port().unwrap_or(default_port);
        connection(
            &format!("{}:{port}/{database}", &url[..Position::AfterHost]),
            tls,
        )
    };
    hosts.split(',').map(host).collect()
}

fn connection(url: &str, tls: &Tls) -> Result<ConnectionInfo, String> {
    // Keep-alive stops a firewall from silently dropping a connection that is idle between locks.
    let keepalive = socket2::TcpKeepalive::new().with_time(Duration::from_secs(30));
    let tcp = TcpSettings::default()
        .set_nodelay(true)
        .set_keepalive(keepalive);
    let info = url.into_connection_info().map_err(malformed)?;
    tls.secure(info.set_tcp_settings(tcp))
}

fn malformed(cause: impl std::fmt::Display) -> String {
    format!("the URL is malformed: {cause}")
}
