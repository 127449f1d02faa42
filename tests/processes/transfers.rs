//! Random transfers among accounts, each a read and a write that only the locks keep together.

use futures_util::future::join_all;
use lock_testkit::Cluster;
use redis::AsyncCommands;
use redis::aio::MultiplexedConnection;

use crate::support::*;

const ACCOUNTS: std::ops::Range<u32> = 0..10;
const OPENING_BALANCE: i64 = 1000;
const TOTAL: i64 = OPENING_BALANCE * ACCOUNTS.end as i64;

#[distributed_lock(keys = ["account:{from}", "account:{to}"], wait = LONG)]
async fn transfer(
    database: &mut MultiplexedConnection,
    from: u32,
    to: u32,
    amount: i64,
) -> anyhow::Result<()> {
    for (account, change) in [(from, -amount), (to, amount)] {
        let balance: i64 = database.get(account).await?;
        let () = database.set(account, balance + change).await?;
    }
    Ok(())
}

#[distributed_lock(keys = ACCOUNTS.map(|account| format!("account:{account}")), shared, wait = LONG)]
async fn audit(database: &mut MultiplexedConnection) -> anyhow::Result<i64> {
    let balances: Vec<i64> = database.mget(Vec::from_iter(ACCOUNTS)).await?;
    Ok(balances.iter().sum())
}

#[tokio::test]
#[ignore = "worker process"]
async fn teller() {
    let Some((parent, _)) = join_parent().await else {
        return;
    };
    let (database, mut random) = (
        database(&parent).await,
        fastrand::Rng::with_seed(parent.arg(2)),
    );
    let tasks = [(); 4].map(|()| (database.clone(), random.fork()));
    join_all(tasks.map(async |(mut database, mut random)| {
        for _ in 0..5 {
            for _ in 0..8 {
                let (from, to) = (random.u32(ACCOUNTS), random.u32(ACCOUNTS));
                transfer(&mut database, from, to, random.i64(1..100))
                    .await
                    .unwrap();
            }
            assert_eq!(audit(&mut database).await.unwrap(), TOTAL);
        }
    }))
    .await;
    parent.send("done");
}

fn assert_transfers_keep_the_total(locks: &str) {
    let (database, mut random) = (Server::start(), seeded());
    let accounts = Vec::from_iter(ACCOUNTS.map(|account| account.to_string()));
    for account in &accounts {
        database.run(&["SET", account, &OPENING_BALANCE.to_string()]);
    }
    let spawn = |()| {
        Worker::spawn(
            teller,
            &[locks, &database.url(), &random.u64(..).to_string()],
        )
    };
    let mut workers = [(); 4].map(spawn);
    go(&workers);
    for worker in &mut workers {
        worker.expect("done");
        assert!(worker.wait().success());
    }
    let balance = |account: &String| database.query::<i64>(&["GET", account]);
    assert_eq!(accounts.iter().map(balance).sum::<i64>(), TOTAL);
    assert!(
        accounts
            .iter()
            .any(|account| balance(account) != OPENING_BALANCE)
    );
}

#[test]
fn on_a_single_server_they_keep_the_total_and_never_deadlock() {
    let server = Server::start();
    assert_transfers_keep_the_total(&server.url());
    assert_eq!(server.keys("LOCK:account:*"), [""; 0]);
}

#[test]
fn across_cluster_slots_they_keep_the_total_and_never_deadlock() {
    let cluster = Cluster::start();
    let port_of = |account| {
        cluster
            .primary_of(&format!("LOCK:account:{account}"))
            .port()
    };
    assert_eq!(
        std::collections::HashSet::<u16>::from_iter(ACCOUNTS.map(port_of)).len(),
        3
    );
    assert_transfers_keep_the_total(&cluster.url());
    assert_eq!(cluster.keys("LOCK:account:*"), [""; 0]);
}
