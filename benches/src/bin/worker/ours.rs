//! lock-runtime with its default options, through the attribute and through `Client`.

use anyhow::{Result, bail};
use lock_bench::board::Call;
use lock_bench::protocol::{CANDIDATES, Kind, Setup};
use lock_runtime::{Client, LockError, distributed_lock};

use crate::{Began, Worker};

pub async fn connect(url: &str, setup: &Setup) -> Result<&'static Client> {
    let client = lock_runtime::init(url).await?;
    if setup.kind == Kind::FirstFree && setup.first_task == 0 {
        for taken in 0..CANDIDATES - 1 {
            let guard = client
                .lock(format!("{}{taken}", setup.prefix))
                .acquire()
                .await?;
            let _ticket = guard.detach().await?;
        }
    }
    Ok(client)
}

impl Worker {
    pub async fn with_attribute(&self, call: Call) -> Result<Began> {
        match self.setup.kind {
            Kind::Transfer => self.transfer(call).await,
            Kind::ReadWrite if self.is_read(call) => self.read(call).await,
            Kind::Plain | Kind::ReadWrite => self.plain(call).await,
            Kind::Permits => self.permit(call).await,
            Kind::FirstFree => bail!("the attribute has no form of lock_first"),
        }
    }

    #[distributed_lock(key = "{self.setup.prefix}{call.key}", on_busy = Ok(None))]
    async fn plain(&self, call: Call) -> Result<Began> {
        self.body(call).await
    }

    #[distributed_lock(key = "{self.setup.prefix}{call.key}", shared, on_busy = Ok(None))]
    async fn read(&self, call: Call) -> Result<Began> {
        self.body(call).await
    }

    #[distributed_lock(key = "{self.setup.prefix}{call.key}", permits = self.permits(), on_busy = Ok(None))]
    async fn permit(&self, call: Call) -> Result<Began> {
        self.body(call).await
    }

    #[distributed_lock(
        keys = ["{self.setup.prefix}{call.key}", "{self.setup.prefix}{call.second_key}"],
        on_busy = Ok(None),
    )]
    async fn transfer(&self, call: Call) -> Result<Began> {
        self.body(call).await
    }

    pub async fn with_client(&self, call: Call) -> Result<Began> {
        let name = |key: i32| format!("{}{key}", self.setup.prefix);
        let one = || {
            self.client
                .lock(format_args!("{}{}", self.setup.prefix, call.key))
        };
        let lock = match self.setup.kind {
            Kind::Transfer => self.client.lock_all([call.key, call.second_key].map(name)),
            Kind::ReadWrite if self.is_read(call) => one().shared(),
            Kind::Plain | Kind::ReadWrite => one(),
            Kind::Permits => one().permits(self.permits()),
            Kind::FirstFree => self.client.lock_first((0..CANDIDATES).map(name)),
        };
        match lock.run(|_| self.body(call)).await {
            Err(LockError::Busy { .. }) => Ok(None),
            outcome => outcome?,
        }
    }

    fn is_read(&self, call: Call) -> bool {
        call.weight < self.board.capacity()
    }

    fn permits(&self) -> u32 {
        self.board.capacity() as u32
    }
}
