//! How long a process is tried again and again.

use std::time::{Duration, Instant};

const USUAL_TIME: Duration = Duration::from_secs(5);
/// On a slow or crowded machine, few tries fit into the usual time. They then go on until there have been so many.
const LEAST_TRIES: u32 = 100;
const LONGEST_TIME: Duration = Duration::from_secs(25);

/// Yields the time that has passed, once for each try.
pub fn tries() -> impl Iterator<Item = Duration> {
    let began = Instant::now();
    (0..).map_while(move |count| {
        let limit = if count < LEAST_TRIES { LONGEST_TIME } else { USUAL_TIME };
        Some(began.elapsed()).filter(|&elapsed| elapsed < limit)
    })
}
