//! Faults of the connections between workers and servers.

use fastrand::Rng;
use lock_testkit::Proxy;

use super::{Fault, Incident, linger};
use crate::clock::{Span, ms};
use crate::site::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NetworkFault {
    Cut,
    CutSubscriptions,
    Silence,
    SwallowReplies,
    DelayReplies,
    DelayMessages,
    /// Requests arrive after their connection has closed and the client has moved on.
    StrandRequests,
}

impl NetworkFault {
    pub const DECK: [Self; 7] = [
        Self::Cut,
        Self::CutSubscriptions,
        Self::Silence,
        Self::SwallowReplies,
        Self::DelayReplies,
        Self::DelayMessages,
        Self::StrandRequests,
    ];

    pub fn inflict(self, site: &Site, rng: &mut Rng) -> Incident {
        let mut proxies = site.proxies();
        rng.shuffle(&mut proxies);
        // The replica of a Sentinel has no clients, so a fault there would be none.
        proxies.sort_by_key(|proxy| proxy.all().count() == 0);
        proxies.truncate(rng.usize(1..=proxies.len()));

        let span = Span::of(|| {
            proxies.iter().for_each(|proxy| self.begin(proxy));
            match self {
                Self::Cut | Self::CutSubscriptions => {}
                // Longer than a grant message is good for.
                Self::DelayMessages => linger(10..1200, rng),
                // Some last longer than the client's timeout.
                _ if rng.u8(..3) == 0 => linger(500..800, rng),
                _ => linger(10..150, rng),
            }
            proxies.iter().for_each(|proxy| self.mend(proxy));
        });
        Incident {
            fault: Fault::Network(self),
            span,
        }
    }

    fn begin(self, proxy: &Proxy) {
        match self {
            Self::Cut => proxy.all().cut(),
            Self::CutSubscriptions => proxy.pubsub().cut(),
            Self::Silence => proxy.all().silence(),
            Self::SwallowReplies => proxy.commands().existing().swallow_replies(),
            Self::DelayReplies => proxy.commands().hold_replies(),
            Self::DelayMessages => proxy.pubsub().hold_replies(),
            Self::StrandRequests => {
                let stranded = proxy.commands().existing();
                stranded.hold_requests();
                std::thread::sleep(ms(10));
                stranded.cut();
            }
        }
    }

    fn mend(self, proxy: &Proxy) {
        proxy.heal();
        if matches!(self, Self::Silence | Self::SwallowReplies) {
            proxy.all().cut();
        }
    }
}
