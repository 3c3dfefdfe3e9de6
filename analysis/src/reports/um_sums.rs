//! The migrations and page faults of unified memory: by address, and in all.

use std::cmp::Reverse;

use cutrace_model::{Detail, Direction, Event, Flat, Operation, Trace};
use hashbrown::HashMap;

use super::report::{Aggregator, Report, merge_groups};
use crate::table::{Cell, Rows, Table};

pub const ROWS: &str = "rows=";
pub const LACKING: &str = "migrations or page faults of unified memory. They are recorded with \
    --cuda-um-cpu-page-faults=true or --cuda-um-gpu-page-faults=true.";
const DEFAULT_ROWS: usize = 10;

#[derive(Clone, Copy, Default)]
struct Traffic {
    to_device_bytes: u64,
    to_host_bytes: u64,
    /// The time of the migrations to and from the host.
    nanos: u64,
    between_devices_bytes: u64,
    cpu_faults: u64,
    gpu_faults: u64,
}

impl Traffic {
    /// The address and the traffic of a migration or a page fault.
    fn of(event: &Event) -> Option<(u64, Self)> {
        let none = Self::default();
        if let Detail::Flat(Flat::CpuPageFault(fault)) = event.detail {
            return Some((fault.address, Self { cpu_faults: 1, ..none }));
        } else if let Detail::Flat(Flat::GpuPageFault(fault)) = event.detail {
            return Some((fault.address, Self { gpu_faults: fault.count, ..none }));
        }
        let Operation::Copy(copy) = event.gpu_work()?.operation else { return None };
        let (address, nanos) = (copy.migration?.address, event.duration().unwrap_or(0));
        let traffic = if copy.direction == Direction::UnifiedHostToDevice {
            Self { to_device_bytes: copy.bytes, nanos, ..none }
        } else if copy.direction == Direction::UnifiedDeviceToHost {
            Self { to_host_bytes: copy.bytes, nanos, ..none }
        } else {
            Self { between_devices_bytes: copy.bytes, ..none }
        };
        Some((address, traffic))
    }

    fn add(&mut self, more: Self) {
        *self = Self {
            to_device_bytes: self.to_device_bytes.saturating_add(more.to_device_bytes),
            to_host_bytes: self.to_host_bytes.saturating_add(more.to_host_bytes),
            nanos: self.nanos.saturating_add(more.nanos),
            between_devices_bytes: self.between_devices_bytes.saturating_add(more.between_devices_bytes),
            cpu_faults: self.cpu_faults.saturating_add(more.cpu_faults),
            gpu_faults: self.gpu_faults.saturating_add(more.gpu_faults),
        };
    }

    fn bytes(&self) -> u64 {
        self.to_device_bytes.saturating_add(self.to_host_bytes)
    }

    fn cells(&self) -> [Cell; 4] {
        let [to_device, to_host] =
            [self.to_device_bytes, self.to_host_bytes].map(|bytes| Cell::megabytes(bytes as f64));
        [to_device, to_host, self.cpu_faults.into(), self.gpu_faults.into()]
    }

    /// What a table of this total leaves out.
    fn remarks(total: Option<Self>) -> Vec<String> {
        let Some(total) = total else { return Vec::new() };
        let mut remarks = Vec::new();
        if total.between_devices_bytes > 0 {
            let megabytes = total.between_devices_bytes as f64 / 1e6;
            remarks.push(format!(
                "Left out: {megabytes:.3} MB that migrated between GPUs. cuda_gpu_mem_size_sum has them."
            ));
        }
        for (count, side) in [(total.cpu_faults, "CPU"), (total.gpu_faults, "GPU")] {
            if count == 0 {
                let option = side.to_lowercase();
                remarks.push(format!(
                    "There are no {side} page faults in the trace. They are recorded with --cuda-um-{option}-page-faults=true."
                ));
            }
        }
        remarks
    }
}

