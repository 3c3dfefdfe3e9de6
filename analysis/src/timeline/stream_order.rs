//! What a trace says about the order of a GPU's work: the events that were recorded, and the waits.

use cutrace_model::{Detail, Event, Flat, GpuId, Nanos, SyncType, Trace};

#[derive(Clone, Copy)]
pub struct StreamOrder {
    pub time: Nanos,
    pub process: u32,
    pub gpu: GpuId,
    pub stream: u64,
    pub event: u64,
    pub correlation: u64,
    /// `None` for the recording of an event.
    pub sync_type: Option<SyncType>,
}

impl StreamOrder {
    pub(super) fn of(trace: &Trace, event: &Event) -> Option<Self> {
        let (device, stream, id, correlation, sync_type) =
            if let Detail::Flat(Flat::Synchronisation(wait)) = event.detail {
                (wait.device, wait.stream, wait.event, wait.correlation, Some(wait.sync_type))
            } else if let Detail::Flat(Flat::EventRecord(record)) = event.detail {
                (record.device, record.stream, record.event, record.correlation, None)
            } else {
                return None;
            };
        let (process, gpu) = (
            trace.process_of(event.thread).process,
            trace.gpus.id_of(trace.thread(event.thread).image, device),
        );
        Some(Self { time: event.start, process, gpu, stream, event: id, correlation, sync_type })
    }
}
