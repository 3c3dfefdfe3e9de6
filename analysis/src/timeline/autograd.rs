//! Gives a line of Python to the threads of PyTorch's backward pass.

use cutrace_model::ThreadId;
use hashbrown::HashMap;

use super::Timeline;
use super::python_track::{Stay, during};

impl Timeline<'_> {
    /// With a GPU, PyTorch runs the backward pass on threads of its own, which have no Python. They get the stack of the
    /// thread that waits for them, which is the one that has run the forward operators.
    pub(super) fn lend_stacks_to_autograd(&mut self) {
        let mut lenders = HashMap::<u32, (usize, ThreadId)>::new();
        for (thread, track) in self.threads().filter(|(_, track)| track.python.has_stacks()) {
            let forward = (track.sequenced.iter().filter(|operator| !operator.is_backward).count(), thread);
            let most = lenders.entry(self.process_of(thread)).or_insert(forward);
            *most = forward.max(*most);
        }
        for thread in (0..self.thread_tracks.len() as u32).map(ThreadId) {
            let Some(&(1.., lender)) = lenders.get(&self.process_of(thread)).filter(|most| most.1 != thread)
            else {
                continue;
            };
            let (track, lent) = (self.thread_track(thread), &self.thread_track(lender).python.stays);
            let mut stays = track.python.stays.clone();
            for operator in track.sequenced.iter().filter(|operator| operator.is_backward) {
                let (start, end) = (operator.start, operator.end);
                // A hook or a checkpointed layer runs Python there, and then says more.
                if during(&track.python.stays, start, end).is_empty() {
                    let cut =
                        |stay: &Stay| Stay { start: stay.start.max(start), end: stay.end.min(end), ..*stay };
                    stays.extend(during(lent, start, end).iter().map(cut));
                }
            }
            stays.sort_unstable_by_key(|stay| (stay.start, std::cmp::Reverse(stay.end)));
            stays.dedup_by(|later, kept| later.start < kept.end);
            self.thread_tracks[thread.0 as usize].python.stays = stays;
        }
    }
}