/// Empty for 0, which an export has where it does not know the address.
fn address_cell(address: u64) -> Cell {
    (address != 0).then(|| format!("0x{address:X}")).into()
}

#[derive(Clone)]
struct ByAddress {
    traffic: HashMap<u64, Traffic>,
    most_rows: usize,
}

pub fn by_address(arguments: &[String]) -> Box<dyn Report> {
    let typed = arguments.iter().find_map(|argument| argument.strip_prefix(ROWS)?.parse::<f64>().ok());
    let most_rows = typed.map_or(DEFAULT_ROWS, |rows| if rows < 0.0 { usize::MAX } else { rows as usize });
    Box::new(ByAddress { traffic: HashMap::new(), most_rows })
}

impl Aggregator for ByAddress {
    fn observe(&mut self, _: &Trace, event: &Event) {
        if let Some((address, traffic)) = Traffic::of(event) {
            self.traffic.entry(address).or_default().add(traffic);
        }
    }

    fn merge(&mut self, other: Self) {
        merge_groups(&mut self.traffic, other.traffic, Traffic::add);
    }

    fn table(self, _: &Trace) -> Table<'_> {
        let mut all: Vec<(u64, Traffic)> = self.traffic.into_iter().collect();
        let mut total = None::<Traffic>;
        for (_, traffic) in &all {
            total.get_or_insert_default().add(*traffic);
        }
        let mut remarks = Traffic::remarks(total);
        all.sort_unstable_by_key(|(address, traffic)| {
            (Reverse((traffic.bytes(), traffic.cpu_faults.saturating_add(traffic.gpu_faults))), *address)
        });
        if all.len() > self.most_rows {
            remarks.push(format!(
                "Shown: {} of {} addresses. Add :rows=N for more.",
                self.most_rows,
                all.len()
            ));
            all.truncate(self.most_rows);
        }
        let row = |&(address, traffic): &(u64, Traffic)| {
            let throughput = (traffic.nanos > 0)
                .then(|| Cell::megabytes(traffic.bytes() as f64 * 1e9 / traffic.nanos as f64));
            [&[address_cell(address)][..], &traffic.cells(), &[throughput.into()]].concat()
        };
        let columns = "Virtual Address,HtoD Migration Size (MB),DtoH Migration Size (MB),CPU Page Faults,GPU Page Faults,\
            Migration Throughput (MB/s)";
        Table::new(columns, Rows::of(all, row)).remarking(remarks)
    }
}

#[derive(Clone, Default)]
struct Totals {
    traffic: Option<Traffic>,
    /// The lowest address and the highest.
    addresses: Option<(u64, u64)>,
}

pub fn totals(_: &[String]) -> Box<dyn Report> {
    Box::new(Totals::default())
}

impl Aggregator for Totals {
    fn observe(&mut self, _: &Trace, event: &Event) {
        if let Some((address, traffic)) = Traffic::of(event) {
            self.merge(Self {
                traffic: Some(traffic),
                addresses: (address != 0).then_some((address, address)),
            });
        }
    }

    fn merge(&mut self, other: Self) {
        if let Some(traffic) = other.traffic {
            self.traffic.get_or_insert_default().add(traffic);
        }
        let both = self.addresses.into_iter().chain(other.addresses);
        self.addresses = both.reduce(|own, other| (own.0.min(other.0), own.1.max(other.1)));
    }

    fn table(self, _: &Trace) -> Table<'_> {
        let addresses = <[u64; 2]>::from(self.addresses.unwrap_or_default()).map(address_cell);
        let row = self.traffic.map(|traffic| [&traffic.cells()[..], &addresses].concat());
        // Nsight Systems spells "PageFaults" so, and scripts read it.
        let columns = "Total HtoD Migration Size (MB),Total DtoH Migration Size (MB),Total CPU Page Faults,\
            Total GPU PageFaults,Minimum Virtual Address,Maximum Virtual Address";
        Table::new(columns, row.into_iter().collect()).remarking(Traffic::remarks(self.traffic))
    }
}
