//! Runs jobs on several threads.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

static MOST_THREADS: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Limits the threads that open a trace, and the [`reading_threads`](crate::Trace::reading_threads) of each that is opened
/// later. Each thread takes memory, so this is for a process that has little.
pub fn limit_threads(most: usize) {
    MOST_THREADS.store(most.max(1), Relaxed);
}

/// One for each core that this process may use, up to the limit.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS.load(Relaxed))
}

/// The results of the jobs numbered below `count`, in order. Up to `threads` run at once, and they begin in order.
pub fn map_in_parallel<T: Send>(count: usize, threads: usize, job: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::with_capacity(count)));
    let work = || {
        while let Some(number) = Some(next.fetch_add(1, Relaxed)).filter(|&number| number < count) {
            let result = job(number);
            results.lock().push((number, result));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads.min(count) {
            // If no thread can be had, the others do its share.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    let mut results = results.into_inner();
    results.sort_unstable_by_key(|result| result.0);
    results.into_iter().map(|result| result.1).collect()
}
