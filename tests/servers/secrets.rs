//! No error, log line or `Debug` output shows a password.

use std::io::{self, Write};
use std::sync::{Mutex, Once};

use lock_runtime::{Client, Config};
use lock_testkit::{Cluster, Sentinel, Server, eventually};

use crate::support::*;

const PASSWORD: &str = "hunter2";
const OUTAGE_KEY: &str = "during an outage";
const RESP3_LOGIN: &str = "HELLO";

/// What this process logs about those, at any level. Dependencies use `log`, and the runtime `tracing`.
static LOGGED: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Capture;

impl Write for Capture {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(bytes);
        if [PASSWORD, OUTAGE_KEY, RESP3_LOGIN]
            .iter()
            .any(|text| line.contains(text))
        {
            LOGGED.lock().unwrap().push(line.into());
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl log::Log for Capture {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        show(record.args());
    }

    fn flush(&self) {}
}

fn capture_logs() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        log::set_logger(&Capture).unwrap();
        log::set_max_level(log::LevelFilter::Trace);
        let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
        subscriber.with_writer(|| Capture).init();
    });
}

fn show(value: impl std::fmt::Debug) {
    let line = format!("{value:#?}\n");
    Capture.write_all(line.as_bytes()).unwrap();
}

fn logged(text: &str) -> Option<String> {
    let lines = LOGGED.lock().unwrap();
    lines.iter().find(|line| line.contains(text)).cloned()
}

async fn show_refusal(url: String) {
    let error = Client::connect(url).await.unwrap_err();
    show((error.to_string(), error));
}

#[tokio::test(flavor = "multi_thread")]
async fn values_and_outages() {
    capture_logs();
    let server = Server::builder().password(PASSWORD).start();
    for url in [server.url(), server.unix_url()] {
        let client = connect(&url).await;
        let guard = hold(&client, "k").await;
        show((Config::new(&url), &client, client.lock("k"), &guard));
        show(client.inspect("k").await);

        server.stop();
        show(cycle(&client, OUTAGE_KEY).await);
        show_refusal(url).await;
        server.restart();
        show(guard.detach().await.map(|ticket| ticket.to_string()));
        client.force_release("k").await.unwrap();
    }
    assert!(logged(OUTAGE_KEY).is_some());
    assert_eq!(logged(PASSWORD), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn refused_logins() {
    capture_logs();
    let strict = Server::builder().password("another").start();
    // It answers a login by quoting it.
    let echoing = Server::builder()
        .config(r#"rename-command AUTH """#)
        .start();
    let sentinel = Sentinel::lone(&strict);
    for port in [strict.port(), echoing.port(), sentinel.port()] {
        for url in [
            "redis://:PASSWORD@HOST",
            "redis://user:PASSWORD@HOST",
            "redis://PASSWORD@HOST",
            "redis+cluster://user:PASSWORD@HOST",
            "redis+sentinel://:PASSWORD@HOST/locks",
            "redis+sentinel://HOST/locks?sentinel_password=PASSWORD",
            "rediss://HOST?cert=PASSWORD&key=PASSWORD",
        ] {
            let url = url.replace("HOST", &format!("127.0.0.1:{port}"));
            show_refusal(url.replace("PASSWORD", PASSWORD)).await;
        }
    }
    assert_eq!(logged(PASSWORD), None);
}

/// Waiting for Redisson on a cluster is the one use of RESP3, whose login such a server quotes.
#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_that_speaks_only_resp2() {
    capture_logs();
    let nodes = Server::builder().config(r#"rename-command HELLO """#);
    let cluster = Cluster::builder().nodes(nodes.password(PASSWORD)).start();
    exercise(&cluster.url()).await;

    let client = connect(patient(cluster.url())).await;
    let primary = cluster.primary_of("LOCK:k");
    primary.run(&["HSET", "LOCK:k", "uuid:1", "1"]);
    let waiter = Waiter::start(&client, "k");
    eventually("RESP3 is given up", async || logged(RESP3_LOGIN)).await;
    primary.run(&["DEL", "LOCK:k"]);
    waiter.served().await;
    assert_eq!(logged(PASSWORD), None);
}
