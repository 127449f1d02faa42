//! Randomness that can be replayed.

/// Seeded from the variable `SEED`, or at random. A failing test shows the seed.
pub fn seeded() -> fastrand::Rng {
    let given = |seed: String| seed.parse().expect("SEED is not a number");
    let seed = std::env::var("SEED").map_or_else(|_| fastrand::u64(..), given);
    println!("SEED={seed}");
    fastrand::Rng::with_seed(seed)
}
