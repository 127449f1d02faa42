//! The script and the memory store give the same replies and messages to the same requests, also when
//! format 1's script serves some of them, as in a rolling deploy.
//!
//! Redisson's side of the script has no counterpart in memory, so it stays out of this.

mod crowd;
mod lua;
mod traffic;

// The store keeps its encoding to itself, so the test compiles its own copy.
#[allow(dead_code, clippy::duplicate_mod)]
#[path = "../../store/redis/names.rs"]
mod names;
#[allow(dead_code, clippy::duplicate_mod)]
#[path = "../../store/redis/script.rs"]
mod script;

use std::time::Duration;

use itertools::Itertools;

use self::lua::{Lua, Version};
use self::traffic::Traffic;
use super::dice::{Dice, for_each_seed};
use super::ms;
use super::plan::KEYS;
use super::server::query;
use crate::protocol::{
    Approach, Courtesy, Message, Mode, News, Op, Parting, Reply, Request, Token,
};
use crate::store::memory::Memory;
use crate::time::{Millis, Time};

const CLIENTS: [&str; 2] = ["here/1/a", "there/2/b"];

/// Each batch comes a millisecond after whole hundreds of them, and leases are whole hundreds. With
/// this few, nothing happens in the very millisecond in which a lease ends, which Redis still counts in.
const BATCHES: usize = 60;

const UNIX_TIME: Duration = Duration::from_secs(1_800_000_000);

#[derive(Debug, PartialEq)]
struct Answer {
    replies: Vec<Reply>,
    messages: Vec<(String, Message)>,
}

impl Answer {
    /// Evens out what the stores are free to differ in.
    fn new(
        batch: &[Request],
        mut replies: Vec<Reply>,
        mut messages: Vec<(String, Message)>,
    ) -> Self {
        if batch.len() > 1 {
            // The script grants once for a batch's plain releases, which spares it messages that are
            // out of date by the time the batch ends.
            let is_granted = |(_, message): &&(_, Message)| message.news != News::Changed;
            let granted: Vec<_> = messages
                .iter()
                .filter(is_granted)
                .map(|(_, message)| message.token)
                .collect();
            let is_answered = |token| {
                batch
                    .iter()
                    .any(|request| matches!(request.token, Token::Own(own) if own == token))
            };
            messages.retain(|(_, Message { token, news, .. })| {
                !(is_answered(*token) || *news == News::Changed && granted.contains(token))
            });
        }
        for reply in &mut replies {
            match reply {
                Reply::Found(snapshot) => snapshot.holders.sort(),
                Reply::Held { fence, .. } => *fence = fence.map(|_| 0),
                _ => {}
            }
        }
        messages.sort_by_key(|message| format!("{message:?}"));
        Self { replies, messages }
    }
}

#[derive(Clone)]
struct Step {
    client: &'static str,
    batch: Vec<Request>,
    age: Duration,
}

impl Step {
    fn run(&self, memory: &mut Memory) -> Answer {
        let replies = memory.run(self.client, &self.batch, Time::ZERO + UNIX_TIME + self.age);
        Answer::new(&self.batch, replies, std::mem::take(&mut memory.outbox))
    }
}

/// The memory store, and the steps that made it what it is.
#[derive(Default)]
struct Model {
    memory: Memory,
    history: Vec<Step>,
}

impl Model {
    /// Runs the step in an order that gives `expected`, as a batch's requests are concurrent.
    fn follow(&mut self, step: &Step, expected: &Answer) {
        let places = 0..step.batch.len();
        let mut answers = Vec::new();
        for order in places.permutations(step.batch.len()) {
            let picks = order.iter().filter(|&&at| is_pick(&step.batch[at]));
            if !picks.is_sorted() {
                continue;
            }
            let reordered = Step {
                batch: order.iter().map(|&at| step.batch[at].clone()).collect(),
                ..*step
            };
            let mut answer = reordered.run(&mut self.memory);
            let replies = order
                .iter()
                .zip(answer.replies)
                .sorted_by_key(|(at, _)| *at);
            answer.replies = replies.map(|(_, reply)| reply).collect();
            if answer == *expected {
                return self.history.push(reordered);
            }
            answers.push(answer);
            self.memory = Memory::default();
            for step in &self.history {
                step.run(&mut self.memory);
            }
        }
        panic!(
            "to {:?}\nthe script said {expected:?}\nand memory said {:?}",
            step.batch, answers[0]
        );
    }
}

fn is_pick(request: &Request) -> bool {
    matches!(
        request.op,
        Op::Acquire {
            approach: Approach::Pick { .. },
            ..
        }
    )
}

