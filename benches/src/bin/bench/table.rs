//! The results as Markdown.

use thousands::Separable;

use crate::measure::{Outcome, Row};
use crate::target::Base;

pub const HEADER: &str = "\
| workload | contender | cycles/s | p50 wait | p99 wait | timed out | share per process \
| Redis commands | Redis CPU | client CPU | to best peer | target |
|---|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|---|";

pub const LEGEND: &str = "\
A wait lasts from the call to the start of its body, or until it times out. Timed-out calls are summed over the \
runs. Commands and CPU are for one cycle, with the body's own, and commands include those inside scripts. \
Of Redisson's APIs the fastest is shown.";

pub fn print(outcome: &Outcome) {
    let workload = &outcome.workload;
    let link = outcome.round_trip.map_or("direct".into(), |rtt| {
        format!("{:.2} ms", rtt.as_secs_f64() * 1e3)
    });
    let title = format!(
        "**{}** ({} x {}, {link})",
        workload.name, workload.processes, workload.tasks
    );
    for (index, row) in outcome.rows.iter().enumerate() {
        let is_ours = row.contender.is_ours();
        let peer = Base::BestPeer.among(&outcome.rows).filter(|_| is_ours);
        let goals = if is_ours && index == 0 {
            workload.goals
        } else {
            &[]
        };
        let cells = [
            if index == 0 {
                title.clone()
            } else {
                String::new()
            },
            row.contender.to_string(),
            whole(row.rate),
            time(row.p50_us),
            time(row.p99_us),
            row.timeouts.separate_with_commas(),
            shares(row),
            format!("{:.2}", row.commands),
            time(row.redis_cpu_us),
            time(row.client_cpu_us),
            peer.map(|peer| format!("{:.2}x", row.rate / peer.rate))
                .unwrap_or_default(),
            Vec::from_iter(goals.iter().map(|goal| goal.judge(row, outcome))).join("; "),
        ];
        println!("| {} |", cells.join(" | "));
    }
}

pub fn whole(number: f64) -> String {
    number.round().separate_with_commas()
}

fn time(micros: f64) -> String {
    match micros {
        ..10.0 => format!("{micros:.1} µs"),
        ..1e3 => format!("{micros:.0} µs"),
        ..1e4 => format!("{:.2} ms", micros / 1e3),
        _ => format!("{:.0} ms", micros / 1e3),
    }
}

fn shares(row: &Row) -> String {
    let [least, most] = [row.least_share, row.most_share].map(|share| (share * 100.0).round());
    if least == most {
        format!("{most}%")
    } else {
        format!("{least}–{most}%")
    }
}
