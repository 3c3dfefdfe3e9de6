//! The tables of work on the device, of its memory, and of the devices themselves.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rusqlite::types::ValueRef;

use super::ids::Ids;
use super::rows::{Destination, Inserter, NULL, insert, insert_into};
use cutrace_model::{
    Event, FIRST_DEVICE, Gpu, GpuId, GpuWork, ImageId, Kernel, MemoryKind, MemoryUse, Operation, Timing,
    WHOLE_GRAPH,
};

/// The export's number for a kind of memory. It counts from Pageable, and ends with Unknown.
fn memory_id(kind: MemoryKind) -> i64 {
    if kind == MemoryKind::Unknown { 7 } else { kind as i64 - 1 }
}

pub struct Tables<'a> {
    kernels: Inserter<'a>,
    copies: Inserter<'a>,
    memsets: Inserter<'a>,
    memory: Inserter<'a>,
    /// The row that is being made, and the same as it is inserted.
    values: Vec<Option<i64>>,
    row: Vec<ValueRef<'static>>,
    /// Each image with each ordinal that a row refers to.
    used_devices: BTreeSet<(ImageId, u32)>,
}

impl<'a> Tables<'a> {
    pub fn new(database: &'a dyn Destination) -> Result<Self> {
        // Columns that are not listed stay NULL.
        let insert_work = |table: &str, columns: &str| {
            let columns = format!(
                "start, end, deviceId, contextId, streamId, correlationId, globalPid, graphNodeId, cutraceApproximate, cutraceErrorNs, cutraceGpuId, {columns}"
            );
            let columns = Vec::from_iter(columns.split(',').map(str::trim));
            database.insert_columns(&format!("CUPTI_ACTIVITY_KIND_{table}"), &columns)
        };
        Ok(Self {
            kernels: insert_work(
                "KERNEL",
                "graphId, demangledName, shortName, mangledName, gridX, gridY, gridZ, blockX, blockY, blockZ, registersPerThread, \
                 staticSharedMemory, dynamicSharedMemory, localMemoryPerThread, localMemoryTotal, gridId, cutraceMeasured",
            )?,
            copies: insert_work(
                "MEMCPY",
                "bytes, copyKind, srcKind, dstKind, srcDeviceId, dstDeviceId, migrationCause, virtualAddress",
            )?,
            memsets: insert_work("MEMSET", "value, bytes, memKind")?,
            memory: insert_into(database, "CUDA_GPU_MEMORY_USAGE_EVENTS")?,
            values: Vec::new(),
            row: Vec::new(),
            used_devices: BTreeSet::new(),
        })
    }

    pub fn work(&mut self, ids: &mut Ids, event: &Event, work: &GpuWork) -> Result<()> {
        self.used_devices.insert((ids.trace.thread(event.thread).image, work.device));
        let (signed, values) = (u64::cast_signed, &mut self.values);
        values.clear();
        values.extend([
            Some(event.start.0),
            event.end.map(|end| end.0),
            Some(work.device.into()),
            Some(signed(work.context)),
            Some(signed(work.stream)),
            (work.correlation != 0).then_some(signed(work.correlation)),
            Some(ids.global_pid_of(event.thread)),
            work.graph_node.map(signed),
            Some((work.timing == Timing::Events).into()),
            work.error_bound.map(signed),
            Some(work.gpu.0.into()),
        ]);
        let mut add_kernel = |names: [i64; 3], kernel: Kernel| {
            let sizes = [
                kernel.registers,
                kernel.static_shared_bytes,
                kernel.dynamic_shared_bytes,
                kernel.local_bytes_per_thread,
            ];
            let numbers = kernel.grid.into_iter().chain(kernel.block).chain(sizes).map(i64::from);
            values.push(work.graph.map(signed));
            values.extend(
                names
                    .into_iter()
                    .chain(numbers)
                    .chain([kernel.local_bytes, kernel.grid_id].map(signed))
                    .map(Some),
            );
            values.push(kernel.is_measured.then_some(1));
        };
        let table = match work.operation {
            Operation::Kernel(kernel) => {
                add_kernel(
                    [ids.demangled(kernel.name), ids.base_name(kernel.name), ids.name(kernel.name)],
                    kernel,
                );
                &mut self.kernels
            }
            Operation::CommandBuffer { .. } => unreachable!("Vulkan has tables of its own"),
            // As a kernel, it counts as busy in every script, and only once.
            Operation::Graph => {
                add_kernel([ids.text(WHOLE_GRAPH); 3], Kernel::default());
                &mut self.kernels
            }
            Operation::Copy(copy) => {
                values.extend(
                    [
                        signed(copy.bytes),
                        copy.direction as i64,
                        memory_id(copy.source),
                        memory_id(copy.destination),
                    ]
                    .map(Some),
                );
                values.extend(copy.peers.map_or([NULL; 2], |peers| peers.map(|peer| Some(peer.into()))));
                let migration =
                    copy.migration.map(|moved| [moved.cause as i64, signed(moved.address)].map(Some));
                values.extend(migration.unwrap_or([NULL; 2]));
                &mut self.copies
            }
            Operation::Memset { bytes, value, memory } => {
                values.extend([value.into(), signed(bytes), memory_id(memory)].map(Some));
                &mut self.memsets
            }
        };
        self.row.clear();
        self.row.extend(self.values.iter().map(|value| value.map_or(ValueRef::Null, ValueRef::Integer)));
        table.insert(&self.row)
    }

