//! Finds a Redis for an example, and connects to it.

use std::time::Duration;
use std::{env, fmt, io};

use anyhow::{Context, Result, bail};
use lock_runtime::Config;
use lock_testkit::Server;
use redis::aio::{ConnectionManager, ConnectionManagerConfig};

pub const MEMORY_URL: &str = "memory://";

/// Generous, because the examples crowd many processes onto one machine.
pub const TIMEOUT: Duration = Duration::from_secs(5);

pub enum Backend {
    Given(String),
    Throwaway(Box<Server>),
    Memory,
}

impl Backend {
    /// The server in `REDIS_URL`, else a throwaway `redis-server`, else this process's memory.
    pub fn find() -> Result<Self> {
        match env::var("REDIS_URL") {
            Ok(url) if url == MEMORY_URL => Ok(Self::Memory),
            Ok(url) => Ok(Self::Given(url)),
            Err(_) => match Server::builder().try_start() {
                Ok(server) => Ok(Self::Throwaway(server.into())),
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::Memory),
                Err(error) => Err(error.into()),
            },
        }
    }

    /// Like [`find`](Self::find), for an example that cannot do without Redis.
    pub fn find_redis() -> Result<Self> {
        match Self::find()? {
            Self::Memory => bail!(
                "this example needs Redis 6.2 or later: set REDIS_URL, or put redis-server on PATH \
                 (`apt install redis-server`, `brew install redis`)"
            ),
            redis => Ok(redis),
        }
    }

    pub fn url(&self) -> String {
        match self {
            Self::Given(url) => url.clone(),
            Self::Throwaway(server) => server.url(),
            Self::Memory => MEMORY_URL.into(),
        }
    }

    pub fn lock_config(&self) -> Config {
        Config::new(self.url()).timeout(TIMEOUT)
    }

    /// A client for the example's own data.
    pub fn client(&self) -> Result<redis::Client> {
        redis::Client::open(self.url()).context("REDIS_URL must name a single Redis server")
    }

    /// A connection for the example's own data.
    pub async fn connect(&self) -> Result<ConnectionManager> {
        let config = ConnectionManagerConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT))
            .set_number_of_retries(1);
        let connection = ConnectionManager::new_with_config(self.client()?, config);
        connection.await.context("cannot connect to Redis")
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            // The URL may hold a password.
            Self::Given(_) => "the server in REDIS_URL",
            Self::Throwaway(_) => "a throwaway redis-server",
            Self::Memory => {
                "memory://, in one process (install redis-server or set REDIS_URL for more)"
            }
        })
    }
}

/// A name that no other run uses.
pub fn unique_name(example: &str) -> String {
    format!("{example}-{:08x}", fastrand::u32(..))
}
