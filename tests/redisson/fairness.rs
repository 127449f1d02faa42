//! Neither side starves while both add to a number in a file, without pause, under one key.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use lock_runtime::Client;
use lock_testkit::eventually;
use tokio::time::sleep;

use crate::on_each_layout;
use crate::stage::Stage;
use crate::waking::WAIT;

on_each_layout!(neither_side_starves);

const KEY: &str = "hammered";
const CALLERS_EACH: usize = 4;
const LENGTH: Duration = Duration::from_secs(4);
const LONGEST_DROUGHT: Duration = Duration::from_secs(1);

/// One of our bodies: the number that it found, and when.
type Turn = (usize, Instant);

async fn neither_side_starves(Stage { java, client, .. }: &Stage) {
    let dir = tempfile::tempdir().unwrap();
    let (counter, stop) = (dir.path().join("counter"), dir.path().join("stop"));
    fs::write(&counter, "0").unwrap();
    java.begin_hammer(KEY, CALLERS_EACH, &counter, &stop);
    eventually("Redisson has begun", async || {
        fs::read(&counter).unwrap() != b"0"
    })
    .await;

    let start = Instant::now();
    let mut ours = join_all([(); CALLERS_EACH].map(|()| hammer(client, &counter, start + LENGTH)))
        .await
        .concat();
    let end = Instant::now();
    fs::write(&stop, "").unwrap();
    let theirs: usize = java.answer().parse().unwrap();
    assert_eq!(read(&counter), ours.len() + theirs, "an addition was lost");

    ours.sort();
    let after_theirs = ours.windows(2).filter(|pair| pair[1].0 > pair[0].0 + 1);
    let their_drought = longest_gap(start, after_theirs.map(|pair| pair[1].1), end);
    let our_drought = longest_gap(start, ours.iter().map(|turn| turn.1), end);
    println!(
        "{} turns here, at most {our_drought:.0?} apart; {theirs} for Redisson, at most {their_drought:.0?} apart",
        ours.len()
    );
    assert!(our_drought.max(their_drought) < LONGEST_DROUGHT);
}

async fn hammer(client: &Client, counter: &Path, until: Instant) -> Vec<Turn> {
    let mut turns = Vec::new();
    while Instant::now() < until {
        let turn = client.lock(KEY).wait(WAIT).run(|_| async {
            let count = read(counter);
            sleep(Duration::from_millis(1)).await;
            fs::write(counter, (count + 1).to_string()).unwrap();
            (count, Instant::now())
        });
        turns.push(turn.await.unwrap());
    }
    turns
}

fn read(counter: &Path) -> usize {
    fs::read_to_string(counter)
        .unwrap()
        .parse()
        .expect("it was read while it was being written")
}

fn longest_gap(start: Instant, times: impl Iterator<Item = Instant>, end: Instant) -> Duration {
    let times = Vec::from_iter([start].into_iter().chain(times).chain([end]));
    times
        .windows(2)
        .map(|pair| pair[1] - pair[0])
        .max()
        .expect("there are two times")
}
