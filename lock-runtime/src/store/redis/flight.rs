//! One round trip to one primary: a batch of requests, and one `WAIT` for them all.

use std::ops::Range;
use std::sync::Arc;

use redis::cluster_routing::{Route, SingleNodeRoutingInfo, Slot, SlotAddr};
use redis::{ErrorKind, Pipeline, RedisError, RedisResult, ServerErrorKind, Value};

use super::link::Link;
use super::{Shared, script};
use crate::protocol::{Cause, Fate, Op, Outcome, Replicas, Request};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Acks {
    NotNeeded,
    Await,
    /// They are needed, but this flight must not wait behind a slow replica.
    Forgo,
}

pub(super) struct Flight {
    pub(super) link: Link,
    pub(super) shared: Arc<Shared>,
    pub(super) requests: Arc<Vec<Request>>,
    pub(super) acks: Acks,
}

impl Flight {
    /// One outcome for each request, or the one failure of them all.
    pub(super) async fn fly(mut self) -> Result<Vec<Outcome>, (Cause, Fate)> {
        // A cluster refuses a script whose keys span slots.
        let width = if self.shared.names.cluster {
            1
        } else {
            self.requests.len()
        };
        let starts = (0..self.requests.len()).step_by(width);
        let scripts: Vec<_> = starts.map(|start| start..start + width).collect();
        let (mut values, mut replicas) = self.exchange(&scripts, false).await.map_err(failure)?;

        let unknown = |value: &Value| matches!(value, Value::ServerError(error) if error.kind() == Some(ServerErrorKind::NoScript));
        if values.iter().any(unknown) {
            let again = scripts
                .iter()
                .zip(&values)
                .filter(|(_, value)| unknown(value));
            let again: Vec<_> = again.map(|(script, _)| script.clone()).collect();
            let (answers, acknowledged) = self.exchange(&again, true).await.map_err(failure)?;
            for (value, answer) in values
                .iter_mut()
                .filter(|value| unknown(value))
                .zip(answers)
            {
                *value = answer;
            }
            if replicas != Replicas::Unacknowledged {
                replicas = acknowledged;
            }
        }

        let results = scripts.into_iter().zip(&values);
        let results =
            results.flat_map(|(script, value)| script::decode(&self.requests[script], value));
        let mut outcomes = Vec::with_capacity(self.requests.len());
        outcomes.extend(results.map(|result| match result {
            Ok(reply) => Outcome::Replied(reply, replicas),
            Err(cause) => Outcome::Failed(cause, Fate::Over),
        }));
        Ok(outcomes)
    }

    pub(super) fn route(&self) -> SingleNodeRoutingInfo {
        if self.shared.names.cluster {
            let slot: Slot = self.shared.names.slot(&self.requests[0].key);
            SingleNodeRoutingInfo::SpecificNode(Route::with_slot(slot, SlotAddr::Master))
        } else {
            SingleNodeRoutingInfo::Random
        }
    }

    async fn exchange(
        &mut self,
        scripts: &[Range<usize>],
        load: bool,
    ) -> RedisResult<(Vec<Value>, Replicas)> {
        let route = self.route();
        let mut values = match self
            .link
            .run(self.pipeline(scripts, load, false), route)
            .await
        {
            Ok(values) => values,
            Err(error) => {
                // A lone request follows its key to the node that is taking over the slot.
                let Some(route) = ask_route(&error).filter(|_| self.requests.len() == 1) else {
                    return Err(error);
                };
                let values = self
                    .link
                    .run(self.pipeline(scripts, load, true), route)
                    .await?;
                values.into_iter().skip(1).step_by(2).collect()
            }
        };
        let wanted = i64::from(self.shared.options.replica_acks);
        let replicas = match (self.acks, values.last()) {
            (Acks::NotNeeded, _) => Replicas::NotNeeded,
            (Acks::Await, Some(&Value::Int(acks))) if acks >= wanted => Replicas::Acknowledged,
            _ => Replicas::Unacknowledged,
        };
        values.truncate(scripts.len());
        Ok((values, replicas))
    }

    fn pipeline(&self, scripts: &[Range<usize>], load: bool, asking: bool) -> Pipeline {
        let Shared { names, options, .. } = &*self.shared;
        let mut pipeline = Pipeline::with_capacity(scripts.len() + 2);
        let mut add = |cmd| {
            if asking {
                pipeline.cmd("ASKING");
            }
            pipeline.add_command(cmd);
        };
        for (at, script) in scripts.iter().enumerate() {
            add(script::encode(
                &self.requests[script.clone()],
                names,
                load && at == 0,
            ));
        }
        if self.acks == Acks::Await {
            // A repeated release writes nothing, and WAIT covers only what its own connection wrote.
            if let Some(release) = self
                .requests
                .iter()
                .find(|request| matches!(request.op, Op::Release(_)))
            {
                add(redis::cmd("SET")
                    .arg(names.scratch(&release.key))
                    .arg("")
                    .arg("PX")
                    .arg(1)
                    .take());
            }
            let limit = (options.timeout / 2).as_millis().max(1) as u64;
            add(redis::cmd("WAIT")
                .arg(options.replica_acks)
                .arg(limit)
                .take());
        }
        pipeline
    }
}

pub(super) fn is_slot_move(cause: &Cause) -> bool {
    cause.downcast_ref().and_then(ask_route).is_some()
}

fn ask_route(error: &RedisError) -> Option<SingleNodeRoutingInfo> {
    let (node, _) = error
        .redirect_node()
        .filter(|_| error.kind() == ErrorKind::Server(ServerErrorKind::Ask))?;
    let (host, port) = node.rsplit_once(':')?;
    Some(SingleNodeRoutingInfo::ByAddress {
        host: host.to_owned(),
        port: port.parse().ok()?,
    })
}

fn failure(error: RedisError) -> (Cause, Fate) {
    let fate = match error.kind() {
        ErrorKind::Server(_) | ErrorKind::Extension | ErrorKind::ClusterConnectionNotFound => {
            Fate::Over
        }
        _ => Fate::Unknown,
    };
    (Arc::new(error), fate)
}
