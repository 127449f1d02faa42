//! What is measured, and what lock-runtime aims for on each.

use std::time::Duration;

use lock_bench::board::Call;
use lock_bench::contender::Contender;
use lock_bench::protocol::{CANDIDATES, Kind, Topology};

use crate::target::{Base::*, Goal, Goal::*};

const PERMITS: i32 = 3;
const MOST_READERS: i32 = 1 << 15;

#[derive(Clone, Copy)]
pub enum Keys {
    One,
    OneEach,
    /// So many, with s = 1.
    Zipf(i32),
    /// Two different ones of so many.
    Pairs(i32),
    LastCandidate,
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub processes: usize,
    pub tasks: usize,
    pub keys: Keys,
    pub key_length: usize,
    pub kind: Kind,
    pub spin_us: u64,
    pub get_and_set: bool,
    pub round_trip: Option<Duration>,
    pub topology: Topology,
    pub current_thread: bool,
    pub goals: &'static [Goal],
}

const RTT: Option<Duration> = Some(Duration::from_micros(1100));
const TWICE_REDISSON: &[Goal] = &[Times(2.0, Redisson), NoTimeouts];
const SOLO: Workload = Workload {
    name: "solo",
    processes: 1,
    tasks: 1,
    keys: Keys::One,
    key_length: 8,
    kind: Kind::Plain,
    spin_us: 0,
    get_and_set: false,
    round_trip: None,
    topology: Topology::Single,
    current_thread: false,
    goals: &[],
};
const SPREAD: Workload = Workload {
    tasks: 256,
    keys: Keys::OneEach,
    ..SOLO
};
const HOT: Workload = Workload {
    processes: 4,
    tasks: 16,
    ..SOLO
};
const HOT_WORK: Workload = Workload {
    spin_us: 200,
    round_trip: RTT,
    ..HOT
};
const INVENTORY: Workload = Workload {
    get_and_set: true,
    round_trip: RTT,
    ..HOT
};

/// Reaches both the contended and the free path, often enough for a JIT compiler.
pub const WARM_UP: Workload = Workload {
    name: "warm-up",
    keys: Keys::Zipf(1000),
    ..HOT
};

#[rustfmt::skip]
pub const WORKLOADS: &[Workload] = &[
    Workload { name: "inventory-rtt", goals: &[Times(1.8, BestPeer), OfLimit(0.9), NoTimeouts], ..INVENTORY },
    Workload { name: "hot-work-rtt", goals: &[Times(10.0, BestPeer), NoTimeouts, EqualShares], ..HOT_WORK },
    Workload { name: "hot-rtt", round_trip: RTT, goals: &[Times(100.0, BestPeer), NoTimeouts, ShortTail], ..HOT },
    Workload { name: "hot", goals: &[Times(15.0, BestPeer)], ..HOT },
    Workload { name: "zipf-rtt", tasks: 64, keys: Keys::Zipf(1000), round_trip: RTT, goals: &[Times(4.0, BestPeer)], ..HOT },
    Workload { name: "ping-pong-rtt", tasks: 1, goals: &[Times(1.6, BestPeer), ShortTail], ..HOT_WORK },
    Workload { name: "spread", goals: &[Times(2.0, BestLibrary), Times(1.2, ByHand)], ..SPREAD },
    Workload { name: "spread-rtt", round_trip: RTT, goals: &[Times(0.97, ByHand)], ..SPREAD },
    Workload { name: "solo", goals: &[Times(0.9, ByHand), Times(2.0, Redisson)], ..SOLO },
    Workload { name: "solo-rtt", round_trip: RTT, goals: &[Times(0.97, ByHand)], ..SOLO },
    Workload { name: "first-free-rtt", kind: Kind::FirstFree, keys: Keys::LastCandidate, round_trip: RTT, goals: &[Times(20.0, ByHand)], ..SOLO },
    Workload { name: "hot-work-rtt-replica", topology: Topology::Replica, goals: &[Times(8.0, Redisson)], ..HOT_WORK },
    Workload { name: "spread-replica", topology: Topology::Replica, goals: &[Times(2.0, Redisson)], ..SPREAD },
    Workload { name: "hot-work-rtt-cluster", topology: Topology::Cluster, goals: &[Times(8.0, Redisson)], ..HOT_WORK },
    Workload { name: "spread-cluster", topology: Topology::Cluster, goals: &[Times(2.0, Redisson)], ..SPREAD },
    Workload { name: "transfer-work-rtt", kind: Kind::Transfer, keys: Keys::Pairs(10), goals: TWICE_REDISSON, ..HOT_WORK },
    Workload { name: "transfer-rtt", kind: Kind::Transfer, keys: Keys::Pairs(10), goals: TWICE_REDISSON, ..INVENTORY },
    Workload { name: "read-write-work-rtt", kind: Kind::ReadWrite, goals: TWICE_REDISSON, ..HOT_WORK },
    Workload { name: "read-write-rtt", kind: Kind::ReadWrite, goals: TWICE_REDISSON, ..INVENTORY },
    Workload { name: "permits-work-rtt", kind: Kind::Permits, goals: TWICE_REDISSON, ..HOT_WORK },
    Workload { name: "permits-rtt", kind: Kind::Permits, goals: TWICE_REDISSON, ..INVENTORY },
];

impl Workload {
    pub fn suits(&self, contender: Contender) -> bool {
        use Contender::{
            Attribute, Client, RedissonAsync, RedissonGroup, RedissonGroupAsync, Rslock,
            Rueidislock, Unlocked,
        };
        let is_single = self.topology == Topology::Single;
        match contender {
            Client | Unlocked => true,
            Attribute | Contender::Redisson | RedissonAsync => self.kind != Kind::FirstFree,
            RedissonGroup | RedissonGroupAsync => self.kind == Kind::Transfer,
            Contender::ByHand => is_single && matches!(self.kind, Kind::Plain | Kind::FirstFree),
            Rslock | Rueidislock => is_single && self.kind == Kind::Plain,
        }
    }

    pub fn all_tasks(&self) -> usize {
        self.processes * self.tasks
    }

    pub fn capacity(&self) -> i32 {
        match self.kind {
            Kind::ReadWrite => MOST_READERS,
            Kind::Permits => PERMITS,
            Kind::Plain | Kind::Transfer | Kind::FirstFree => 1,
        }
    }

    /// The calls to make: the same for every contender and in every run.
    pub fn calls(&self) -> Vec<Call> {
        let mut random = fastrand::Rng::with_seed(0);
        let calls = (0..self.all_tasks() * 256).map(|turn| {
            let key = match self.keys {
                Keys::One => 0,
                Keys::OneEach => (turn % self.all_tasks()) as i32,
                Keys::Zipf(count) => zipf(count, random.f64()),
                Keys::Pairs(count) => random.i32(0..count),
                Keys::LastCandidate => CANDIDATES - 1,
            };
            let second_key = match self.keys {
                Keys::Pairs(count) => (key + random.i32(1..count)) % count,
                _ => key,
            };
            let is_write = self.kind == Kind::ReadWrite && random.u8(..10) == 0;
            Call {
                key,
                second_key,
                weight: if is_write { self.capacity() } else { 1 },
            }
        });
        calls.collect()
    }
}

/// The key at a quantile of the distribution in which key `k` has weight `1 / (k + 1)`.
fn zipf(count: i32, quantile: f64) -> i32 {
    let weights = (1..=count).map(|rank| 1.0 / f64::from(rank));
    let mut left = quantile * weights.clone().sum::<f64>();
    let passed = weights.take_while(|weight| {
        left -= weight;
        left > 0.0
    });
    passed.count() as i32
}
