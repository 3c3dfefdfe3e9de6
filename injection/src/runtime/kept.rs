//! The writer's side of [`cutrace_ffi::wire::kept`].
//!
//! Runs in any hook.

use core::sync::atomic::Ordering::{Relaxed, Release};

use cutrace_ffi::wire::kept::{KeptRange, MAX_KEPT_RANGES};
use cutrace_ffi::wire::record::Kind;
use cutrace_ffi::wire::session::Source;

use super::writer::Writer;

impl Writer<'_> {
    #[inline(always)]
    fn kept_count(self) -> usize {
        (self.thread.kept_count.get() as usize).min(MAX_KEPT_RANGES)
    }

    #[inline(always)]
    pub(super) fn set_kept_count(self, count: usize) {
        self.thread.kept_count.set(count as u32);
        self.thread.ring.header().kept_count.store(count as u32, Release);
    }

    /// Returns false if there is no room.
    #[inline(always)]
    pub fn keep(self, range: KeptRange) -> bool {
        let count = self.thread.kept_count.get() as usize;
        let Some(slot) = self.thread.ring.header().kept.get(count) else { return false };
        slot.store(range.0, Relaxed);
        self.set_kept_count(count + 1);
        true
    }

    /// Returns false unless that range is the last that was kept.
    #[inline(always)]
    pub fn forget_last_kept(self, domain: u16, depth: u32) -> bool {
        let at = (self.thread.kept_count.get() as usize).wrapping_sub(1);
        let last = self.thread.ring.header().kept.get(at);
        let is_last = last.is_some_and(|range| KeptRange(range.load(Relaxed)).is_at(domain, depth));
        if is_last {
            self.set_kept_count(at);
        }
        is_last
    }

    /// Returns false if that range was not kept.
    #[inline(always)]
    pub fn forget_kept(self, domain: u16, depth: u32) -> bool {
        let kept = &self.thread.ring.header().kept[..self.kept_count()];
        let Some(at) = kept.iter().rposition(|range| KeptRange(range.load(Relaxed)).is_at(domain, depth))
        else {
            return false;
        };
        for pair in kept[at..].windows(2) {
            pair[0].store(pair[1].load(Relaxed), Relaxed);
        }
        self.set_kept_count(kept.len() - 1);
        true
    }

    #[inline(always)]
    pub fn spill_kept(self) {
        if self.kept_count() != 0 {
            self.spill();
        }
    }

    #[cold]
    fn spill(self) {
        for range in &self.thread.ring.header().kept[..self.kept_count()] {
            if self.fields(Kind::KeptPush, 0, &KeptRange(range.load(Relaxed)).fields()).is_none() {
                self.thread.count_loss(Source::Nvtx);
            }
        }
        self.set_kept_count(0);
    }
}
