//! What the collector keeps about GPUs besides their work: devices, clock samples, and how far work has been read.

use cutrace_ffi::wire::gpu::{ClockSample, DEVICE_ATTRIBUTES, Device};
use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::wire::record::{Asked, CudaCall, from_fields};

use super::ring::Heard;
use crate::store::notes::{self, Note};

pub fn clock_note(image: u32, ticks: u64, fields: &[u64]) -> Note {
    let ClockSample { clock, nanos, width } = from_fields(fields);
    Note::GpuClock { image, clock, nanos, ticks, width }
}

pub fn device_note(image: u32, fields: &[u64]) -> Note {
    let device: Device = from_fields(fields);
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let uuid = [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex(&device.uuid[part])).join("-");
    let attributes = DEVICE_ATTRIBUTES.iter().zip(device.attributes).filter(|&(_, value)| value >= 0);
    Note::GpuDevice {
        image,
        ordinal: device.ordinal as u32,
        gpu: notes::Gpu {
            name: String::from_utf8_lossy(&device.name).split('\0').next().unwrap_or_default().into(),
            uuid: (device.uuid != [0; 16]).then_some(uuid),
            memory_bytes: device.memory_bytes,
            attributes: attributes.map(|(&(name, _), value)| (name.into(), value.into())).collect(),
        },
    }
}

/// When the call returned, if it has submitted work.
pub fn submitted_at(ticks: u64, fields: &[u64]) -> Option<u64> {
    let call: CudaCall = from_fields(fields);
    let submits = matches!(
        Asked::from_number(call.asked)?,
        Asked::Launch | Asked::Copy | Asked::Memset | Asked::GraphLaunch
    );
    (submits && call.result == 0).then(|| ticks.wrapping_add(call.duration))
}

/// How far an image's work has been read. Its notices come from several threads, and so in any order.
#[derive(Default)]
pub struct Progress {
    timing_started: u64,
    timing_stopped: u64,
    all_read_before: u64,
}

impl Progress {
    pub fn observe(&mut self, notice: &Heard) {
        let ticks = match notice.kind {
            NoticeKind::CuptiStarted | NoticeKind::EventTimingStarted => &mut self.timing_started,
            NoticeKind::CuptiHandedOver => &mut self.timing_stopped,
            NoticeKind::GpuWorkRead => &mut self.all_read_before,
            _ => return,
        };
        *ticks = notice.ticks.max(*ticks);
    }

    pub fn may_have_missed(&self, submitted_at: u64) -> bool {
        self.timing_started >= self.timing_stopped.max(1) && self.all_read_before < submitted_at
    }
}
