//! Requests into a call of `lock.lua`, and its replies and messages back.

use std::io::Write;
use std::sync::Arc;

use once_cell::sync::Lazy;
use redis::{Cmd, RedisWrite, Script, Value};

use super::names::Names;
use crate::protocol::{
    Approach, Cause, Courtesy, Message, Mode, News, Op, Parting, Reply, Request, Snapshot, Token,
};
use crate::time::Millis;

pub(super) const SOURCE: &str = concat!(
    include_str!("quick.lua"),
    include_str!("index.lua"),
    include_str!("storage.lua"),
    include_str!("lock.lua"),
);
static SCRIPT: Lazy<Script> = Lazy::new(|| Script::new(SOURCE));

/// An error that the server gave for one request.
#[derive(Debug, thiserror::Error)]
#[error("Redis refused: {0}")]
pub(super) struct Refused(pub(super) String);

/// One script call for `requests`, which on a cluster must share a slot.
pub(super) fn encode(requests: &[Request], names: &Names, with_source: bool) -> Cmd {
    let mark = requests
        .iter()
        .filter(|request| request.mark)
        .map(|request| request.seq)
        .max();
    let acquires = requests
        .iter()
        .any(|request| matches!(request.op, Op::Acquire { .. }));
    let fenced = || {
        requests
            .iter()
            .filter(|request| matches!(request.op, Op::Keep { fence: Some(_), .. }))
    };
    let reads_mark = acquires || mark.is_some();
    let keys = requests.len() + usize::from(reads_mark) + fenced().count();

    let mut cmd = Cmd::with_capacity(12 + requests.len() * 5, 192 + requests.len() * 128);
    if with_source {
        cmd.arg("EVAL").arg(SOURCE);
    } else {
        cmd.arg("EVALSHA").arg(SCRIPT.get_hash());
    }
    cmd.arg(keys);
    for request in requests {
        write_parts(&mut cmd, &[&names.prefix, &request.key]);
    }
    if reads_mark {
        cmd.arg(names.mark(&requests[0].key));
    }
    for request in fenced() {
        cmd.arg(names.fence(&request.key));
    }

    let mut side_key = requests.len() + usize::from(reads_mark);
    let letters = requests.iter().map(|request| letter(request.op));
    cmd.arg(if reads_mark { side_key } else { 0 })
        .arg(u8::from(names.cluster))
        .arg(Vec::from_iter(letters.chain(mark.map(|_| b'M'))))
        .arg(names.stem(&requests[0].key));
    for request in requests {
        encode_request(&mut cmd, request, names, &mut side_key);
    }
    if let Some(below) = mark {
        cmd.arg("").arg("").arg(below);
    }
    cmd
}

fn letter(op: Op) -> u8 {
    match op {
        Op::Acquire {
            approach, floor, ..
        } => {
            let letter = match approach {
                Approach::Try => b't',
                Approach::Pick { leads: true } => b'l',
                Approach::Pick { leads: false } => b'p',
                Approach::Queue(Courtesy::Fresh) => b'f',
                Approach::Queue(Courtesy::Owed) => b'o',
                Approach::Queue(Courtesy::Paid) => b'd',
            };
            if floor == Millis::ZERO {
                letter
            } else {
                letter.to_ascii_uppercase()
            }
        }
        Op::Keep { .. } => b'K',
        Op::Release(Parting::Plain) => b'r',
        Op::Release(_) => b'R',
        Op::Inspect => b'I',
    }
}

fn encode_request(cmd: &mut Cmd, request: &Request, names: &Names, side_key: &mut usize) {
    let seq = request.rank();
    match &request.token {
        Token::Own(number) => write_parts(
            cmd,
            &[&names.client, "/", itoa::Buffer::new().format(*number)],
        ),
        Token::Text(text) => cmd.write_arg(text.as_bytes()),
    }
    match request.op {
        Op::Acquire {
            mode,
            ttl,
            floor: Millis(floor),
            head_start: Millis(head_start),
            ..
        } => {
            cmd.arg(ttl.0);
            // In the form of an entry, which the quick path stores as it is.
            cmd.write_arg_fmt(format_args!(
                "h {seq} {} 1 {floor} {head_start} 0",
                limit(mode)
            ));
        }
        Op::Keep {
            ttl,
            floor,
            usage,
            fence,
        } => {
            cmd.arg(ttl.0);
            let (limit, count) = usage.map_or((0, 0), |(mode, count)| (limit(mode), count));
            *side_key += usize::from(fence.is_some());
            let (counter, at_least) = fence.map_or((0, 0), |at_least| (*side_key, at_least));
            cmd.write_arg_fmt(format_args!(
                "{seq} {limit} {count} {} {counter} {at_least}",
                floor.0
            ));
        }
        Op::Release(Parting::Plain) => {}
        Op::Release(Parting::AfterFloor) => _ = cmd.arg("").arg("f"),
        Op::Release(Parting::Unused) => _ = cmd.arg("").arg("u"),
        Op::Release(Parting::Evicted) => _ = cmd.arg("").arg("e"),
        Op::Inspect => _ = cmd.arg("").arg(""),
    }
}

