//! Riders in several processes compete for the nearest drivers, and no driver is given out twice.
//!
//! ```text
//! cargo run --example matching
//! ```
//!
//! The locking is in `dispatch.rs`.

#[path = "../common/mod.rs"]
mod common;
mod dispatch;

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use common::backend::{Backend, unique_name};
use common::workers::{Workers, this_program, work};
use dispatch::{Dispatch, DispatchError, Position, Ride};
use futures_util::future::try_join_all;
use lock_runtime::Client;

const DRIVERS: usize = 50;
const PROCESSES: usize = 4;
const RIDERS_PER_PROCESS: usize = 50;

/// A ride, or why there is none.
type Answer = Result<Ride, String>;

#[tokio::main]
async fn main() -> Result<()> {
    let backend = Backend::find_redis()?;
    let locks = Client::connect(backend.lock_config()).await?;
    let redis = backend.connect().await?;
    let dispatch = |city: &str| Dispatch {
        city: city.into(),
        locks,
        redis,
    };

    let args = Vec::from_iter(std::env::args().skip(1));
    match Vec::from_iter(args.iter().map(String::as_str))[..] {
        [] => demonstrate(&backend, dispatch(&unique_name("example:city"))).await,
        ["riders", city] => work(async |riders| request_rides(dispatch(city), riders).await).await,
        ["end", city, rider, ticket] => {
            Ok(dispatch(city).end_ride(rider, &ticket.parse()?).await?)
        }
        _ => bail!("usage: matching [riders <city> | end <city> <rider> <ticket>]"),
    }
}

/// All the riders ask at the same moment.
async fn request_rides(dispatch: Dispatch, riders: Vec<(String, Position)>) -> Result<Vec<Answer>> {
    let request = async |(rider, at)| match dispatch.clone().request_ride(rider, at).await {
        Ok(ride) => Ok(Ok(ride)),
        Err(refusal @ DispatchError::NobodyFree) => Ok(Err(refusal.to_string())),
        Err(failure) => Err(failure.into()),
    };
    try_join_all(riders.into_iter().map(request)).await
}

async fn demonstrate(backend: &Backend, mut dispatch: Dispatch) -> Result<()> {
    println!("Running on {backend}.");
    for number in 0..DRIVERS {
        dispatch
            .place_driver(&format!("driver-{number}"), somewhere_downtown())
            .await?;
    }

    let riders = Vec::from_iter(
        (0..PROCESSES * RIDERS_PER_PROCESS).map(|n| (format!("rider-{n}"), somewhere_downtown())),
    );
    println!(
        "{} riders in {PROCESSES} processes ask for {DRIVERS} drivers.",
        riders.len()
    );
    let answers = Workers::start(PROCESSES, backend, &["riders", &dispatch.city])?
        .run::<Vec<Answer>>(riders.chunks(RIDERS_PER_PROCESS))?;

    let rides = Vec::from_iter(answers.iter().flatten().flatten());
    let drivers: HashSet<_> = rides.iter().map(|ride| &ride.driver).collect();
    println!(
        "{} got a ride, with {} different drivers.",
        rides.len(),
        drivers.len()
    );
    println!(
        "{} were told: {}.",
        riders.len() - rides.len(),
        DispatchError::NobodyFree
    );
    ensure!(drivers.len() == rides.len(), "a driver was given out twice");

    // The processes that claimed the drivers have exited, and the claims still stand.
    for Ride { rider, ticket, .. } in &rides {
        let ended = this_program(backend, &["end", &dispatch.city, rider, ticket])?.status()?;
        ensure!(ended.success(), "cannot end the ride of {rider}");
    }
    println!(
        "Other processes ended the {} rides with their tickets.",
        rides.len()
    );
    Ok(dispatch.remove_city().await?)
}

/// A point in a square of about two kilometres.
fn somewhere_downtown() -> Position {
    Position {
        longitude: 126.97 + fastrand::f64() * 0.02,
        latitude: 37.56 + fastrand::f64() * 0.02,
    }
}
