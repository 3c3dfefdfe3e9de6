//! What torch.profiler writes beside its events: the devices, the rank, the host and the clock's origin.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::Gpu;

/// torch.profiler's name for each property of a device, and ours.
const ATTRIBUTES: [(&str, &str); 12] = [
    ("computeMajor", "compute_capability_major"),
    ("computeMinor", "compute_capability_minor"),
    ("maxThreadsPerBlock", "max_threads_per_block"),
    ("maxThreadsPerMultiprocessor", "max_threads_per_multiprocessor"),
    ("regsPerBlock", "max_registers_per_block"),
    ("regsPerMultiprocessor", "max_registers_per_multiprocessor"),
    ("warpSize", "warp_size"),
    ("sharedMemPerBlock", "max_shared_memory_per_block"),
    ("sharedMemPerMultiprocessor", "max_shared_memory_per_multiprocessor"),
    ("maxSharedMemoryPerMultiProcessor", "max_shared_memory_per_multiprocessor"),
    ("sharedMemPerBlockOptin", "max_shared_memory_per_block_optin"),
    ("numSms", "multiprocessor_count"),
];

#[derive(Default)]
pub struct Header {
    pub is_from_torch: bool,
    /// The time of day from which the events' times count.
    pub base_nanos: Option<i64>,
    pub rank: Option<u32>,
    /// How many ranks its job has, or 0.
    pub rank_count: u64,
    pub host: String,
    /// By ordinal.
    pub devices: BTreeMap<u32, Gpu>,
}

impl Header {
    pub fn add(&mut self, key: &str, value: &RawValue) {
        let parsed = || serde_json::from_str::<Value>(value.get()).unwrap_or_default();
        match key {
            "schemaVersion" => self.is_from_torch = true,
            "baseTimeNanoseconds" => self.base_nanos = parsed().as_i64(),
            "host_name" => self.host = parsed().as_str().unwrap_or_default().into(),
            "distributedInfo" => {
                let job = parsed();
                self.rank_count = job["world_size"].as_u64().unwrap_or(0);
                self.rank = job["rank"].as_u64().filter(|_| self.rank_count != 1).map(|rank| rank as u32);
            }
            "deviceProperties" => {
                let devices = parsed();
                let listed = (0..).zip(devices.as_array().into_iter().flatten());
                self.devices.extend(
                    listed
                        .map(|(place, device)| (device["id"].as_u64().unwrap_or(place) as u32, gpu(device))),
                );
            }
            _ => {}
        }
    }
}

fn gpu(device: &Value) -> Gpu {
    Gpu {
        name: device["name"].as_str().unwrap_or_default().into(),
        uuid: None,
        memory_bytes: device["totalGlobalMem"].as_u64().unwrap_or(0),
        attributes: ATTRIBUTES
            .iter()
            .filter_map(|&(theirs, ours)| Some((ours.into(), device[theirs].as_i64()?)))
            .collect(),
    }
}
