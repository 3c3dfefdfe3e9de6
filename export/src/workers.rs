//! Does jobs on other threads, and gives their results back in the order in which the jobs came.

use std::collections::VecDeque;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

type Job<T> = (Box<dyn FnOnce() -> T + Send>, Sender<T>);

pub struct Workers<T> {
    jobs: Sender<Job<T>>,
    /// The caller takes a job from here too, when it would otherwise wait.
    queue: Receiver<Job<T>>,
    pending: VecDeque<Receiver<T>>,
    most_pending: usize,
}

fn run<T>((job, result): Job<T>) {
    // Nobody wants it once the export has failed.
    let _ = result.send(job());
}

impl<T: Send + 'static> Workers<T> {
    /// `threads` counts the caller's. One caller cannot keep more than a few busy, so there are no more.
    pub fn new(threads: usize) -> Self {
        const MOST_THREADS: usize = 8;
        let ((jobs, queue), threads) = (unbounded::<Job<T>>(), threads.clamp(1, MOST_THREADS));
        for _ in 1..threads {
            let queue = queue.clone();
            // If no thread can be had, the caller does its share.
            let _ = std::thread::Builder::new().spawn(move || queue.into_iter().for_each(run));
        }
        Self { jobs, queue, pending: VecDeque::new(), most_pending: threads + 1 }
    }

    /// Returns the oldest result if too many jobs are under way.
    pub fn add(&mut self, job: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let (sender, result) = bounded(1);
        self.jobs.send((Box::new(job), sender)).expect("we hold the queue's other end");
        self.pending.push_back(result);
        if self.pending.len() > self.most_pending { self.take_oldest() } else { None }
    }

    /// The results of these jobs, which are done a few ahead of being asked for.
    pub fn results<J>(mut self, mut jobs: impl Iterator<Item = J>) -> impl Iterator<Item = T>
    where
        J: FnOnce() -> T + Send + 'static,
    {
        std::iter::from_fn(move || jobs.find_map(|job| self.add(job)).or_else(|| self.take_oldest()))
    }

    /// Waits for the oldest job, if there is any.
    pub fn take_oldest(&mut self) -> Option<T> {
        let result = self.pending.pop_front()?;
        while result.is_empty()
            && let Ok(job) = self.queue.try_recv()
        {
            run(job);
        }
        Some(result.recv().expect("a job does not panic"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_the_order_of_their_jobs_on_any_number_of_threads() {
        for threads in [1, 2, 64] {
            assert!(Workers::new(threads).results((0..1000).map(|number| move || number)).eq(0..1000));
        }
    }
}
