//! Random requests, from the tidy ones that the script's quick path serves to late and repeated ones.

use std::num::NonZeroU32;
use std::time::Duration;

use itertools::Itertools;

use super::{CLIENTS, is_pick};
use crate::protocol::{Approach, Courtesy, Mode, Op, Parting, Request, Token};
use crate::simulation::dice::Dice;
use crate::simulation::ms;
use crate::simulation::plan::KEYS;
use crate::simulation::server::query;
use crate::time::Millis;

pub(super) struct Traffic {
    keys: Vec<&'static str>,
    modes: Vec<Mode>,
    /// The share of requests that do more than take a key plainly or let it go.
    variety: f64,
    pauses: Vec<u64>,
    head_starts: Vec<u64>,
    /// How many holders have yet to arrive before the rest begins.
    crowd: u32,
    seats: Vec<Seat>,
    sent: Vec<(&'static str, Request)>,
    counter: u64,
}

/// A token that the store may have.
#[derive(Clone)]
struct Seat {
    client: &'static str,
    key: &'static str,
    token: u64,
    mode: Mode,
    floored: bool,
}

pub(super) fn permits(permits: u32) -> Mode {
    Mode::Permits(NonZeroU32::new(permits).unwrap())
}

impl Traffic {
    pub(super) fn draw(dice: &mut Dice) -> Self {
        Self {
            keys: dice.some_of(&KEYS),
            modes: dice.some_of(&[Mode::Exclusive, Mode::Shared, permits(1), permits(3)]),
            variety: dice.pick(&[0.05, 0.4, 0.8]),
            pauses: dice.some_of(&[0, 0, 0, 0, 100, 100, 500]),
            head_starts: dice.some_of(&[0, 0, 0, 1, 3, 102, 200]),
            crowd: 0,
            seats: Vec::new(),
            sent: Vec::new(),
            counter: 0,
        }
    }

    /// Starts with `crowd` holders on one key, and has caps near that number.
    pub(super) fn crowded(crowd: u32, dice: &mut Dice) -> Self {
        let mut modes = vec![permits(crowd + 2), permits(crowd / 2 + 3)];
        modes.extend(dice.some_of(&[Mode::Shared, Mode::Shared, Mode::Exclusive]));
        Self {
            keys: vec![KEYS[0], KEYS[0], dice.pick(&KEYS)],
            modes,
            variety: dice.pick(&[0.4, 0.8, 0.9]),
            crowd,
            ..Self::draw(dice)
        }
    }

    /// Format 1's waiters do not say when they came.
    pub(super) fn without_head_starts(self) -> Self {
        Self {
            head_starts: vec![0],
            ..self
        }
    }

    /// The next few of the crowd.
    pub(super) fn arrivals(&mut self, dice: &mut Dice) -> Option<(&'static str, Vec<Request>)> {
        let (client, size) = (dice.pick(&CLIENTS), self.crowd.min(4));
        self.crowd -= size;
        let arrive = |_| {
            let mut seat = self.open(client, KEYS[0], dice);
            seat.mode = Mode::Shared;
            self.acquire(&seat, Approach::Try, dice)
        };
        (size > 0).then(|| (client, (0..size).map(arrive).collect()))
    }

    pub(super) fn pause(&self, dice: &mut Dice) -> Duration {
        // Now and then long enough to end a mark.
        let rare = dice.chance(0.01);
        ms(if rare {
            400_000
        } else {
            dice.pick(&self.pauses)
        })
    }

    pub(super) fn batch(&mut self, dice: &mut Dice) -> (&'static str, Vec<Request>) {
        let client = dice.pick(&CLIENTS);
        let batch = if dice.chance(self.variety / 6.0) {
            self.picks(client, dice)
        } else {
            let size = dice.pick(&[1, 1, 1, 2, 2, 3, 4]);
            let batch = (0..size).map(|_| self.request(client, dice));
            // A seat has one request in flight.
            batch
                .unique_by(|request| request.token.text(client).to_string())
                .collect()
        };
        let repeatable = batch.iter().filter(|request| !is_pick(request));
        self.sent
            .extend(repeatable.map(|request| (client, request.clone())));
        (client, batch)
    }