    pub fn memory_use(&mut self, ids: &Ids, event: &Event, used: &MemoryUse) -> Result<()> {
        self.used_devices.insert((ids.trace.thread(event.thread).image, used.device));
        insert! {
            self.memory, event.start.0, ids.global_pid_of(event.thread), used.device, used.context as i64, used.address as i64, 0,
            used.bytes as i64, memory_id(used.memory), used.is_freed, NULL, used.correlation as i64, NULL, NULL, NULL, NULL, NULL, NULL,
        }
    }

    /// Writes the devices of CUDA, and then their GPUs together with those `of_vulkan`.
    pub fn write_devices(self, database: &dyn Destination, ids: &Ids, of_vulkan: Vec<GpuId>) -> Result<()> {
        let gpus = &ids.trace.gpus;
        let all: Vec<_> =
            (gpus.devices().filter(|&(_, ordinal)| ordinal < FIRST_DEVICE).chain(self.used_devices))
                .map(|(image, ordinal)| ((ids.trace.image(image).pid, ordinal), gpus.id_of(image, ordinal)))
                .collect();
        // An exec keeps the pid, and a script's join must still find one row: that of the last to use the ordinal.
        let devices: BTreeMap<(u32, u32), GpuId> = all.iter().copied().collect();
        let mut table = insert_into(database, "TARGET_INFO_CUDA_DEVICE")?;
        for (&(pid, ordinal), &id) in &devices {
            let gpu = gpus.get(id);
            insert!(table, id.0, ordinal, pid, gpu.uuid, gpu.attribute("multiprocessor_count"))?;
        }
        let mut table = insert_into(database, "TARGET_INFO_GPU")?;
        all.into_iter()
            .map(|(_, id)| id)
            .chain(of_vulkan)
            .collect::<BTreeSet<GpuId>>()
            .into_iter()
            .try_for_each(|id| write_gpu(&mut table, id, gpus.get(id)))
    }
}

fn write_gpu(table: &mut Inserter, id: GpuId, gpu: &Gpu) -> Result<()> {
    let of = |name| gpu.attribute(name);
    let hertz = |name| of(name)?.checked_mul(1000);
    let warps = || of("max_threads_per_multiprocessor")?.checked_div(of("warp_size")?);
    let [major, minor] = [of("compute_capability_major"), of("compute_capability_minor")];
    insert! {
        table, 1, id.0, gpu.shown_name(), gpu.bus_location(), of("integrated").map(|integrated| integrated == 0), of("l2_cache_size"),
        (gpu.memory_bytes != 0).then_some(gpu.memory_bytes as i64), gpu.memory_bandwidth(), hertz("clock_rate"), of("multiprocessor_count"), NULL, gpu.uuid,
        NULL, NULL, NULL, NULL, NULL, NULL, NULL, of("total_constant_memory"), NULL, of("max_registers_per_block"),
        of("max_shared_memory_per_block"), of("max_shared_memory_per_block_optin"), of("max_shared_memory_per_multiprocessor"),
        of("max_registers_per_multiprocessor"), of("warp_size"), of("async_engine_count"), warps(), of("max_blocks_per_multiprocessor"),
        of("max_threads_per_block"), NULL, NULL, NULL, NULL, NULL, NULL, major, minor, major, minor,
        of("reserved_shared_memory_per_block"), of("memory_clock_rate"), of("global_memory_bus_width"),
        of("single_to_double_precision_perf_ratio"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::Database;

    #[test]
    fn a_gpus_row_has_its_clock_in_hertz_and_its_bandwidth_in_bytes_a_second() {
        let attributes = [
            ("clock_rate", 1_980_000),
            ("memory_clock_rate", 3_201_000),
            ("global_memory_bus_width", 6016),
            ("max_threads_per_multiprocessor", 2048),
            ("warp_size", 32),
            ("integrated", 0),
            ("compute_capability_major", 9),
            ("compute_capability_minor", 0),
            ("pci_domain_id", 0),
            ("pci_bus_id", 0x3b),
            ("pci_device_id", 0),
        ];
        let attributes = attributes.into_iter().map(|(name, value)| (name.into(), value)).collect();
        let gpu = Gpu { name: "H200".into(), uuid: Some("GPU-1".into()), memory_bytes: 5000, attributes };
        let database = Database::of(&cutrace_model::TraceBuilder::new().build());
        write_gpu(&mut insert_into(&database.connection, "TARGET_INFO_GPU").unwrap(), GpuId(2), &gpu)
            .unwrap();
        assert_eq!(
            database.rows("SELECT * FROM TARGET_INFO_GPU"),
            [
                "vmId=1 id=2 name=H200 busLocation=0000:3b:00.0 isDiscrete=1 totalMemory=5000 memoryBandwidth=4814304000000 \
              clockRate=1980000000 uuid=GPU-1 threadsPerWarp=32 maxWarpsPerSm=64 computeMajor=9 computeMinor=0 smMajor=9 smMinor=0 cutraceMemoryClockKhz=3201000 cutraceMemoryBusBits=6016"
            ]
        );
    }
}
