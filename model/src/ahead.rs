//! Decodes a trace on one thread while another takes its events.

use std::convert::Infallible;
use std::sync::mpsc::sync_channel;

use crate::{Event, Selection, Trace};

/// A batch stays in the CPU's cache, and is still worth waking a thread for.
const EVENTS_IN_A_BATCH: usize = 2048;
const BATCHES_AHEAD: usize = 8;

impl Trace {
    /// [`Self::for_each_selected`], for a visitor that takes longer than the decoding.
    pub fn read_ahead(&self, selection: &Selection, mut visit: impl FnMut(&Event)) {
        let Ok(()) = self.try_read_ahead::<Infallible>(selection, |event| {
            visit(event);
            Ok(())
        });
    }

    /// [`Self::read_ahead`], until the first error.
    pub fn try_read_ahead<E>(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(&Event) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.reading_threads < 2 {
            return self.try_read(selection, visit);
        }
        let (sender, batches) = sync_channel(BATCHES_AHEAD);
        let decode = move || {
            let mut batch = Vec::with_capacity(EVENTS_IN_A_BATCH);
            // Sending fails once the visitor has, and that ends the reading.
            self.try_read(selection, |event| {
                batch.push(*event);
                if batch.len() < EVENTS_IN_A_BATCH {
                    return Ok(());
                }
                sender.send(std::mem::replace(&mut batch, Vec::with_capacity(EVENTS_IN_A_BATCH)))
            })
            .and_then(|()| sender.send(batch))
            .is_ok()
        };
        std::thread::scope(|scope| match std::thread::Builder::new().spawn_scoped(scope, decode) {
            Ok(_) => batches.into_iter().try_for_each(|batch| batch.iter().try_for_each(&mut visit)),
            Err(_) => self.try_read(selection, &mut visit),
        })
    }
}