/// Each batch goes to one of `versions`.
fn compare(lua: &mut Lua, versions: &[Version], mut traffic: Traffic, dice: &mut Dice) {
    lua.clear();
    let mut model = Model::default();
    let mut run = |lua: &mut Lua, step: Step, dice: &mut Dice| {
        let version = dice.pick(versions);
        let answer = lua.run(version, step.client, &step.batch, UNIX_TIME + step.age);
        dice.trace(step.age, (version, step.client, &step.batch, &answer));
        model.follow(&step, &answer);
    };
    let mut age = Duration::ZERO;
    while let Some((client, batch)) = traffic.arrivals(dice) {
        run(lua, Step { client, batch, age }, dice);
    }
    let evictions = dice.pick(&[0.0, 0.0, 0.2]);
    for _ in 0..BATCHES {
        age += ms(1) + traffic.pause(dice);
        let (client, mut batch) = traffic.batch(dice);
        let is_plain = |request: &Request| matches!(request.op, Op::Release(Parting::Plain));
        // The quick path reads no clock, so it releases an entry that has expired beside live ones,
        // where memory says `Gone`. The holder's own clock tells it of such a loss.
        let has_expired =
            |lua: &mut Lua, request: &Request| lua.has_expired(client, request, UNIX_TIME + age);
        batch.retain(|request| !is_plain(request) || !has_expired(lua, request));
        if batch.iter().any(is_plain) {
            batch.retain(|request| match request.op {
                // It likewise renews an expired entry that the release has left alone.
                Op::Keep { .. } => !has_expired(lua, request),
                // These can fall between the release and its grant.
                Op::Inspect => false,
                Op::Acquire { head_start, .. } => head_start == Millis::ZERO,
                Op::Release(_) => true,
            });
        }
        if batch.is_empty() {
            continue;
        }
        if dice.chance(evictions) {
            lua.evict_a_page(dice);
        }
        run(lua, Step { client, batch, age }, dice);
        // A look at every key, which leaves what is stored as it is.
        let batch = KEYS.map(|key| query(key, "", Op::Inspect)).into();
        run(lua, Step { client, batch, age }, dice);
        KEYS.iter().for_each(|key| lua.check_expiry(key));
    }
}

/// A script, and traffic that takes a key in and out of its index.
fn crowded(dice: &mut Dice) -> (Version, Traffic) {
    let (version, crowd) = dice.pick(&[
        (Version::Current, 18),
        (Version::Current, 50),
        (Version::SmallPages(1), 0),
        (Version::SmallPages(1), 4),
        (Version::SmallPages(2), 12),
    ]);
    (version, Traffic::crowded(crowd, dice))
}

#[test]
fn the_script_and_the_memory_store_agree() {
    let mut lua = Lua::start();
    for_each_seed(150, |mut dice| {
        let traffic = Traffic::draw(&mut dice);
        compare(&mut lua, &[Version::Current], traffic, &mut dice);
    });
}

#[test]
fn they_agree_on_a_key_with_an_index() {
    let mut lua = Lua::start();
    for_each_seed(80, |mut dice| {
        let (version, traffic) = crowded(&mut dice);
        compare(&mut lua, &[version], traffic, &mut dice);
    });
}

#[test]
fn they_agree_while_format_1_shares_the_keys() {
    let mut lua = Lua::start();
    for_each_seed(80, |mut dice| {
        let (new, traffic) = crowded(&mut dice);
        let mut versions = vec![Version::Format1; dice.pick(&[1, 3])];
        versions.extend(vec![new; dice.pick(&[1, 3, 9])]);
        compare(
            &mut lua,
            &versions,
            traffic.without_head_starts(),
            &mut dice,
        );
    });
}

#[test]
fn a_hash_whose_entries_are_all_replaced_still_expires() {
    let acquire = |floor| Op::Acquire {
        mode: Mode::Exclusive,
        ttl: Millis(1000),
        floor: Millis(floor),
        approach: Approach::Queue(Courtesy::Fresh),
        head_start: Millis::ZERO,
    };
    let mut lua = Lua::start();
    // The queue outlasts the floor, and then its only waiter.
    for (age, token, op) in [
        (0, "kept", acquire(1000)),
        (0, "kept", Op::Release(Parting::AfterFloor)),
        (300, "dead", acquire(0)),
        (1150, "next", acquire(0)),
    ] {
        let batch = [query("k", token, op)];
        lua.run(Version::Current, CLIENTS[0], &batch, UNIX_TIME + ms(age));
        lua.check_expiry("k");
    }
}
