//! How a call for several keys takes turns with the other processes that want one of them.

use std::sync::Arc;
use std::time::Duration;

use super::ms;
use super::puppet::{KEY, Puppet, TIMEOUT, on_store, plain};
use super::server::{Server, query};
use crate::machine::{Bid, Call, Entrance, Exit, Status, Terms};
use crate::protocol::{Mode, Op, Parting};
use crate::time::Millis;

const LEASE: Millis = Millis(30_000);

impl Puppet {
    fn enter_onward(&mut self, bid: Bid, waited: Duration) -> Arc<Call> {
        let entrance = Entrance::Onward(self.now - waited);
        self.table.enter(KEY, Bid { entrance, ..bid })
    }

    fn release(&mut self, call: &Arc<Call>, server: &mut Server) {
        self.table.exit(call, Exit::Finished);
        self.exchange(server);
    }

    fn has_the_key(&self, server: &mut Server) -> bool {
        let holders = server.holders(KEY, on_store(self.now));
        holders[0].0.starts_with(self.name)
    }
}

/// Whether a call that has `waited` for earlier keys passes a process that `queued` that long ago.
fn passes(waited: Duration, queued: Duration) -> bool {
    let mut server = Server::default();
    let [mut holder, mut single, mut several] =
        ["holder", "single", "several"].map(|name| Puppet::new(name, TIMEOUT));
    let held = holder.ask(&mut server, plain(LEASE));
    single.ask(&mut server, plain(LEASE));
    holder.pass(queued);
    several.pass(queued);
    several.enter_onward(Bid::new(plain(LEASE), TIMEOUT), waited);
    several.exchange(&mut server);
    holder.release(&held, &mut server);
    several.has_the_key(&mut server)
}

#[test]
fn it_passes_only_those_that_queued_after_it_began() {
    assert!(passes(ms(100), ms(90)));
    assert!(!passes(ms(100), ms(110)));
}

#[test]
fn it_passes_none_that_has_waited_for_a_round() {
    assert!(passes(ms(900), ms(190)));
    assert!(!passes(ms(900), ms(210)));
}

/// A process that holds the key on `terms`, and has had its turn while another waits.
fn past_its_turn(server: &mut Server, terms: Terms) -> (Puppet, Arc<Call>) {
    let mut process = Puppet::new("holder", TIMEOUT);
    let held = process.ask(server, terms);
    Puppet::new("rival", TIMEOUT).ask(server, plain(LEASE));
    process.pass(ms(40));
    // The answer tells of the rival.
    process.extend(&held, LEASE);
    process.exchange(server);
    (process, held)
}

#[test]
fn it_passes_none_if_its_process_has_just_had_a_turn() {
    let mut server = Server::default();
    let (mut process, held) = past_its_turn(&mut server, plain(LEASE));
    let mut third = Puppet::new("third", TIMEOUT);
    third.ask(&mut server, plain(LEASE));
    process.enter_onward(Bid::new(plain(LEASE), TIMEOUT), ms(100));
    process.release(&held, &mut server);

    let now = on_store(process.now);
    let (rival, _) = server.holders(KEY, now).remove(0);
    server.run("", &[query(KEY, &rival, Op::Release(Parting::Plain))], now);
    assert!(third.has_the_key(&mut server));
}

#[test]
fn as_a_reader_it_passes_no_writer_while_its_process_holds_the_key() {
    let mut server = Server::default();
    let reader = Terms {
        mode: Mode::Shared,
        ..plain(LEASE)
    };
    let (mut process, _held) = past_its_turn(&mut server, reader);
    let call = process.enter_onward(Bid::new(reader, TIMEOUT), ms(100));
    process.exchange(&mut server);
    assert!(matches!(call.status(), Status::Waiting));
}

#[test]
fn with_another_lease_it_keeps_the_place_that_its_process_had() {
    let mut server = Server::default();
    let [mut holder, mut process, mut rival] =
        ["holder", "process", "rival"].map(|name| Puppet::new(name, TIMEOUT));
    let (held, earlier) = (
        holder.ask(&mut server, plain(LEASE)),
        Bid::new(plain(Millis(1000)), TIMEOUT),
    );
    process.ask(&mut server, plain(LEASE));
    rival.ask(&mut server, plain(LEASE));
    process.enter_onward(earlier, ms(100));
    process.exchange(&mut server);
    holder.release(&held, &mut server);
    assert!(process.has_the_key(&mut server));
}

#[test]
fn it_joins_a_later_call_in_a_seat_whose_turn_is_over() {
    let (mut server, terms) = (Server::default(), plain(LEASE).gathering());
    let earlier = Bid::new(terms, TIMEOUT);
    let (mut process, _seated) = past_its_turn(&mut server, terms);
    let [earlier, later] =
        [earlier, Bid::new(terms, TIMEOUT)].map(|bid| process.table.enter(KEY, bid));
    assert!(matches!(earlier.status(), Status::Held { .. }));
    assert!(matches!(later.status(), Status::Waiting));
}

#[test]
fn held_up_it_stays_for_no_more_than_a_round() {
    for (span, stays) in [(ms(150), true), (ms(200), false)] {
        let (mut server, terms) = (Server::default(), plain(LEASE).gathering());
        let earlier = Bid::new(terms, TIMEOUT);
        let (mut process, ended) = past_its_turn(&mut server, terms);
        let held_up = process.table.enter(KEY, earlier);
        process.table.exit(&ended, Exit::Finished);
        assert_eq!(process.table.stay(&held_up, span), stays);
    }
}

#[test]
fn its_lease_starts_again_only_under_a_recent_confirmation() {
    let (mut process, mut server) = (Puppet::new("holder", TIMEOUT), Server::default());
    let call = process.ask(&mut server, plain(LEASE));
    process.pass(ms(40));
    assert!(process.table.restart_lease(&call));
    process.pass(ms(20));
    assert!(!process.table.restart_lease(&call));
}
