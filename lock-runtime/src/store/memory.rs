//! The rules of `redis/lock.lua` on a map, for `memory://` and for simulation.

use std::collections::HashMap;
use std::sync::Arc;

use crate::protocol::{
    Approach, MARK_LIFE, Message, Mode, News, Op, Parting, QUEUE_LIFE, Reply, Request, Snapshot,
    WAITER_LIFE,
};
use crate::time::{Millis, Time};

#[derive(Debug, Default)]
pub(crate) struct Memory {
    locks: HashMap<Arc<str>, Lock>,
    /// Per client: acquires below this number are refused, until then.
    marks: HashMap<String, (u64, Time)>,
    fence: u64,
    sweep_at: usize,
    /// Messages to deliver, each with the client that it is for.
    pub(crate) outbox: Vec<(String, Message)>,
}

#[derive(Debug, Default)]
struct Lock {
    /// Waiters are in order of arrival.
    entries: Vec<Entry>,
    news: Vec<(String, News)>,
    /// The waiters go with the key then, unless a request comes first.
    ends: Time,
}

#[derive(Debug)]
struct Entry {
    token: String,
    state: State,
    seq: u64,
    mode: Mode,
    count: u32,
    floor: Time,
    ends: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Waiting,
    Holding,
    /// Released, and kept until its floor.
    Kept,
}

/// Where the latest group of picks stands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Picking {
    Leaderless,
    Open,
    Won,
}

impl Memory {
    /// Runs a batch in one atomic step.
    pub(crate) fn run(&mut self, client: &str, requests: &[Request], now: Time) -> Vec<Reply> {
        let mut picking = Picking::Leaderless;
        let replies = requests
            .iter()
            .map(|request| self.run_one(client, request, &mut picking, now));
        let replies = replies.collect();
        for request in requests.iter().filter(|request| request.mark) {
            let mark = self.marks.entry(client.to_owned()).or_default();
            *mark = (mark.0.max(request.seq), now + MARK_LIFE.span());
        }
        if self.locks.len() > self.sweep_at {
            self.locks.retain(|_, lock| lock.expire(now));
            self.sweep_at = self.locks.len() * 2 + 1024;
        }
        replies
    }

    /// Keys that may be held.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &Arc<str>> {
        self.locks.keys()
    }

    fn run_one(
        &mut self,
        client: &str,
        request: &Request,
        picking: &mut Picking,
        now: Time,
    ) -> Reply {
        let mut lock = self.locks.remove(&request.key).unwrap_or_default();
        lock.expire(now);
        let token = request.token.text(client).to_string();
        let seq = request.rank();
        let reply = match request.op {
            Op::Acquire {
                mode,
                ttl,
                floor,
                approach,
            } => {
                if approach == (Approach::Pick { leads: true }) {
                    *picking = Picking::Open;
                }
                let picks = matches!(approach, Approach::Pick { .. });
                let marked = self
                    .marks
                    .get(client)
                    .is_some_and(|&(below, ends)| seq < below && now < ends);
                let waiter = Entry {
                    token,
                    state: State::Waiting,
                    seq,
                    mode,
                    count: 1,
                    floor: Time::ZERO,
                    ends: now + WAITER_LIFE.span(),
                };
                let only_looks = picks && *picking == Picking::Leaderless;
                let reply = if picks && *picking == Picking::Won {
                    Reply::Skipped
                } else if marked {
                    Reply::Stale
                } else if only_looks && lock.is_open_to(&waiter) {
                    Reply::Skipped
                } else {
                    lock.acquire(waiter, ttl, floor, approach, now)
                };
                if picks && matches!(reply, Reply::Held { .. }) {
                    *picking = Picking::Won;
                }
                reply
            }
            Op::Keep {
                ttl,
                floor,
                usage,
                fence,
            } => match lock.keep(&token, seq, ttl, floor, usage, now) {
                Err(refusal) => refusal,
                Ok(()) => lock.held(fence.map(|at_least| {
                    self.fence = at_least.max(self.fence + 1);
                    self.fence
                })),
            },
            Op::Release(parting) => lock.release(&token, parting, now),
            Op::Inspect => lock.inspect(now),
        };
        for (token, news) in lock.news.drain(..) {
            if let Some((client, number)) = token.rsplit_once('/')
                && let Ok(token) = number.parse()
            {
                let key = request.key.clone();
                self.outbox
                    .push((client.to_owned(), Message { key, token, news }));
            }
        }
        let last = lock
            .holders()
            .map(|holder| (holder.ends, holder.state == State::Kept));
        match last.max() {
            Some((ends, true)) => lock.ends = ends + QUEUE_LIFE.span(),
            Some((ends, false)) => lock.ends = ends,
            None => {}
        }
        if !lock.entries.is_empty() {
            self.locks.insert(request.key.clone(), lock);
        }
        reply
    }
}

impl Lock {
    /// Drops what has run out, and says whether the key is still there.
    fn expire(&mut self, now: Time) -> bool {
        self.entries.retain(|entry| now < entry.ends);
        if self.ends <= now {
            self.entries.clear();
        }
        !self.entries.is_empty()
    }

