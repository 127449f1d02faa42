//! The edges of each rule and excuse, on histories that are made up. Times are in milliseconds.

use super::{Excuse, History, Life, Rule, check};
use crate::clock::{Span, ms};
use crate::faults::{Fault, Incident, NetworkFault, ServerFault, WorkerFault};
use crate::journal::{Body, Call, Family, Fence, Key, Kind, Outcome, WorkerId};

const END: u64 = 60_000;
const PAUSE: Fault = Fault::Worker(WorkerFault::Pause, 0);
const WIPE: Fault = Fault::Server(ServerFault::RestartEmpty);

fn waiter(wait: Option<u64>, asked: u64) -> Call {
    Call {
        worker: 0,
        kind: Kind::Hot,
        keys: vec![Key(Family::Hot, 0)],
        wait: wait.map(ms),
        asked: ms(asked),
        body: None,
        fence: None,
        returned: None,
    }
}

fn hold(worker: WorkerId, kind: Kind, [start, vouched, end]: [u64; 3]) -> Call {
    Call {
        worker,
        kind,
        body: Some(Body {
            start: ms(start),
            vouched: ms(vouched),
            end: ms(end),
        }),
        returned: Some((Outcome::Done, ms(end))),
        ..waiter(Some(500), start)
    }
}

fn judge(calls: &[Call], faults: &[(Fault, u64, u64)]) -> (Vec<Rule>, Vec<Excuse>) {
    let life = |worker| Life {
        calls: calls
            .iter()
            .filter(|call| call.worker == worker)
            .cloned()
            .collect(),
        ended: ms(END),
        panics: Vec::new(),
    };
    let incidents = faults.iter().map(|&(fault, from, to)| Incident {
        fault,
        span: Span {
            from: ms(from),
            to: ms(to),
        },
    });
    let findings = check(&History::new(
        vec![life(0), life(1)],
        incidents.collect(),
        Vec::new(),
    ));
    (
        findings
            .violations
            .iter()
            .map(|violation| violation.rule)
            .collect(),
        findings.excused,
    )
}

fn clean() -> (Vec<Rule>, Vec<Excuse>) {
    (vec![], vec![])
}

fn broke(rule: Rule) -> (Vec<Rule>, Vec<Excuse>) {
    (vec![rule], vec![])
}

fn excused(excuse: Excuse) -> (Vec<Rule>, Vec<Excuse>) {
    (vec![], vec![excuse])
}

#[test]
fn readers_and_permits_share_only_as_far_as_they_may() {
    let together = |kinds: &[Kind]| {
        judge(
            &Vec::from_iter(kinds.iter().map(|&kind| hold(0, kind, [0, 5, 10]))),
            &[],
        )
    };
    assert_eq!(together(&[Kind::Read; 5]), clean());
    assert_eq!(together(&[Kind::Read, Kind::Write]), broke(Rule::Overlap));
    assert_eq!(together(&[Kind::Permit; 3]), clean());
    assert_eq!(together(&[Kind::Permit; 4]), broke(Rule::CapPassed));
    assert_eq!(together(&[Kind::Crowd; 24]), clean());
    assert_eq!(together(&[Kind::Crowd; 25]), broke(Rule::CapPassed));
    assert_eq!(together(&[Kind::Crowd, Kind::Write]), broke(Rule::Overlap));
}

#[test]
fn a_pause_excuses_only_the_poll_that_it_fell_in() {
    let with_next = |paused, pause| {
        judge(
            &[
                hold(0, Kind::Hot, paused),
                hold(1, Kind::Hot, [900, 900, 901]),
            ],
            &[pause],
        )
    };
    assert_eq!(
        with_next([0, 10, 1001], (PAUSE, 11, 1000)),
        excused(Excuse::PausedMidPoll)
    );
    assert_eq!(
        with_next([0, 1001, 1002], (PAUSE, 11, 1000)),
        broke(Rule::Overlap),
        "polled again on waking"
    );
    assert_eq!(
        with_next([0, 10, 1001], (PAUSE, 950, 1000)),
        broke(Rule::Overlap),
        "overlapped before the pause"
    );
    let of_another = Fault::Worker(WorkerFault::Pause, 1);
    assert_eq!(
        with_next([0, 10, 1001], (of_another, 11, 800)),
        broke(Rule::Overlap)
    );
}

#[test]
fn an_empty_restart_excuses_only_the_holds_that_it_fell_in() {
    let calls = [
        hold(0, Kind::Hot, [200, 999, 1000]),
        hold(1, Kind::Hot, [500, 500, 501]),
    ];
    assert_eq!(
        judge(&calls, &[(WIPE, 300, 400)]),
        excused(Excuse::ServerForgot)
    );
    assert_eq!(judge(&calls, &[(WIPE, 0, 100)]), broke(Rule::Overlap));
    assert_eq!(judge(&calls, &[(WIPE, 600, 700)]), broke(Rule::Overlap));
    assert_eq!(
        judge(
            &calls,
            &[(Fault::Server(ServerFault::CrashFailover), 300, 400)]
        ),
        broke(Rule::Overlap)
    );
}

#[test]
fn fence_numbers_must_rise_even_across_an_empty_restart() {
    let fenced = |start, number| Call {
        fence: Some(Fence {
            number,
            received: ms(start + 1),
        }),
        ..hold(0, Kind::Hot, [start, start + 1, start + 2])
    };
    let after_seven = |number| judge(&[fenced(0, 7), fenced(500, number)], &[(WIPE, 100, 200)]);
    assert_eq!(after_seven(8), clean());
    assert_eq!(after_seven(7), broke(Rule::FenceFell));
}

#[test]
fn only_an_unbounded_wait_may_sit_out_an_outage() {
    let asked = END - 20_000;
    let during = |wait, fault| judge(&[waiter(wait, asked)], &[(fault, asked, END)]);
    let outage = Fault::Server(ServerFault::CrashFailover);
    assert_eq!(during(None, outage), clean());
    assert_eq!(during(Some(500), PAUSE), clean());
    assert_eq!(during(Some(500), outage), broke(Rule::Stuck));
    assert_eq!(
        during(None, Fault::Worker(WorkerFault::Kill, 1)),
        broke(Rule::Stuck)
    );
}

#[test]
fn a_guard_is_lost_only_to_an_empty_restart() {
    let lost = [Call {
        returned: Some((Outcome::Lost, ms(100))),
        ..hold(0, Kind::Guard, [0, 5, 10])
    }];
    assert_eq!(judge(&lost, &[(WIPE, 20, 50)]), clean());
    assert_eq!(
        judge(
            &lost,
            &[(Fault::Network(NetworkFault::SwallowReplies), 20, 50)]
        ),
        broke(Rule::FalseLoss)
    );
}
