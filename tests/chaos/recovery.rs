//! What the fault test met by chance, brought about on purpose.

use futures_util::future::try_join_all;
use lock_runtime::{Client, LockError};
use lock_testkit::{Cluster, Sentinel, eventually};
use redis::InfoDict;

use crate::clock::ms;

const LOCKS: usize = 300;

/// These tests sit out the timeout, so it stays short, and the fault test beside them can starve
/// a connection attempt for longer than that.
async fn connect(url: &str) -> Client {
    eventually("the client connects", async || {
        let connected = Client::connect(url).await;
        connected.inspect_err(|error| println!("{error}")).ok()
    })
    .await
}

/// Sent one by one, they would hold up every other retry, poll and renewal for as long as they took.
#[tokio::test(flavor = "multi_thread")]
async fn releases_that_piled_up_in_a_cluster_outage_go_out_together() {
    let cluster = Cluster::builder().with_replicas().proxied().start();
    let client = connect(&cluster.url()).await;
    let locks = (0..LOCKS).map(|number| {
        client
            .lock(format!("{{shard}}{number}"))
            .wait(ms(30_000))
            .acquire()
    });
    let guards = try_join_all(locks).await.unwrap();
    let primary = cluster.primary_of("{shard}");
    let proxy = cluster.proxy_of(primary);

    proxy.all().silence();
    drop(guards);
    // Long enough for each release to fail several times.
    tokio::time::sleep(ms(4000)).await;
    proxy.set_latency(ms(50));
    primary.run(&["CONFIG", "RESETSTAT"]);
    proxy.heal();
    proxy.all().cut();

    let is_lock = |key: &String| key.starts_with("LOCK:{shard}");
    eventually("the locks are gone", async || {
        !primary.keys("*").iter().any(is_lock)
    })
    .await;
    // Each batch ends in one WAIT.
    let stats: InfoDict = primary.query(&["INFO", "commandstats"]);
    let waits: String = stats
        .get("cmdstat_wait")
        .expect("releases are acknowledged");
    let batches: usize = waits.split(['=', ',']).nth(1).unwrap().parse().unwrap();
    println!("{LOCKS} releases in {batches} batches");
    assert!(batches < LOCKS / 2);
}

/// A failover would bring the lock back for its whole lease, and only the caller can try again.
#[tokio::test(flavor = "multi_thread")]
async fn a_tickets_release_that_the_replica_missed_is_not_reported_as_done() {
    let redis = Sentinel::builder().proxied().start();
    let client = connect(&redis.url()).await;
    let ticket = eventually("a ticket is issued", async || {
        client
            .lock("ride")
            .acquire()
            .await
            .ok()?
            .detach()
            .await
            .ok()
    })
    .await;

    redis.proxies()[0].replication().hold_replies();
    let released = client.release(&ticket).await;
    assert!(
        matches!(released, Err(LockError::Unavailable { .. })),
        "{released:?}"
    );
}
