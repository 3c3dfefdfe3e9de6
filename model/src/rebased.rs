//! Makes a trace's times count from its start. Those of an export of Nsight Systems count from long before.

use crate::reading::{EventSource, Reading};
use crate::trace::Origin;
use crate::{Detail, Event, Filter, GpuWork, Metadata, Nanos, Trace};

fn move_back(time: &mut Nanos, by: Nanos) {
    time.0 = time.0.saturating_sub(by.0);
}

/// The events of `source`, each earlier by `zero`.
struct Rebased {
    source: Box<dyn EventSource>,
    zero: Nanos,
}

impl EventSource for Rebased {
    fn read(&self, metadata: &Metadata, reading: Reading, visit: &mut dyn FnMut(&Event)) {
        let in_file = |time: Nanos| Nanos(time.0.saturating_add(self.zero.0));
        let time = reading.time.map(|(start, end)| (in_file(start), in_file(end)));
        self.source.read(metadata, Reading { time, ..reading }, &mut |event| {
            let mut event = *event;
            for time in [&mut event.start].into_iter().chain(&mut event.end) {
                move_back(time, self.zero);
            }
            if let Detail::GpuWork(GpuWork { launch: Some(launch), .. }) = &mut event.detail {
                move_back(&mut launch.start, self.zero);
                move_back(&mut launch.end, self.zero);
            }
            visit(&event);
        });
    }

    fn size(&self) -> u64 {
        self.source.size()
    }

    fn file_bytes(&self) -> u64 {
        self.source.file_bytes()
    }

    fn can_seek(&self) -> bool {
        self.source.can_seek()
    }

    fn flaws(&self, metadata: &Metadata) -> Vec<String> {
        self.source.flaws(metadata)
    }
}

impl Trace {
    /// The same trace and the same [`Self::filter`], with every time counted from [`Metadata::start`].
    /// [`Metadata::zero_in_file`] then says by how much they have moved.
    pub fn counted_from_start(mut self) -> Self {
        let zero = self.start;
        self.origin = match self.origin {
            Origin::Other(source) if zero != Nanos(0) => {
                self.metadata.rebase(zero);
                if let Some(filter) = &mut self.filter {
                    filter.rebase(zero);
                }
                Origin::Other(Box::new(Rebased { source, zero }))
            }
            origin @ (Origin::Recorded(_) | Origin::Other(_)) => origin,
        };
        self
    }
}

impl Metadata {
    fn rebase(&mut self, zero: Nanos) {
        let times = [&mut self.start, &mut self.duration]
            .into_iter()
            .chain(
                self.images.iter_mut().flat_map(|image| [&mut image.start].into_iter().chain(&mut image.end)),
            )
            .chain(self.diagnostics.iter_mut().map(|entry| &mut entry.time))
            .chain(self.window.closed.as_mut().map(|closed| &mut closed.0));
        for time in times {
            move_back(time, zero);
        }
        if self.start_time().is_some() {
            self.session.start_unix_nanos = self.session.start_unix_nanos.saturating_add(zero.0);
        }
        self.system_clock_nanos = self.system_clock_nanos.saturating_add_signed(zero.0);
        self.zero_in_file = zero;
    }
}

impl Filter {
    fn rebase(&mut self, zero: Nanos) {
        let instances = self.ranges.iter_mut().flat_map(|ranges| ranges.values_mut()).flatten();
        let times = [&mut self.start, &mut self.end]
            .into_iter()
            .chain(instances.flat_map(|(start, end)| [start, end]))
            .chain(self.submits.values_mut());
        for time in times {
            move_back(time, zero);
        }
    }
}
