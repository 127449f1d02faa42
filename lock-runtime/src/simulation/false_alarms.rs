//! Rare orders of events in which a healthy store could pass for silent, or a held lock for lost.

use super::ms;
use super::puppet::{KEY, Puppet, TIMEOUT, plain};
use super::server::Server;
use crate::machine::{Bid, Ending, Entrance, Exit, Refusal, Status, Terms};
use crate::protocol::Mode;
use crate::time::Millis;

const LEASE: Millis = Millis(30_000);

#[test]
fn a_lull_beside_an_answered_call_is_no_silence() {
    let mut server = Server::default();
    Puppet::new("holder", TIMEOUT).ask(&mut server, plain(LEASE));
    let mut process = Puppet::new("waiter", ms(100));
    let (terms, wait) = (plain(LEASE), ms(200));
    let call = process.table.enter(KEY, Bid::new(terms, wait));
    let lulled = Bid {
        entrance: Entrance::Lulled(process.now + ms(250)),
        ..Bid::new(terms, ms(500))
    };
    process.table.enter(KEY, lulled);
    process.exchange(&mut server);

    process.pass(wait);
    process.exchange(&mut server);
    let status = call.status();
    assert!(
        matches!(status, Status::Refused(Refusal::Busy)),
        "{status:?}"
    );
}

#[test]
fn a_reader_that_leaves_beside_an_expired_one_has_lost_nothing() {
    let (mut process, mut server) = (Puppet::new("readers", TIMEOUT), Server::default());
    let reader = |lease| Terms {
        mode: Mode::Shared,
        ..plain(lease)
    };
    let leaves = process.ask(&mut server, reader(LEASE));
    process.pass(ms(10));
    let expires = process.ask(&mut server, reader(Millis(100)));
    process.run_until(|_| matches!(expires.status(), Status::Lost { .. }));
    process.pass(ms(1));

    // The confirmation that follows runs, but the release goes out before its reply is in.
    process.table.exit(&leaves, Exit::Finished);
    process.send(&mut server);
    process.pass(ms(5));
    process.table.exit(&expires, Exit::Finished);
    process.exchange(&mut server);
    let status = leaves.status();
    assert!(matches!(status, Status::Ended(Ending::Clean)), "{status:?}");
}

#[test]
fn a_call_that_leaves_as_its_shared_seat_runs_out_waits_for_no_answer() {
    let (mut process, mut server) = (Puppet::new("readers", TIMEOUT), Server::default());
    let reader = Terms {
        mode: Mode::Shared,
        ..plain(Millis(100))
    };
    let leaves = process.ask(&mut server, reader);
    process.table.enter(KEY, Bid::new(reader, ms(500)));
    process.pass(ms(5));
    process.exchange(&mut server);
    process.pass(ms(85));

    process.table.exit(&leaves, Exit::Finished);
    process.pass(ms(10));
    process.exchange(&mut server);
    let status = leaves.status();
    assert!(matches!(status, Status::Ended(Ending::Clean)), "{status:?}");
}
