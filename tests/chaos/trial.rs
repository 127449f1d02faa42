//! One run on one layout, from starting the servers to the verdict.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;

use crate::check::{self, Findings, History};
use crate::clock::{ms, now};
use crate::crew::Crew;
use crate::faults;
use crate::site::{Layout, Site};
use crate::worker::Soundness;

/// How long short leases and background releases get to end, once all calls have.
const CLEAN_UP: Duration = Duration::from_secs(5);

pub struct Trial {
    pub layout: Layout,
    pub seed: u64,
    pub length: Duration,
    pub soundness: Soundness,
}

pub struct Report {
    pub layout: Layout,
    pub history: History,
    pub findings: Findings,
}

impl Trial {
    pub fn run(self) -> Report {
        let mut rng = Rng::with_seed(self.seed ^ (self.layout as u64) << 32);
        let site = Site::start(self.layout);
        let mut crew = Crew::start(&site, self.soundness, rng.fork());
        let incidents = match self.soundness {
            Soundness::Sound => faults::inflict(&site, &mut crew, now() + self.length, &mut rng),
            // A restart could wipe out the evidence.
            Soundness::Broken => {
                sleep(self.length);
                Vec::new()
            }
        };
        crew.drain(check::LONGEST_WAIT);
        let leftovers = wait_for_clean_up(&site);

        let history = History::new(crew.disband(), incidents, leftovers);
        Report {
            layout: self.layout,
            findings: check::check(&history),
            history,
        }
    }
}

fn wait_for_clean_up(site: &Site) -> Vec<String> {
    let deadline = now() + CLEAN_UP;
    loop {
        let leftovers = site.leftovers();
        if leftovers.is_empty() || now() >= deadline {
            return leftovers;
        }
        sleep(ms(100));
    }
}
