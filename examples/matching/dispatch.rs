//! Gives a rider the nearest free driver. A driver is taken for as long as their lock is held.

use std::time::Duration;

use lock_runtime::{Client, LockError, Ticket};
use redis::aio::ConnectionManager;
use redis::{AsyncTypedCommands, RedisError};
use serde::{Deserialize, Serialize};

const RADIUS_KM: u32 = 5;
const MOST_CANDIDATES: u32 = 1_000;
/// A driver whose ride is never ended is free again after this long.
const LONGEST_RIDE: Duration = Duration::from_secs(2 * 3600);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Position {
    pub longitude: f64,
    pub latitude: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Ride {
    pub rider: String,
    pub driver: String,
    /// Whoever has it can end the ride, from any process.
    pub ticket: String,
}

#[derive(Debug, thiserror::Error)]
pub enum DispatchError {
    #[error("no driver is free within {RADIUS_KM} km")]
    NobodyFree,
    #[error("this ticket's ride has already ended")]
    RideOver,
    #[error(transparent)]
    Lock(LockError),
    #[error(transparent)]
    Redis(#[from] RedisError),
}

impl From<LockError> for DispatchError {
    fn from(error: LockError) -> Self {
        match error {
            LockError::Busy { .. } => Self::NobodyFree,
            LockError::Lost { .. } => Self::RideOver,
            other => Self::Lock(other),
        }
    }
}

#[derive(Clone)]
pub struct Dispatch {
    pub city: String,
    pub locks: Client,
    pub redis: ConnectionManager,
}

impl Dispatch {
    pub async fn request_ride(
        &mut self,
        rider: String,
        at: Position,
    ) -> Result<Ride, DispatchError> {
        let mut drivers = self.drivers_near(at).await?;
        let keys = drivers
            .iter()
            .map(|driver| format!("{}:driver:{driver}", self.city));
        let claim = self
            .locks
            .lock_first(keys)
            .wait(Duration::ZERO)
            .lease(LONGEST_RIDE);
        let claim = claim.acquire().await?;
        let driver = drivers.swap_remove(claim.index());

        // Should this fail, `claim` is dropped and the driver is free again.
        self.redis.hset(self.routes_key(), &rider, &driver).await?;

        let ticket = claim.detach().await?.to_string();
        Ok(Ride {
            rider,
            driver,
            ticket,
        })
    }

    /// A ticket works once: it cannot free its driver from a later ride.
    pub async fn end_ride(&mut self, rider: &str, ticket: &Ticket) -> Result<(), DispatchError> {
        self.locks.release(ticket).await?;
        self.redis.hdel(self.routes_key(), rider).await?;
        Ok(())
    }

    pub async fn place_driver(&mut self, driver: &str, at: Position) -> Result<(), RedisError> {
        self.redis
            .geo_add(self.drivers_key(), (at.longitude, at.latitude, driver))
            .await?;
        Ok(())
    }

    pub async fn remove_city(&mut self) -> Result<(), RedisError> {
        self.redis
            .del(&[self.drivers_key(), self.routes_key()])
            .await?;
        Ok(())
    }

    /// Nearest first.
    async fn drivers_near(&mut self, at: Position) -> Result<Vec<String>, RedisError> {
        redis::cmd("GEOSEARCH")
            .arg(self.drivers_key())
            .arg(("FROMLONLAT", at.longitude, at.latitude))
            .arg(("BYRADIUS", RADIUS_KM, "km"))
            .arg(("ASC", "COUNT", MOST_CANDIDATES))
            .query_async(&mut self.redis)
            .await
    }

    /// A GEO set of the drivers' positions.
    fn drivers_key(&self) -> String {
        format!("{}:drivers", self.city)
    }

    /// The routing table, a hash from rider to driver.
    fn routes_key(&self) -> String {
        format!("{}:routes", self.city)
    }
}
