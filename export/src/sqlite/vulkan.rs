//! The tables of Vulkan's calls, command buffers, queues and devices. Its spans are a flat kind.

use std::collections::BTreeMap;

use anyhow::Result;
use cutrace_model::{ApiCall, Event, FIRST_DEVICE, GpuId, GpuWork, Label, NameId, Request};

use super::ids::Ids;
use super::rows::{Destination, Inserter, cut, insert, insert_into};

pub struct Tables<'a> {
    calls: Inserter<'a>,
    command_buffers: Inserter<'a>,
    /// By globalPid and id. A join must find one row, so the last name stays.
    queue_names: BTreeMap<(i64, u64), NameId>,
    /// By globalPid and ordinal.
    used_devices: BTreeMap<(i64, u32), GpuId>,
}

fn unless_zero(number: u64) -> Option<i64> {
    (number != 0).then_some(number as i64)
}

impl<'a> Tables<'a> {
    pub fn new(database: &'a dyn Destination) -> Result<Self> {
        Ok(Self {
            calls: insert_into(database, "CUTRACE_VULKAN_CALLS")?,
            command_buffers: insert_into(database, "CUTRACE_VULKAN_COMMAND_BUFFERS")?,
            queue_names: BTreeMap::new(),
            used_devices: BTreeMap::new(),
        })
    }

    pub fn call(&mut self, ids: &mut Ids, event: &Event, call: &ApiCall) -> Result<()> {
        let bytes =
            if let Some(Request::Allocation { bytes }) = call.request { Some(bytes as i64) } else { None };
        insert! {
            self.calls, event.start.0, event.end.map(|end| end.0), ids.global_tid(event.thread), ids.name(call.name),
            event.end.map(|_| call.code()), unless_zero(call.correlation), call.stream.map(|queue| queue as i64), bytes, cut(event),
        }
    }

    pub fn command_buffer(
        &mut self,
        ids: &mut Ids,
        event: &Event,
        work: &GpuWork,
        name: NameId,
    ) -> Result<()> {
        let process = ids.global_pid_of(event.thread);
        self.used_devices.insert((process, work.device), work.gpu);
        insert! {
            self.command_buffers, event.start.0, event.end.map(|end| end.0), process, ids.name(name), unless_zero(work.correlation),
            work.gpu.0, work.device, work.context as i64, work.stream as i64, work.error_bound.map(|bound| bound as i64),
        }
    }

    pub fn name_queue(&mut self, ids: &Ids, event: &Event, label: &Label) {
        self.queue_names.insert((ids.global_pid_of(event.thread), label.id), label.name);
    }

    /// Returns the GPUs that its rows refer to.
    pub fn finish(self, database: &dyn Destination, ids: &mut Ids) -> Result<Vec<GpuId>> {
        let mut table = insert_into(database, "CUTRACE_VULKAN_QUEUES")?;
        for ((process, queue), name) in self.queue_names {
            insert!(table, process, queue as i64, ids.name(name))?;
        }
        let gpus = &ids.trace.gpus;
        let described = (gpus.devices().filter(|&(_, ordinal)| ordinal >= FIRST_DEVICE))
            .map(|(image, ordinal)| ((ids.global_pid(image), ordinal), gpus.id_of(image, ordinal)));
        let all: Vec<_> = described.chain(self.used_devices).collect();
        let mut table = insert_into(database, "CUTRACE_VULKAN_DEVICES")?;
        // An exec keeps the globalPid, and a join must still find one row.
        for ((process, ordinal), gpu) in BTreeMap::from_iter(all.iter().copied()) {
            insert!(table, process, ordinal, gpu.0)?;
        }
        Ok(all.into_iter().map(|(_, gpu)| gpu).collect())
    }
}
