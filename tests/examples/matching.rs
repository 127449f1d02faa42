use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use lock_testkit::{Server, Worker};
use serde::Deserialize;
use serde_json::json;

use crate::program::{complaint_of, example, example_on, example_without_redis, output_of};

const KM_PER_DEGREE: f64 = 111.2;
const NOBODY_FREE: &str = "no driver is free within 5 km";

#[derive(Clone, Debug, Deserialize)]
struct Ride {
    rider: String,
    driver: String,
    ticket: String,
}

/// Riders stand at longitude and latitude zero, and drivers on the equator to their east.
struct City(Server);

impl City {
    fn with_drivers(drivers: impl IntoIterator<Item = (impl AsRef<str>, f64)>) -> Self {
        let redis = Server::start();
        for (driver, km) in drivers {
            let longitude = (km / KM_PER_DEGREE).to_string();
            redis.run(&["GEOADD", "city:drivers", &longitude, "0", driver.as_ref()]);
        }
        Self(redis)
    }

    /// Each group of riders asks from a process of its own, which has exited when this returns.
    fn request_rides(&self, groups: &[Vec<String>]) -> Vec<Result<Ride, String>> {
        let start = |_| Worker::run(example_on("matching", &self.0.url()).args(["riders", "city"]));
        let workers = Vec::from_iter(groups.iter().map(start));
        workers.iter().for_each(|worker| worker.expect("ready"));
        for (worker, riders) in workers.iter().zip(groups) {
            let at = json!({ "longitude": 0, "latitude": 0 });
            worker.send(json!(Vec::from_iter(
                riders.iter().map(|rider| (rider, &at))
            )));
        }
        let answers = |mut worker: Worker| -> Vec<_> {
            assert!(worker.wait().success());
            serde_json::from_str(&worker.recv()).unwrap()
        };
        workers.into_iter().flat_map(answers).collect()
    }

    fn request_ride(&self, rider: &str) -> Result<Ride, String> {
        self.request_rides(&[vec![rider.into()]]).remove(0)
    }

    fn end(&self, rider: &str, ticket: &str) -> Command {
        let mut command = example_on("matching", &self.0.url());
        command.args(["end", "city", rider, ticket]);
        command
    }

    fn routes(&self) -> BTreeMap<String, String> {
        self.0.query(&["HGETALL", "city:routes"])
    }

    fn taken_drivers(&self) -> usize {
        self.0.keys("LOCK:city:driver:*").len()
    }
}

#[test]
fn two_hundred_riders_compete_for_fifty_drivers() {
    let near = Vec::from_iter((0..50).map(|n| (format!("near-{n}"), f64::from(n) * 0.1)));
    let far = (0..20).map(|n| (format!("far-{n}"), 5.1 + f64::from(n)));
    let city = City::with_drivers(near.iter().cloned().chain(far));
    let groups =
        [0, 1, 2, 3].map(|group| Vec::from_iter((0..50).map(|n| format!("rider-{group}-{n}"))));

    let answers = city.request_rides(&groups);

    let rides = Vec::from_iter(answers.iter().flatten());
    let refusals = Vec::from_iter(answers.iter().filter_map(|answer| answer.as_ref().err()));
    assert_eq!(rides.len(), 50);
    assert_eq!(refusals, [NOBODY_FREE; 150]);
    assert_eq!(
        BTreeSet::from_iter(rides.iter().map(|ride| &ride.driver)),
        BTreeSet::from_iter(near.iter().map(|(driver, _)| driver)),
    );
    let pairs = rides
        .iter()
        .map(|ride| (ride.rider.clone(), ride.driver.clone()));
    assert_eq!(city.routes(), pairs.collect());
    assert_eq!(city.taken_drivers(), 50);

    for ride in rides {
        output_of(&mut city.end(&ride.rider, &ride.ticket));
    }
    assert_eq!((city.taken_drivers(), city.routes().len()), (0, 0));
}

#[test]
fn the_nearest_free_driver_comes() {
    let city = City::with_drivers([("a", 3.0), ("b", 1.0), ("c", 2.0)]);
    let drivers =
        ["first", "second", "third"].map(|rider| city.request_ride(rider).unwrap().driver);
    assert_eq!(drivers, ["b", "c", "a"]);
}

#[test]
fn a_rider_with_no_driver_in_range_is_refused() {
    let city = City::with_drivers([("far", 6.0)]);
    assert_eq!(city.request_ride("rider").unwrap_err(), NOBODY_FREE);
}

#[test]
fn a_stale_ticket_does_not_end_the_next_ride() {
    let city = City::with_drivers([("only", 1.0)]);
    let first = city.request_ride("rider").unwrap();
    output_of(&mut city.end("rider", &first.ticket));
    city.request_ride("rider").unwrap();

    let complaint = complaint_of(&mut city.end("rider", &first.ticket));

    assert!(complaint.contains("already ended"), "{complaint}");
    assert_eq!((city.taken_drivers(), city.routes().len()), (1, 1));
}

#[test]
fn a_mangled_ticket_ends_nothing() {
    let city = City::with_drivers([("only", 1.0)]);
    let Ride { ticket, .. } = city.request_ride("rider").unwrap();

    let cut_short = (0..ticket.len())
        .step_by(7)
        .map(|length| ticket[..length].to_owned());
    let with_a_typo = ticket.char_indices().map(|(at, right)| {
        let wrong = if right == '1' { '2' } else { '1' };
        format!("{}{wrong}{}", &ticket[..at], &ticket[at + 1..])
    });
    for mangled in cut_short.chain(with_a_typo).chain([format!("{ticket}1")]) {
        let outcome = city.end("rider", &mangled).output().unwrap();
        assert_eq!(
            outcome.status.code(),
            Some(1),
            "{mangled} in place of {ticket}"
        );
        assert_eq!(
            (city.taken_drivers(), city.routes().len()),
            (1, 1),
            "{mangled}"
        );
    }

    output_of(&mut city.end("rider", &ticket));
    assert_eq!(city.taken_drivers(), 0);
}

#[test]
fn it_starts_a_server_of_its_own() {
    let report = output_of(&mut example("matching"));
    assert!(
        report.contains("50 got a ride, with 50 different drivers"),
        "{report}"
    );
}

#[test]
fn without_redis_it_says_how_to_get_it() {
    let complaint = complaint_of(&mut example_without_redis("matching"));
    assert!(complaint.contains("install redis"), "{complaint}");
}