    fn holders(&self) -> impl Iterator<Item = &Entry> {
        self.entries
            .iter()
            .filter(|entry| entry.state != State::Waiting)
    }

    fn waiters(&self) -> impl Iterator<Item = &Entry> {
        self.entries
            .iter()
            .filter(|entry| entry.state == State::Waiting)
    }

    fn find(&self, token: &str) -> Option<usize> {
        self.entries.iter().position(|entry| entry.token == token)
    }

    fn fits(&self, mode: Mode) -> bool {
        let holders = self.holders().map(|holder| holder.count as usize).sum();
        mode.fits(
            holders,
            self.holders().any(|holder| holder.mode == Mode::Exclusive),
        )
    }

    fn is_open_to(&self, newcomer: &Entry) -> bool {
        self.find(&newcomer.token).is_none()
            && self.waiters().next().is_none()
            && self.fits(newcomer.mode)
    }

    /// Grants the key to waiters in order, and tells all but `asker`.
    fn promote(&mut self, asker: Option<usize>) {
        while let Some(at) = self
            .entries
            .iter()
            .position(|entry| entry.state == State::Waiting)
            && self.fits(self.entries[at].mode)
        {
            let entry = &mut self.entries[at];
            entry.state = State::Holding;
            if asker != Some(at) {
                self.news
                    .push((entry.token.clone(), News::Granted { seq: entry.seq }));
            }
        }
    }

    fn nudge_first_waiter(&mut self) {
        let first = self
            .waiters()
            .next()
            .map(|waiter| (waiter.token.clone(), News::Changed));
        self.news.extend(first);
    }

    fn held(&self, fence: Option<u64>) -> Reply {
        Reply::Held {
            rivals: self.waiters().count() as u32,
            fence,
        }
    }

    fn acquire(
        &mut self,
        asker: Entry,
        ttl: Millis,
        floor: Millis,
        approach: Approach,
        now: Time,
    ) -> Reply {
        let at = self.find(&asker.token).unwrap_or(self.entries.len());
        match self.entries.get_mut(at) {
            Some(entry) if entry.seq > asker.seq || entry.state == State::Kept => {
                return Reply::Stale;
            }
            Some(entry) => (entry.seq, entry.ends) = (asker.seq, asker.ends),
            None => self.entries.push(asker),
        }
        self.promote(Some(at));
        let entry = &mut self.entries[at];
        if entry.state == State::Holding {
            entry.ends = now + ttl.span();
            entry.floor = now + floor.span();
            return self.held(None);
        }
        if !matches!(approach, Approach::Queue(_)) {
            self.entries.remove(at);
        }
        let frees = self.holders().map(|holder| holder.ends).min();
        Reply::Refused {
            left: frees.map(|frees| Millis::rounded_up(frees - now)),
            foreign: false,
        }
    }

    fn keep(
        &mut self,
        token: &str,
        seq: u64,
        ttl: Millis,
        floor: Millis,
        usage: Option<(Mode, u32)>,
        now: Time,
    ) -> Result<(), Reply> {
        let at = self.find(token).ok_or(Reply::Gone)?;
        let entry = &mut self.entries[at];
        if entry.state != State::Holding {
            return Err(Reply::Gone);
        } else if entry.seq > seq {
            return Err(Reply::Stale);
        }
        (entry.mode, entry.count) = usage.unwrap_or((entry.mode, entry.count));
        entry.seq = seq;
        entry.floor = entry.floor.max(now + floor.span());
        let ends = entry.floor.max(now + ttl.span());
        if ends + Millis(10).span() < std::mem::replace(&mut entry.ends, ends) && ttl < WAITER_LIFE
        {
            self.nudge_first_waiter();
        }
        self.promote(None);
        Ok(())
    }

    fn release(&mut self, token: &str, parting: Parting, now: Time) -> Reply {
        let Some(at) = self.find(token) else {
            return Reply::Gone;
        };
        let entry = &mut self.entries[at];
        if parting == Parting::Evicted {
            self.news
                .push((self.entries.remove(at).token, News::Changed));
        } else if entry.state == State::Kept {
            return Reply::Gone;
        } else if parting == Parting::AfterFloor && entry.floor > now {
            (entry.state, entry.ends) = (State::Kept, entry.floor);
            self.nudge_first_waiter();
        } else {
            self.entries.remove(at);
        }
        self.promote(None);
        Reply::Released {
            foreign_waiters: false,
        }
    }

    fn inspect(&self, now: Time) -> Reply {
        let Some(ends) = self.holders().map(|holder| holder.ends).max() else {
            return Reply::Gone;
        };
        let holders = self
            .holders()
            .map(|holder| (holder.token.clone(), holder.mode != Mode::Exclusive));
        Reply::Found(Snapshot {
            holders: holders.collect(),
            left: Some(Millis::rounded_up(ends - now)),
            waiters: self.waiters().count(),
        })
    }
}
