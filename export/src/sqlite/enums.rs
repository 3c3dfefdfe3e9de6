//! The `ENUM_` tables, which name the numbers in other tables' columns. Scripts join them, and compare with their
//! names and labels, so those are the ones that Nsight Systems uses. To add one, list it here and in docs/sqlite.md.

use anyhow::Result;

use super::rows::{Destination, insert, insert_into};

/// An id, its name and its label.
type Value = (i64, &'static str, &'static str);

/// Each table follows a comment that names the columns that it explains.
#[rustfmt::skip]
const ENUMS: &[(&str, &[Value])] = &[
    // copyKind
    ("ENUM_CUDA_MEMCPY_OPER", &[
        (0, "CUDA_MEMCPY_KIND_UNKNOWN", "Unknown"),
        (1, "CUDA_MEMCPY_KIND_HTOD", "Host-to-Device"),
        (2, "CUDA_MEMCPY_KIND_DTOH", "Device-to-Host"),
        (3, "CUDA_MEMCPY_KIND_HTOA", "Host-to-Array"),
        (4, "CUDA_MEMCPY_KIND_ATOH", "Array-to-Host"),
        (5, "CUDA_MEMCPY_KIND_ATOA", "Array-to-Array"),
        (6, "CUDA_MEMCPY_KIND_ATOD", "Array-to-Device"),
        (7, "CUDA_MEMCPY_KIND_DTOA", "Device-to-Array"),
        (8, "CUDA_MEMCPY_KIND_DTOD", "Device-to-Device"),
        (9, "CUDA_MEMCPY_KIND_HTOH", "Host-to-Host"),
        (10, "CUDA_MEMCPY_KIND_PTOP", "Peer-to-Peer"),
        (11, "CUDA_MEMCPY_KIND_UVM_HTOD", "Unified Host-to-Device"),
        (12, "CUDA_MEMCPY_KIND_UVM_DTOH", "Unified Device-to-Host"),
        (13, "CUDA_MEMCPY_KIND_UVM_DTOD", "Unified Device-to-Device"),
    ]),
    // srcKind, dstKind and memKind
    ("ENUM_CUDA_MEM_KIND", &[
        (0, "CUDA_MEMOPR_MEMORY_KIND_PAGEABLE", "Pageable"),
        (1, "CUDA_MEMOPR_MEMORY_KIND_PINNED", "Pinned"),
        (2, "CUDA_MEMOPR_MEMORY_KIND_DEVICE", "Device"),
        (3, "CUDA_MEMOPR_MEMORY_KIND_ARRAY", "Array"),
        (4, "CUDA_MEMOPR_MEMORY_KIND_MANAGED", "Managed"),
        (5, "CUDA_MEMOPR_MEMORY_KIND_DEVICE_STATIC", "Device Static"),
        (6, "CUDA_MEMOPR_MEMORY_KIND_MANAGED_STATIC", "Managed Static"),
        (7, "CUDA_MEMOPR_MEMORY_KIND_UNKNOWN", "Unknown"),
    ]),
    // memoryOperationType
    ("ENUM_CUDA_DEV_MEM_EVENT_OPER", &[
        (0, "CUDA_DEV_MEM_EVENT_OPR_ALLOCATION", "Allocation"),
        (1, "CUDA_DEV_MEM_EVENT_OPR_DEALLOCATION", "Deallocation"),
    ]),
    // migrationCause
    ("ENUM_CUDA_UNIF_MEM_MIGRATION", &[
        (0, "CUDA_UNIFIED_MEMORY_MIGRATION_CAUSE_UNKNOWN", "Unknown"),
        (1, "CUDA_UNIFIED_MEMORY_MIGRATION_CAUSE_USER", "User prefetch"),
        (2, "CUDA_UNIFIED_MEMORY_MIGRATION_CAUSE_COHERENCE", "Page fault"),
        (3, "CUDA_UNIFIED_MEMORY_MIGRATION_CAUSE_PREFETCH", "Speculative prefecth"), // Nsight Systems spells it so.
        (4, "CUDA_UNIFIED_MEMORY_MIGRATION_CAUSE_EVICTION", "Eviction"),
        (5, "CUDA_UNIFIED_MEMORY_MIGRATION_CAUSE_ACCESS_COUNTERS", "Access counters"),
    ]),
    // faultAccessType
    ("ENUM_CUDA_UNIF_MEM_ACCESS_TYPE", &[
        (0, "CUPTI_ACTIVITY_UNIFIED_MEMORY_ACCESS_TYPE_UNKNOWN", "Unknown"),
        (1, "CUPTI_ACTIVITY_UNIFIED_MEMORY_ACCESS_TYPE_READ", "Read"),
        (2, "CUPTI_ACTIVITY_UNIFIED_MEMORY_ACCESS_TYPE_WRITE", "Write"),
        (3, "CUPTI_ACTIVITY_UNIFIED_MEMORY_ACCESS_TYPE_ATOMIC", "Atomic"),
        (4, "CUPTI_ACTIVITY_UNIFIED_MEMORY_ACCESS_TYPE_PREFETCH", "Prefetch"),
    ]),
    // launchType
    ("ENUM_CUDA_KERNEL_LAUNCH_TYPE", &[
        (0, "CUDA_KERNEL_LAUNCH_TYPE_UNKNOWN", "Unknown"),
        (1, "CUDA_KERNEL_LAUNCH_TYPE_REGULAR", "Regular"),
        (2, "CUDA_KERNEL_LAUNCH_TYPE_COOPERATIVE_SINGLE_DEVICE", "Coop Single Device"),
        (3, "CUDA_KERNEL_LAUNCH_TYPE_COOPERATIVE_MULTI_DEVICE", "Coop Multi Device"),
    ]),
    // cacheConfig
    ("ENUM_CUDA_FUNC_CACHE_CONFIG", &[
        (0, "CU_FUNC_CACHE_PREFER_NONE", "None"),
        (1, "CU_FUNC_CACHE_PREFER_SHARED", "Shared"),
        (2, "CU_FUNC_CACHE_PREFER_L1", "L1"),
        (3, "CU_FUNC_CACHE_PREFER_EQUAL", "Equal"),
    ]),
    // sharedMemoryLimitConfig
    ("ENUM_CUDA_SHARED_MEM_LIMIT_CONFIG", &[
        (0, "CUDA_SHARED_MEM_LIMIT_DEFAULT", "Default"),
        (1, "CUDA_SHARED_MEM_LIMIT_OPTIN", "Opt in"),
    ]),
    // overheadType
    ("ENUM_CUPTI_OVERHEAD_TYPE", &[
        (0, "OVERHEAD_UNDEFINED", "Undefined"),
        (1, "OVERHEAD_UNKNOWN", "Unknown"),
        (2, "OVERHEAD_DRIVER_COMPILER", "Driver JIT compiler (CUDA)"),
        (3, "OVERHEAD_CUPTI_BUFFER_FLUSH", "Buffer flush (Profiler)"),
        (4, "OVERHEAD_CUPTI_INSTRUMENTATION", "Instrumentation (Profiler)"),
        (5, "OVERHEAD_CUPTI_RESOURCE", "Resource creation/destruction (Profiler)"),
        (6, "OVERHEAD_RUNTIME_TRIGGERED_MODULE_LOADING", "Runtime module loading (CUDA)"),
        (7, "OVERHEAD_LAZY_FUNCTION_LOADING", "Lazy function loading (CUDA)"),
        (8, "OVERHEAD_COMMAND_BUFFER_FULL", "Command buffer full (CUDA)"),
    ]),
    // syncType
    ("ENUM_CUPTI_SYNC_TYPE", &[
        (0, "CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_UNKNOWN", "Unknown"),
        (1, "CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE", "Event sync"),
        (2, "CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT", "Stream wait sync"),
        (3, "CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE", "Stream sync"),
        (4, "CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE", "Context sync"),
    ]),
    // eventClass
    ("ENUM_NSYS_EVENT_CLASS", &[
        (0, "TRACE_PROCESS_EVENT_CUDA_RUNTIME", "CUDA runtime"),
        (1, "TRACE_PROCESS_EVENT_CUDA_DRIVER", "CUDA driver"),
        (27, "TRACE_PROCESS_EVENT_OS_RUNTIME", "OSRT runtime"),
        (103, "TRACE_PROCESS_EVENT_CUDA_OVERHEAD", "CUDA overhead"),
    ]),
    // eventType
    ("ENUM_NSYS_EVENT_TYPE", &[
        (33, "NvtxCategory", "NvtxCategory"),
        (34, "NvtxMark", "NvtxMark"),
        (39, "NvtxThread", "NvtxThread"),
        (59, "NvtxPushPopRange", "NvtxPushPopRange"),
        (60, "NvtxStartEndRange", "NvtxStartEndRange"),
        (75, "NvtxDomainCreate", "NvtxDomainCreate"),
        (76, "NvtxDomainDestroy", "NvtxDomainDestroy"),
    ]),
    // threadState
    ("ENUM_SAMPLING_THREAD_STATE", &[
        (0, "Unknown", "Unknown"),
        (1, "Running", "Running"),
        (2, "Interruptible", "Interruptible"),
        (3, "Uninterruptible", "Uninterruptible"),
        (4, "Stopped", "Stopped"),
        (5, "Terminated", "Terminated"),
        (6, "Unscheduled", "Unscheduled"),
    ]),
    // threadBlock
    ("ENUM_SCHEDULING_THREAD_BLOCK", &[
        (0, "NonBlocked", "NonBlocked"),
        (1, "Unknown", "Unknown"),
    ]),
    // unwindMethod
    ("ENUM_STACK_UNWIND_METHOD", &[
        (0, "Unknown", "Unknown"),
    ]),
    // severity
    ("ENUM_DIAGNOSTIC_SEVERITY_LEVEL", &[
        (0, "UnknownLevel", "Unknown"),
        (1, "Info", "Info"),
        (2, "Warning", "Warning"),
        (3, "Error", "Error"),
        (4, "Verbose", "Verbose"),
    ]),
    // source
    ("ENUM_DIAGNOSTIC_SOURCE_TYPE", &[
        (0, "UnknownSource", "Unknown source"),
        (1, "Injection", "Injection"),
        (2, "Daemon", "Daemon"),
        (3, "Analysis", "Analysis"),
    ]),
    // timestampType
    ("ENUM_DIAGNOSTIC_TIMESTAMP_SOURCE", &[
        (0, "UnknownTimestamp", "Unknown timestamp"),
        (1, "TargetTimestamp", "Target timestamp"),
        (2, "HostTimestamp", "Host timestamp"),
    ]),
];

pub fn statements() -> impl Iterator<Item = String> {
    ENUMS.iter().map(|(table, _)| {
        format!("CREATE TABLE {table} (id INTEGER NOT NULL PRIMARY KEY, name TEXT, label TEXT)")
    })
}

pub fn write(database: &dyn Destination) -> Result<()> {
    for (table, values) in ENUMS {
        let mut table = insert_into(database, table)?;
        values.iter().try_for_each(|(id, name, label)| insert!(table, id, name, label))?;
    }
    Ok(())
}
