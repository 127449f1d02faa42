//! The rules of `redis/lock.lua` on a map, for `memory://` and for simulation.

mod holders;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use self::holders::Holders;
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
    holders: Holders,
    /// In order of place.
    waiters: VecDeque<Entry>,
    news: Vec<(Arc<str>, News)>,
    /// The waiters go with the key then, unless a request comes first.
    ends: Time,
}

#[derive(Clone, Debug)]
struct Entry {
    token: Arc<str>,
    /// Released, and kept until its floor.
    kept: bool,
    seq: u64,
    mode: Mode,
    count: u32,
    floor: Time,
    /// When it queued, less its head start.
    place: Time,
    ends: Time,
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
            let below = if now < mark.1 { mark.0 } else { 0 };
            *mark = (below.max(request.seq), now + MARK_LIFE.span());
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
                head_start,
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
                    token: token.into(),
                    kept: false,
                    seq,
                    mode,
                    count: 1,
                    floor: Time::ZERO,
                    place: now - head_start.span(),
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
        match lock.holders.last() {
            Some(last) if last.kept => lock.ends = last.ends + QUEUE_LIFE.span(),
            Some(last) => lock.ends = last.ends,
            None => {}
        }
        if !lock.is_empty() {
            self.locks.insert(request.key.clone(), lock);
        }
        reply
    }
}

impl Lock {
    /// Drops what has run out, and says whether the key is still there.
    fn expire(&mut self, now: Time) -> bool {
        self.holders.expire(now);
        self.waiters
            .retain(|waiter| now < waiter.ends.min(self.ends));
        !self.is_empty()
    }

    fn is_empty(&self) -> bool {
        self.holders.first().is_none() && self.waiters.is_empty()
    }

    fn place_of(&self, token: &str) -> Option<usize> {
        let mut waiters = self.waiters.iter();
        waiters.position(|waiter| *waiter.token == *token)
    }

    fn find(&self, token: &str) -> Option<&Entry> {
        let waiter = || self.waiters.get(self.place_of(token)?);
        self.holders.get(token).or_else(waiter)
    }

    fn remove(&mut self, token: &str) {
        self.holders.remove(token);
        self.waiters.retain(|waiter| *waiter.token != *token);
    }

    fn is_open_to(&self, newcomer: &Entry) -> bool {
        self.find(&newcomer.token).is_none()
            && self.waiters.is_empty()
            && self.holders.have_room_for(newcomer.mode)
    }

    /// Grants the key to waiters in order, and tells all but `asker`.
    fn promote(&mut self, asker: Option<&str>) {
        while let Some(first) = self.waiters.front()
            && self.holders.have_room_for(first.mode)
            && let Some(entry) = self.waiters.pop_front()
        {
            if asker != Some(&entry.token) {
                self.news
                    .push((entry.token.clone(), News::Granted { seq: entry.seq }));
            }
            self.holders.put(entry);
        }
    }

    fn nudge_first_waiter(&mut self) {
        let first = self.waiters.front();
        self.news
            .extend(first.map(|waiter| (waiter.token.clone(), News::Changed)));
    }

    fn held(&self, fence: Option<u64>) -> Reply {
        Reply::Held {
            rivals: self.waiters.len() as u32,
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
        let (token, seq) = (asker.token.clone(), asker.seq);
        match self.find(&token) {
            Some(entry) if entry.seq > seq || entry.kept => return Reply::Stale,
            Some(_) => {
                if let Some(at) = self.place_of(&token) {
                    (self.waiters[at].seq, self.waiters[at].ends) = (seq, asker.ends);
                }
            }
            None => {
                let ahead = self
                    .waiters
                    .partition_point(|waiter| waiter.place <= asker.place);
                self.waiters.insert(ahead, asker);
            }
        }
        self.promote(Some(&token));
        if let Some(entry) = self.holders.get(&token) {
            self.holders.put(Entry {
                seq,
                ends: now + ttl.span(),
                floor: now + floor.span(),
                ..entry.clone()
            });
            return self.held(None);
        }
        if !matches!(approach, Approach::Queue(_)) {
            self.remove(&token);
        }
        let first = self.holders.first();
        Reply::Refused {
            left: first.map(|first| Millis::rounded_up(first.ends - now)),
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
        let holding = self.holders.get(token).filter(|entry| !entry.kept);
        let mut entry = holding.ok_or(Reply::Gone)?.clone();
        if entry.seq > seq {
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
        self.holders.put(entry);
        self.promote(None);
        Ok(())
    }

    fn release(&mut self, token: &str, parting: Parting, now: Time) -> Reply {
        let Some(mut entry) = self.find(token).cloned() else {
            return Reply::Gone;
        };
        if parting == Parting::Evicted {
            self.remove(token);
            self.news.push((entry.token, News::Changed));
        } else if entry.kept {
            return Reply::Gone;
        } else if parting == Parting::AfterFloor && entry.floor > now {
            (entry.kept, entry.ends) = (true, entry.floor);
            self.holders.put(entry);
            self.nudge_first_waiter();
        } else {
            self.remove(token);
        }
        self.promote(None);
        Reply::Released {
            foreign_waiters: false,
        }
    }

    fn inspect(&self, now: Time) -> Reply {
        let Some(last) = self.holders.last() else {
            return Reply::Gone;
        };
        let holders = self
            .holders
            .iter()
            .map(|holder| (holder.token.to_string(), holder.mode != Mode::Exclusive));
        Reply::Found(Snapshot {
            holders: holders.collect(),
            left: Some(Millis::rounded_up(last.ends - now)),
            waiters: self.waiters.len(),
        })
    }
}
