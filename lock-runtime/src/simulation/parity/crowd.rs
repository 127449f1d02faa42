//! What a key with many holders costs the server, counted in commands and bytes.

use std::collections::VecDeque;
use std::time::Duration;

use super::lua::{Lua, Version, Work};
use super::traffic::permits;
use super::{CLIENTS, UNIX_TIME};
use crate::protocol::{Approach, Courtesy, Mode, Op, Parting, Reply, Request, Token};
use crate::simulation::ms;
use crate::simulation::server::query;
use crate::time::Millis;

const ROUNDS: u64 = 40;

/// A key whose permits are all taken.
struct Crowd {
    lua: Lua,
    mode: Mode,
    holders: VecDeque<u64>,
    counter: u64,
    age: Duration,
}

impl Crowd {
    fn gather(size: u32) -> Self {
        let mut crowd = Self {
            lua: Lua::start(),
            mode: permits(size),
            holders: (1..=size.into()).collect(),
            counter: size.into(),
            age: Duration::ZERO,
        };
        let acquires = crowd.holders.iter();
        let acquires = acquires.map(|&token| (token, acquire(crowd.mode, lease_of(token))));
        for batch in Vec::from_iter(acquires).chunks(128) {
            assert!(crowd.run(batch).iter().all(is_held));
        }
        crowd
    }

    fn run(&mut self, batch: &[(u64, Op)]) -> Vec<Reply> {
        self.counter += 1;
        let requests = batch.iter().map(|&(token, op)| Request {
            token: Token::Own(token),
            seq: self.counter,
            ..query("k", "", op)
        });
        let (requests, now) = (Vec::from_iter(requests), UNIX_TIME + self.age);
        self.lua
            .run(Version::Current, CLIENTS[0], &requests, now)
            .replies
    }

    fn holds(&mut self, token: u64, op: Op) -> bool {
        is_held(&self.run(&[(token, op)])[0])
    }

    /// Two queue at the cap. One gets a released permit, and the other that of a holder that dies.
    fn round(&mut self) {
        let [leaving, dying] = [(); 2].map(|()| self.holders.pop_front().unwrap());
        let [first, second, writer] = [1, 2, 3].map(|n| self.counter + n);
        let (mode, release) = (self.mode, Op::Release(Parting::Plain));
        assert!(self.holds(dying, keep(mode, Millis(50))));
        assert!(!self.holds(first, acquire(mode, lease_of(first))));
        assert!(!self.holds(second, acquire(mode, lease_of(second))));
        assert!(!self.holds(writer, acquire(Mode::Exclusive, lease_of(writer))));
        self.run(&[(leaving, release)]);
        assert!(self.holds(first, keep(mode, lease_of(first))));
        assert!(!self.holds(second, acquire(mode, lease_of(second))));
        self.age += ms(100);
        assert!(self.holds(second, acquire(mode, lease_of(second))));
        self.run(&[(writer, Op::Release(Parting::Unused))]);
        self.holders.extend([first, second]);
    }

    fn work_of_rounds(&mut self) -> Work {
        self.lua.take_work();
        (0..ROUNDS).for_each(|_| self.round());
        self.lua.take_work()
    }
}

fn lease_of(token: u64) -> Millis {
    Millis([30_000, 60_000, 3_600_000][token as usize % 3])
}

fn acquire(mode: Mode, ttl: Millis) -> Op {
    Op::Acquire {
        mode,
        ttl,
        floor: Millis::ZERO,
        approach: Approach::Queue(Courtesy::Fresh),
        head_start: Millis::ZERO,
    }
}

fn keep(mode: Mode, ttl: Millis) -> Op {
    Op::Keep {
        ttl,
        floor: Millis::ZERO,
        usage: Some((mode, 1)),
        fence: None,
    }
}

fn is_held(reply: &Reply) -> bool {
    matches!(reply, Reply::Held { .. })
}

#[test]
fn a_hundred_times_the_holders_is_not_twice_the_work() {
    let [few, many] = [100, 10_000].map(|size| Crowd::gather(size).work_of_rounds());
    assert!(
        many.commands < few.commands * 2 && many.bytes_read < few.bytes_read * 2,
        "{many:?} against {few:?}"
    );
}

#[test]
fn few_holders_have_no_index() {
    let mut crowd = Crowd::gather(16);
    crowd.round();
    assert_eq!(crowd.lua.pages(), [""; 0]);
}

#[test]
fn an_index_goes_with_its_last_holder() {
    let mut crowd = Crowd::gather(300);
    crowd.round();
    assert!(!crowd.lua.pages().is_empty());
    while let Some(token) = crowd.holders.pop_front() {
        crowd.run(&[(token, Op::Release(Parting::Plain))]);
        crowd.lua.check_expiry("k");
    }
    assert_eq!(crowd.lua.pages(), [""; 0]);
}
