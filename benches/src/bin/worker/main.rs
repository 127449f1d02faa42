//! Drives the Rust contenders. [`lock_bench::protocol`] describes the lines it reads and writes.

mod ours;
mod peers;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use lock_bench::board::{Board, Call};
use lock_bench::contender::Contender;
use lock_bench::protocol::Setup;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncTypedCommands, IntoConnectionInfo};
use tokio::runtime::Builder;

struct Worker {
    setup: Setup,
    board: Board,
    /// For the hand-written lock.
    redis: MultiplexedConnection,
    /// For the body, which must not wait for other bodies' replies.
    data: MultiplexedConnection,
    client: &'static lock_runtime::Client,
    peers: peers::Peers,
}

/// When the body began, or `None` if the wait ran out.
type Began = Option<Instant>;

fn main() -> Result<()> {
    let mut requests = std::io::stdin().lines();
    let setup = Setup::parse(&requests.next().context("no request")??)?;
    let mut builder = if setup.current_thread {
        Builder::new_current_thread()
    } else {
        Builder::new_multi_thread()
    };
    let runtime = builder.enable_all().build()?;
    let worker = &*Box::leak(Box::new(runtime.block_on(Worker::open(setup))?));
    println!();
    for request in requests {
        let request = request?;
        let ["run", contender, millis] = Vec::from_iter(request.split('\t'))[..] else {
            bail!("unknown request {request:?}");
        };
        let deadline = Instant::now() + Duration::from_millis(millis.parse()?);
        let (cycles, timeouts) = runtime.block_on(worker.run(contender.parse()?, deadline))?;
        println!("{cycles}\t{timeouts}");
    }
    Ok(())
}

impl Worker {
    async fn open(setup: Setup) -> Result<Self> {
        let url = format!("redis://{}", setup.address);
        let open = |no_delay| {
            let tcp = TcpSettings::default().set_nodelay(no_delay);
            redis::Client::open((*url).into_connection_info()?.set_tcp_settings(tcp))
        };
        let (redis, data) = (open(setup.no_delay)?, open(true)?);
        Ok(Self {
            board: Board::open(&setup.board)?,
            redis: redis.get_multiplexed_async_connection().await?,
            data: data.get_multiplexed_async_connection().await?,
            client: ours::connect(&url, &setup).await?,
            peers: peers::Peers::new(redis),
            setup,
        })
    }

    async fn run(&'static self, contender: Contender, deadline: Instant) -> Result<(u64, u64)> {
        let ids = (self.setup.first_task..).take(self.setup.tasks);
        let tasks = Vec::from_iter(ids.map(|id| tokio::spawn(self.task(contender, id, deadline))));
        let mut all = (0, 0);
        for task in tasks {
            let (cycles, timeouts) = task.await??;
            all = (all.0 + cycles, all.1 + timeouts);
        }
        Ok(all)
    }

    async fn task(&self, contender: Contender, id: usize, deadline: Instant) -> Result<(u64, u64)> {
        let (mut cycles, mut timeouts) = (0, 0);
        let mut asked = Instant::now();
        for turn in (id..).step_by(self.setup.all_tasks) {
            let began = self.cycle(contender, self.board.call(turn)).await?;
            let ended = Instant::now();
            self.board.record_wait(began.unwrap_or(ended) - asked);
            timeouts += u64::from(began.is_none());
            if ended >= deadline {
                break;
            }
            cycles += u64::from(began.is_some());
            asked = ended;
        }
        Ok((cycles, timeouts))
    }

    async fn cycle(&self, contender: Contender, call: Call) -> Result<Began> {
        match contender {
            Contender::Attribute => self.with_attribute(call).await,
            Contender::Client => self.with_client(call).await,
            Contender::ByHand => self.by_hand(call).await,
            Contender::Rslock => self.with_rslock(call).await,
            Contender::Unlocked => self.body(call).await,
            _ => bail!("{contender} is not written in Rust"),
        }
    }

    async fn body(&self, call: Call) -> Result<Began> {
        let began = Instant::now();
        self.board.enter(call);
        let spin = Duration::from_micros(self.setup.spin_us);
        while !spin.is_zero() && began.elapsed() < spin {}
        if self.setup.get_and_set {
            let (mut redis, stock) = (self.data.clone(), format!("stock:{}", call.key));
            let count = redis.get_int(&stock).await?.unwrap_or(0);
            redis.set(&stock, count + 1).await?;
        }
        self.board.leave(call);
        Ok(Some(began))
    }
}