fn write_parts(cmd: &mut Cmd, parts: &[&str]) {
    let mut arg = cmd.writer_for_next_arg();
    for part in parts {
        // Writing to memory cannot fail.
        _ = arg.write_all(part.as_bytes());
    }
}

fn limit(mode: Mode) -> i64 {
    match mode {
        Mode::Exclusive => 0,
        Mode::Shared => -1,
        Mode::Permits(permits) => permits.get().into(),
    }
}

/// One result for each of `requests`.
pub(super) fn decode(
    requests: &[Request],
    value: &Value,
) -> impl Iterator<Item = Result<Reply, Cause>> {
    let nth = move |at: usize| match value {
        Value::Array(replies) => decode_reply(replies.get(at).unwrap_or(&Value::Nil)),
        other => decode_reply(other),
    };
    requests.iter().enumerate().map(move |(at, request)| {
        if request.mark {
            nth(requests.len())?;
        }
        nth(at)
    })
}

fn decode_reply(value: &Value) -> Result<Reply, Cause> {
    use Value::{Array, BulkString, Int};
    let millis = |left: i64| left.try_into().ok().map(Millis);
    let refused = |text: String| Err(Arc::new(Refused(text)) as Cause);
    let unexpected = || refused(format!("unexpected reply {value:?}"));
    Ok(match value {
        Int(1) => Reply::Held {
            rivals: 0,
            fence: None,
        },
        Int(2) => Reply::Released {
            foreign_waiters: false,
        },
        Int(3) => Reply::Gone,
        Int(4) => Reply::Stale,
        Int(5) => Reply::Skipped,
        Int(6) => Reply::StandBack,
        Int(7) => Reply::Released {
            foreign_waiters: true,
        },
        Value::ServerError(error) => return refused(error.to_string()),
        Array(items) => match items.as_slice() {
            [BulkString(kind), rest @ ..] => match (kind.as_slice(), rest) {
                (b"held", &[Int(rivals)]) => Reply::Held {
                    rivals: rivals as u32,
                    fence: None,
                },
                (b"held", &[Int(rivals), Int(fence)]) => Reply::Held {
                    rivals: rivals as u32,
                    fence: Some(fence as u64),
                },
                (b"refused", &[Int(left), Int(foreign)]) => Reply::Refused {
                    left: millis(left),
                    foreign: foreign == 1,
                },
                (b"found", [Int(left), Int(waiters), holders @ ..]) => Reply::Found(Snapshot {
                    holders: holders.chunks(2).filter_map(decode_holder).collect(),
                    left: millis(*left),
                    waiters: *waiters as usize,
                }),
                (b"error", [BulkString(text)]) => {
                    return refused(String::from_utf8_lossy(text).into());
                }
                _ => return unexpected(),
            },
            _ => return unexpected(),
        },
        _ => return unexpected(),
    })
}

fn decode_holder(pair: &[Value]) -> Option<(String, bool)> {
    let [Value::BulkString(token), Value::Int(shared)] = pair else {
        return None;
    };
    Some((String::from_utf8_lossy(token).into(), *shared == 1))
}

/// Reads `<news> <token number> <request number> <key>`.
pub(super) fn decode_message(payload: &[u8], names: &Names) -> Option<Message> {
    let mut words = str::from_utf8(payload).ok()?.splitn(4, ' ');
    let (news, token, seq) = (
        words.next()?,
        words.next()?.parse().ok()?,
        words.next()?.parse().ok()?,
    );
    let news = match news {
        "g" => News::Granted { seq },
        "s" => News::StandBack,
        _ => News::Changed,
    };
    let key = words.next()?.strip_prefix(&names.prefix)?.into();
    Some(Message { key, token, news })
}
