//! `lock.lua` on a real server, behind the store's own encoding, with a clock that stands still.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use lock_testkit::Server;
use redis::{Arg, Connection, Script, TypedCommands, Value};

use super::names::Names;
use super::{Answer, CLIENTS, script};
use crate::protocol::{Op, Reply, Request};

const SOURCE: &str = concat!(
    include_str!("clock.lua"),
    include_str!("../../store/redis/lock.lua")
);

/// Published after each batch, so that all of its messages are known to be in.
const END: &str = "end";

pub(super) struct Lua {
    script: Script,
    commands: Connection,
    messages: Connection,
    /// Each key's last fence number.
    fences: HashMap<Arc<str>, u64>,
    _server: Server,
}

fn names(client: &str) -> Names {
    Names {
        prefix: "LOCK:".to_owned(),
        client: client.to_owned(),
        cluster: false,
    }
}

impl Lua {
    pub(super) fn start() -> Self {
        let server = Server::start();
        let (mut commands, mut messages) = (server.admin(), server.admin());
        let script = Script::new(SOURCE);
        script.load(&mut commands).unwrap();
        let channels = CLIENTS.map(|client| names(client).own_channel());
        for channel in channels.iter().map(String::as_str).chain([END]) {
            redis::cmd("SUBSCRIBE")
                .arg(channel)
                .exec(&mut messages)
                .unwrap();
        }
        Self {
            script,
            commands,
            messages,
            fences: HashMap::new(),
            _server: server,
        }
    }

    pub(super) fn clear(&mut self) {
        self.fences.clear();
        redis::cmd("FLUSHALL").exec(&mut self.commands).unwrap();
    }

    /// Whether the request's entry is past its end, and still in the lock's hash.
    pub(super) fn has_expired(
        &mut self,
        client: &str,
        request: &Request,
        unix_time: Duration,
    ) -> bool {
        let token = request.token.text(client).to_string();
        let entry = self
            .commands
            .hget(names(client).lock(&request.key), token)
            .unwrap();
        let ends = entry.and_then(|entry| entry.rsplit(' ').next()?.parse().ok());
        ends.is_some_and(|ends| (1..unix_time.as_millis()).contains(&ends))
    }

    pub(super) fn run(&mut self, client: &str, batch: &[Request], unix_time: Duration) -> Answer {
        let names = names(client);
        let mut call = redis::cmd("EVALSHA");
        call.arg(self.script.get_hash());
        for arg in script::encode(batch, &names, false).args_iter().skip(2) {
            if let Arg::Simple(arg) = arg {
                call.arg(arg);
            }
        }
        let (value,): (Value,) = redis::pipe()
            .set("now", unix_time.as_millis() as u64)
            .ignore()
            .add_command(call)
            .publish(END, "")
            .ignore()
            .query(&mut self.commands)
            .unwrap();
        let messages = std::iter::from_fn(|| {
            let message = self.messages.recv_response().unwrap();
            let (_, channel, payload): (String, String, Vec<u8>) =
                redis::from_redis_value(message).unwrap();
            let (_, client) = channel.split_once(':')?;
            Some((
                client.to_owned(),
                script::decode_message(&payload, &names).unwrap(),
            ))
        });
        let messages = messages.collect();
        let replies: Vec<_> = script::decode(batch, &value).map(Result::unwrap).collect();
        self.check_fences(batch, &replies);
        Answer::new(batch, replies, messages)
    }

    /// The stores draw different numbers, so the script's are checked by themselves.
    fn check_fences(&mut self, batch: &[Request], replies: &[Reply]) {
        for (request, reply) in batch.iter().zip(replies) {
            if let Op::Keep {
                fence: at_least, ..
            } = request.op
                && let Reply::Held {
                    fence: Some(fence), ..
                } = *reply
            {
                let last = self.fences.insert(request.key.clone(), fence);
                assert!(
                    Some(fence) > last && Some(fence) >= at_least,
                    "{fence} after {last:?} for {request:?}"
                );
            }
        }
    }
}