    fn picks(&mut self, client: &'static str, dice: &mut Dice) -> Vec<Request> {
        // A cluster parts the candidates from their leader.
        let led = dice.chance(0.7);
        let pick = |(at, key)| {
            let seat = self.open(client, key, dice);
            self.acquire(
                &seat,
                Approach::Pick {
                    leads: led && at == 0,
                },
                dice,
            )
        };
        KEYS.into_iter().enumerate().map(pick).collect()
    }

    fn request(&mut self, client: &'static str, dice: &mut Dice) -> Request {
        let own = self.seats.iter().filter(|seat| seat.client == client);
        let own: Vec<_> = own.cloned().collect();
        let queue = |courtesy| Approach::Queue(courtesy);
        // `Courtesy::Paid` comes only of meeting Redisson.
        let fresh = queue(Courtesy::Fresh);
        let approach = dice.pick(&[Approach::Try, fresh, fresh, queue(Courtesy::Owed)]);
        if own.is_empty() || dice.chance(self.variety / 2.0) {
            let seat = self.open(client, dice.pick(&self.keys), dice);
            return self.acquire(&seat, approach, dice);
        }
        let seat = dice.pick(&own);
        if !dice.chance(self.variety) {
            self.seats.retain(|other| other.token != seat.token);
            let parting = if seat.floored {
                Parting::AfterFloor
            } else {
                Parting::Plain
            };
            return self.numbered(&seat, Op::Release(parting));
        }
        match dice.below(8) {
            0 | 1 => self.acquire(&seat, approach, dice),
            2..=4 => {
                let keep = self.keep(&seat, dice);
                let mark = dice.chance(0.1);
                Request {
                    mark,
                    ..self.numbered(&seat, keep)
                }
            }
            5 => {
                let mark = dice.chance(0.3);
                Request {
                    mark,
                    ..self.numbered(&seat, Op::Release(Parting::Unused))
                }
            }
            6 => {
                let keep = self.keep(&seat, dice);
                let release = Op::Release(dice.pick(&[Parting::AfterFloor, Parting::Evicted]));
                let token = Token::Own(seat.token).text(client).to_string();
                query(seat.key, &token, dice.pick(&[keep, release]))
            }
            _ => {
                let sent = self.sent.iter().filter(|(sender, _)| *sender == client);
                match sent.collect::<Vec<_>>().as_slice() {
                    [] => query(seat.key, "", Op::Inspect),
                    sent => dice.pick(sent).1.clone(),
                }
            }
        }
    }

    fn open(&mut self, client: &'static str, key: &'static str, dice: &mut Dice) -> Seat {
        self.counter += 1;
        let seat = Seat {
            client,
            key,
            token: self.counter,
            mode: dice.pick(&self.modes),
            floored: dice.chance(self.variety / 3.0),
        };
        self.seats.push(seat.clone());
        seat
    }

    fn acquire(&mut self, seat: &Seat, approach: Approach, dice: &mut Dice) -> Request {
        let floor = seat.floor(dice);
        let acquire = Op::Acquire {
            mode: seat.mode,
            ttl: lease(dice).max(floor),
            floor,
            approach,
            head_start: Millis(dice.pick(&self.head_starts)),
        };
        self.numbered(seat, acquire)
    }

    fn keep(&self, seat: &Seat, dice: &mut Dice) -> Op {
        let usage = (dice.pick(&[seat.mode, Mode::Shared]), dice.pick(&[1, 1, 3]));
        Op::Keep {
            ttl: lease(dice),
            floor: seat.floor(dice),
            usage: dice.chance(0.8).then_some(usage),
            fence: dice.pick(&[None, None, Some(0), Some(1 << 52)]),
        }
    }

    fn numbered(&mut self, seat: &Seat, op: Op) -> Request {
        self.counter += 1;
        Request {
            token: Token::Own(seat.token),
            seq: self.counter,
            ..query(seat.key, "", op)
        }
    }
}

impl Seat {
    fn floor(&self, dice: &mut Dice) -> Millis {
        if self.floored {
            lease(dice)
        } else {
            Millis::ZERO
        }
    }
}

fn lease(dice: &mut Dice) -> Millis {
    Millis(dice.pick(&[100, 300, 1000, 5000, 3_600_000]))
}
