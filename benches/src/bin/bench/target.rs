//! Judges lock-runtime's figures against its goals.

use lock_bench::contender::Contender;

use crate::measure::{Outcome, Row};

#[derive(Clone, Copy, strum::Display)]
pub enum Base {
    #[strum(to_string = "the best peer")]
    BestPeer,
    #[strum(to_string = "the best library")]
    BestLibrary,
    #[strum(to_string = "by hand")]
    ByHand,
    Redisson,
}

#[derive(Clone, Copy)]
pub enum Goal {
    Times(f64, Base),
    /// A part of the rate at which bodies of two round trips can follow each other.
    OfLimit(f64),
    NoTimeouts,
    EqualShares,
    ShortTail,
}

impl Base {
    /// The fastest row that can stand as this base.
    pub fn among(self, rows: &[Row]) -> Option<&Row> {
        let peers = rows.iter().filter(|row| !row.contender.is_ours());
        let fitting = peers.filter(|row| match self {
            Self::BestPeer => true,
            Self::BestLibrary => row.contender != Contender::ByHand,
            Self::ByHand => row.contender == Contender::ByHand,
            Self::Redisson => row.contender.is_redisson(),
        });
        fitting.max_by(|a, b| a.rate.total_cmp(&b.rate))
    }
}

impl Goal {
    /// The goal, whether `ours` met it, and with what figure.
    pub fn judge(self, ours: &Row, outcome: &Outcome) -> String {
        let (goal, figure) = match self {
            Self::Times(wanted, base) => (
                format!("{wanted}x {base}"),
                base.among(&outcome.rows).map(|base| {
                    let ratio = ours.rate / base.rate;
                    (ratio >= wanted, format!("{ratio:.2}x"))
                }),
            ),
            Self::OfLimit(wanted) => (
                format!("{:.0}% of the limit", wanted * 100.0),
                outcome.round_trip.map(|round_trip| {
                    let part = ours.rate * 2.0 * round_trip.as_secs_f64();
                    (part >= wanted, format!("{:.0}%", part * 100.0))
                }),
            ),
            Self::NoTimeouts => (
                "no timed-out call".into(),
                Some((ours.timeouts == 0, ours.timeouts.to_string())),
            ),
            Self::EqualShares => {
                let off = |share: f64| (share * outcome.workload.processes as f64 - 1.0).abs();
                let worst = off(ours.least_share).max(off(ours.most_share));
                (
                    "shares within 10% of equal".into(),
                    Some((worst <= 0.1, format!("{:.1}%", worst * 100.0))),
                )
            }
            Self::ShortTail => (
                "p99 under 0.1x the best peer's".into(),
                Base::BestPeer.among(&outcome.rows).map(|peer| {
                    let ratio = ours.p99_us / peer.p99_us;
                    (ratio < 0.1, format!("{ratio:.3}x"))
                }),
            ),
        };
        match figure {
            Some((is_met, figure)) => format!("{goal}: {} ({figure})", verdict(is_met)),
            None => format!("{goal}: not run"),
        }
    }
}

pub fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "**missed**" }
}
