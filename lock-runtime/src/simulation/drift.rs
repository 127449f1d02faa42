//! A holder that is cut off is told of its loss while a store with a fast clock still has its lock.

use std::sync::Arc;
use std::time::Duration;

use super::ms;
use super::server::Server;
use crate::machine::{
    Amendment, Call, Custody, Entrance, Exit, Role, Settings, Status, Table, Terms,
};
use crate::protocol::{Mode, Outcome, Replicas, Reply, Request};
use crate::time::{Millis, Time};

const KEY: &str = "key";
const LEASES: [Millis; 4] = [
    Millis(100),
    Millis(30_000),
    Millis(3_600_000),
    Millis(365 * 86_400_000),
];
/// What a body has, at the least, to wake and be dropped.
const TIME_TO_STOP: Duration = ms(1);
const START: Duration = ms(1000);

/// The store's clock runs 0.1% fast, which is as much as the guarantees allow.
fn on_store(now: Time) -> Time {
    now + (now - Time::ZERO) / 1000
}

/// Its requests take no time to arrive, so that no delay adds to their leases.
struct Process {
    name: &'static str,
    table: Table,
    now: Time,
}

impl Process {
    fn new(name: &'static str) -> Self {
        let mut table = Table::new(Settings {
            timeout: ms(500),
            cancel_grace: ms(100),
            same_clock: false,
        });
        let now = Time::ZERO + START;
        table.at(now).set_hearing(true);
        Self { name, table, now }
    }

    fn ask(&mut self, server: &mut Server, lease: Millis, renew: bool) -> Arc<Call> {
        let terms = Terms {
            mode: Mode::Exclusive,
            lease,
            floor: Millis::ZERO,
            renew,
            custody: Custody::Stoppable,
            role: Role::Runner,
        };
        let call = self.table.enter(KEY, terms, ms(500), Entrance::Queue);
        self.exchange(server);
        call
    }

    fn extend(&mut self, call: &Call, lease: Millis) {
        let amendment = Amendment {
            lease: Some(lease),
            ..Amendment::default()
        };
        drop(self.table.amend(call, amendment));
    }

    fn send(&mut self, server: &mut Server) -> Vec<(Request, Reply)> {
        let requests = std::mem::take(&mut self.table.effects().requests);
        assert!(!requests.is_empty(), "there is nothing to send");
        let replies = server.run(self.name, &requests, on_store(self.now));
        requests.into_iter().zip(replies).collect()
    }

    fn exchange(&mut self, server: &mut Server) {
        for (request, reply) in self.send(server) {
            let outcome = Outcome::Replied(reply, Replicas::NotNeeded);
            self.table.receive(&request, outcome);
        }
    }

    fn run_until(&mut self, reached: impl Fn(&mut Table) -> bool) {
        while !reached(&mut self.table) {
            self.now = self.table.next_timer();
            assert!(self.now < Time::NEVER, "no timer is left");
            self.table.at(self.now).tick();
        }
    }

    /// From here on, nothing passes between the process and the store.
    #[track_caller]
    fn assert_stops_in_time(mut self, call: &Call, server: &mut Server) {
        let Status::Held { until, .. } = call.status() else {
            panic!("the call does not hold: {call:?}");
        };
        self.run_until(|_| matches!(call.status(), Status::Lost { .. }));
        let stopped = self.now.max(until) + TIME_TO_STOP;
        assert!(
            !server.holders(KEY, on_store(stopped)).is_empty(),
            "the lock is free under a body that runs for {:?}",
            stopped - (Time::ZERO + START)
        );
    }
}

fn holding(lease: Millis, renew: bool) -> (Process, Arc<Call>, Server) {
    let (mut process, mut server) = (Process::new("holder"), Server::default());
    let call = process.ask(&mut server, lease, renew);
    (process, call, server)
}

#[test]
fn a_body_stops_before_its_first_lease_ends() {
    for lease in LEASES {
        for renew in [false, true] {
            let (process, call, mut server) = holding(lease, renew);
            process.assert_stops_in_time(&call, &mut server);
        }
    }
}

#[test]
fn a_body_stops_before_a_renewed_lease_ends() {
    for lease in LEASES {
        let (mut process, call, mut server) = holding(lease, true);
        process.run_until(|table| !table.effects().requests.is_empty());
        process.exchange(&mut server);
        process.assert_stops_in_time(&call, &mut server);
    }
}

#[test]
fn a_body_stops_before_an_extended_lease_ends() {
    for lease in LEASES {
        let (mut process, call, mut server) = holding(lease, false);
        process.extend(&call, Millis(lease.0 * 2));
        process.exchange(&mut server);
        process.assert_stops_in_time(&call, &mut server);
    }
}

#[test]
fn a_body_stops_before_a_lease_ends_that_was_shortened_with_no_reply() {
    for lease in LEASES {
        for renew in [false, true] {
            let (mut process, call, mut server) = holding(lease, renew);
            process.extend(&call, Millis(lease.0 * 2));
            process.exchange(&mut server);
            process.extend(&call, lease);
            process.send(&mut server);
            process.assert_stops_in_time(&call, &mut server);
        }
    }
}

#[test]
fn a_body_stops_before_an_unclaimed_grant_ends() {
    let lease = Millis(30_000);
    let (mut holder, first, mut server) = holding(lease, false);
    let mut waiter = Process::new("waiter");
    let second = waiter.ask(&mut server, lease, false);
    holder.table.exit(&first, Exit::Finished);
    holder.exchange(&mut server);
    for (_, message) in server.take_messages() {
        waiter.table.hear(&message);
    }
    waiter.assert_stops_in_time(&second, &mut server);
}
