//! Our tables and structs agree with NVIDIA's headers and with glibc's, as the C++ compiler reads them.

use std::collections::BTreeSet;
use std::mem::offset_of;

use cutrace_ffi::wire::gpu::{DEVICE_ATTRIBUTES, MemoryKind, MigrationCause};
use cutrace_ffi::{Ptr, Text, cuda, cupti, nvtx};

use crate::support::build::{CUDA_13_HEADERS, dependency};
use crate::support::gpu::{CUDA_11, CUDA_12, CUDA_13};
use crate::support::headers::{Headers, equalities, layouts};
use crate::support::*;

const NEWEST_HEADERS: &str = "cuda-13.5/nvidia/cu13/include";
const NVTX_HEADERS: &str = "nvtx/nvidia/cu13/include";

pub struct Type {
    pub size: usize,
    is_pointer: bool,
}

macro_rules! type_of {
    ($type:ty) => {
        Type {
            size: size_of::<$type>(),
            is_pointer: matches!(stringify!($type).as_bytes(), b"Ptr" | b"Text"),
        }
    };
}

macro_rules! cuda_rows {
    ($($class:ident: $($name:ident)|+ ($($argument:ident: $type:ty),*) $(=> $action:expr)?;)*) => {
        const CUDA_GROUPS: &[(&[&str], &[Type])] = &[$((&[$(stringify!($name)),+], &[$(type_of!($type)),*])),*];
    };
}
cutrace_ffi::cuda_calls!(cuda_rows);

/// Each symbol, with the types of its parameters.
pub static CUDA_ROWS: std::sync::LazyLock<Vec<(&str, &[Type])>> = std::sync::LazyLock::new(|| {
    CUDA_GROUPS.iter().flat_map(|&(names, types)| names.iter().map(move |&name| (name, types))).collect()
});

macro_rules! os_rows {
    ($($class:ident: $shape:ident $([$helper:ident])? $name:ident $arguments:tt -> $result:ident $(as $shown:ident)?;)*) => {
        const OS_ROWS: &[(&str, &[Type])] = &[$((stringify!($name), os_types!($result $arguments))),*];
    };
}
macro_rules! os_types {
    ($result:ident (..)) => { &[] };
    ($result:ident ($($argument:ident: $type:ty),*)) => { &[type_of!($result), $(type_of!($type)),*] };
}
cutrace_ffi::os_calls!(os_rows);

fn signature_check(function: &str, result: &str, types: &[Type]) -> String {
    let letters: String =
        types.iter().map(|kind| if kind.is_pointer { "p".into() } else { kind.size.to_string() }).collect();
    format!("static_assert(has_signature({function}, \"{result}{letters}\"));\n")
}

#[test]
fn every_cuda_row_has_the_signature_of_nvidias_headers() {
    let mut unchecked: BTreeSet<&str> = CUDA_ROWS.iter().map(|row| row.0).collect();
    for include in [
        "cuda-11.8/nvidia/cuda_runtime/include",
        "cuda-12.9/nvidia/cuda_runtime/include",
        CUDA_13_HEADERS,
        NEWEST_HEADERS,
    ] {
        let headers = Headers::new("cuda.h", &[include]);
        let declared = headers.identifiers();
        let rows = CUDA_ROWS
            .iter()
            .filter(|row| declared.contains(row.0))
            .inspect(|row| _ = unchecked.remove(row.0));
        headers.check(
            &rows
                .map(|(name, types)| format!("#undef {name}\n{}", signature_check(name, "4", types)))
                .collect::<String>(),
        );
    }
    // The wheels lack cudaProfiler.h, and have only the types of its functions.
    let typedefs =
        std::fs::read_to_string(dependency(&format!("{CUDA_13_HEADERS}/cudaProfilerTypedefs.h"))).unwrap();
    for (name, types) in CUDA_ROWS.iter().filter(|row| unchecked.contains(row.0)) {
        assert_contains(&typedefs, &format!("typedef CUresult (CUDAAPI *PFN_{name}_v4000)(void);"));
        assert!(types.is_empty());
    }
}

#[test]
fn the_newest_driver_has_no_way_to_submit_or_capture_work_and_no_new_form_of_a_call_that_lacks_a_row() {
    // The forms from before CUDA 3.2, and those that read a property, are left out on purpose.
    let hooked: BTreeSet<&str> = CUDA_ROWS.iter().map(|row| row.0).collect();
    let stem = |name: &str| name.split('_').next().unwrap().to_owned();
    let stems: BTreeSet<String> = hooked.iter().map(|name| stem(name)).collect();
    let needs_row = |name: &str| {
        let moves_work =
            ["Launch", "Cpy", "cuMemcpy", "cuMemset", "BeginCapture", "BeginRecapture", "EndCapture"]
                .iter()
                .any(|part| name.contains(part));
        name.starts_with("cu")
            && (moves_work && !stems.contains(&stem(name))
                || stems.contains(&stem(name)) && name.contains("_v"))
    };
    let declared = Headers::new("cuda.h", &[NEWEST_HEADERS]).identifiers();
    let unhooked: Vec<&String> =
        declared.iter().filter(|name| needs_row(name) && !hooked.contains(name.as_str())).collect();
    assert_eq!(unhooked, [""; 0]);
}

#[test]
fn a_wrong_signature_does_not_pass_the_check() {
    let headers = Headers::new("cuda.h", &[CUDA_13_HEADERS]);
    headers.check(&signature_check("cuMemAlloc_v2", "4", &[type_of!(Ptr), type_of!(usize)]));
    for wrong in [&[type_of!(Ptr), type_of!(u32)][..], &[type_of!(u64), type_of!(usize)], &[type_of!(Ptr)]] {
        assert_contains(
            &headers.compile("-fsyntax-only", &signature_check("cuMemAlloc_v2", "4", wrong)).stderr,
            "static assertion failed",
        );
    }
}

#[test]
fn every_os_row_has_the_signature_of_glibcs_headers() {
    let headers = Headers::new(
        "dirent.h fcntl.h netdb.h poll.h pthread.h semaphore.h signal.h stdio.h sys/epoll.h sys/file.h sys/ioctl.h \
         sys/mman.h sys/sem.h sys/sendfile.h sys/socket.h sys/stat.h sys/uio.h sys/wait.h unistd.h",
        &[],
    );
    let declared = headers.identifiers();
    let (checked, undeclared): (Vec<_>, Vec<_>) =
        OS_ROWS.iter().filter(|row| !row.1.is_empty()).partition(|row| declared.contains(row.0));
    headers.check(&checked.iter().map(|(name, types)| signature_check(name, "", types)).collect::<String>());
    // glibc 2.33 dropped the versioned stat functions from its headers, and epoll_pwait2 came in 2.35.
    assert!(
        undeclared.iter().all(|row| row.0.contains("xstat") || row.0 == "epoll_pwait2"),
        "{:?}",
        undeclared.iter().map(|row| row.0).collect::<Vec<_>>()
    );
}

#[test]
fn the_structs_that_hooks_read_have_nvidias_layout() {
    let offsets = layouts! {
        cuda::LaunchConfig = CUlaunchConfig { grid = "gridDimX", block = "blockDimX", shared_bytes = "sharedMemBytes", stream = "hStream" }
        cuda::LaunchParams = CUDA_LAUNCH_PARAMS { function = "function", config.grid = "gridDimX", config.stream = "hStream" }
        cuda::Copy2D = CUDA_MEMCPY2D {
            source.memory_type = "srcMemoryType", source.device = "srcDevice", destination.memory_type = "dstMemoryType",
            destination.device = "dstDevice", width_bytes = "WidthInBytes", height = "Height"
        }
        cuda::Copy3D = CUDA_MEMCPY3D { source.device = "srcDevice", destination.device = "dstDevice", width_bytes = "WidthInBytes", depth = "Depth" }
        cuda::Copy3D = CUDA_MEMCPY3D_PEER { source.device = "srcDevice", destination.device = "dstDevice", width_bytes = "WidthInBytes", depth = "Depth" }
        cuda::BatchCopy3D = CUDA_MEMCPY3D_BATCH_OP { source.address = "src.op.ptr.ptr", destination.operand_type = "dst.type", extent = "extent", flags = "flags" }
        cuda::FabricCopy = CUDA_FABRIC_COPY_BATCH_OP { source.address = "src.op.ptr.ptr", destination.operand_type = "dst.type", bytes = "size", flags = "flags" }
        cuda::AllocationProperties = CUmemAllocationProp { location_type = "location.type", location = "location.id" }
        cuda::ArrayDescriptor = CUDA_ARRAY3D_DESCRIPTOR { format = "Format", channels = "NumChannels", flags = "Flags" }
        nvtx::EventAttributes = nvtxEventAttributes_t { category = "category", color = "color", payload = "payload", message = "message" }
        nvtx::ResourceAttributes = nvtxResourceAttributes_t { identifier_type = "identifierType", identifier = "identifier", message = "message" }
        nvtx::ExtensionInfo = nvtxExtModuleInfo_t { module = "moduleId", segments = "segments" }
    };
    Headers::new("cuda.h nvtx3/nvToolsExtPayload.h", &[NEWEST_HEADERS, NVTX_HEADERS]).check(&offsets);
}

#[test]
fn the_structs_and_numbers_of_nvtxs_extensions_are_nvidias() {
    use nvtx::counters::{
        Attributes, Batch, CounterSemantics, NarrowScope, NoValue, TimeSemantics, TimestampType,
    };
    use nvtx::payload::*;
    let offsets = layouts! {
        Data = nvtxPayloadData_t { schema = "schemaId", size = "size", bytes = "payload" }
        SchemaAttributes = nvtxPayloadSchemaAttr_t { name = "name", schema_type = "type", entries = "entries", static_size = "payloadStaticSize", pack_align = "packAlign", id = "schemaId" }
        SchemaEntry = nvtxPayloadSchemaEntry_t { entry_type = "type", detail = "arrayOrUnionDetail", offset = "offset", semantics = "semantics", reserved = "reserved" }
        EnumAttributes = nvtxPayloadEnumAttr_t { entries = "entries", entry_count = "numEntries", size = "sizeOfEnum", id = "schemaId" }
        EnumEntry = nvtxPayloadEnum_t { value = "value", is_flag = "isFlag" }
        Semantics = nvtxSemanticsHeader_t { id = "semanticId", version = "version", next = "next" }
        ScopeAttributes = nvtxScopeAttr_t { path = "path", parent = "parentScope", id = "scopeId" }
        Attributes = nvtxCounterAttr_t { schema = "schemaId", name = "name", scope = "scopeId", semantics = "semantics", id = "counterId" }
        Batch = nvtxCounterBatch_t { samples = "counters", samples_size = "countersSize", flags = "flags", timestamps = "timestamps", timestamps_size = "timestampsSize" }
        CounterSemantics = nvtxSemanticsCounter_t { flags = "flags", unit = "unit", numerator = "unitScaleNumerator", denominator = "unitScaleDenominator" }
        TimeSemantics = nvtxSemanticsTime_t { domain = "timeDomainId" }
    };
    let numbers = equalities(&[
        ("sizeof(nvtxPayloadSchemaEntry_t)", size_of::<SchemaEntry>() as u64),
        ("sizeof(nvtxPayloadEnum_t)", size_of::<EnumEntry>() as u64),
        ("NVTX_TYPE_PAYLOAD_SCHEMA_REFERENCED", REFERENCED),
        ("NVTX_TYPE_PAYLOAD_SCHEMA_RAW", RAW),
        ("NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ALIGNMENT", SchemaAttributes::HAS_ALIGNMENT),
        ("NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID", SchemaAttributes::HAS_ID),
        ("NVTX_PAYLOAD_ENUM_ATTR_FIELD_SCHEMA_ID", EnumAttributes::HAS_ID),
        ("NVTX_PAYLOAD_SCHEMA_TYPE_UNION_WITH_INTERNAL_SELECTOR", SchemaType::UnionWithSelector as u64),
        ("NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_HERE", SchemaEntry::OFFSET_FROM_HERE),
        ("NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_PAYLOAD_INDEX", SchemaEntry::LENGTH_IN_PAYLOAD),
        ("NVTX_PAYLOAD_ENTRY_FLAG_DEEP_COPY", SchemaEntry::DEEP_COPY),
        ("NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE", SchemaEntry::MESSAGE),
        ("NVTX_PAYLOAD_ENTRY_FLAG_TIMESTAMP", SchemaEntry::TIMESTAMP),
        ("NVTX_PAYLOAD_ENTRY_FLAG_COUNTER", SchemaEntry::COUNTER),
        ("NVTX_EXT_COUNTERS_COMPATID", nvtx::counters::COMPATIBILITY.into()),
        ("NVTX_COUNTER_SAMPLE_UNAVAILABLE", NoValue::Unavailable as u64),
        ("NVTX_SEMANTIC_ID_COUNTERS_V1", CounterSemantics::ID.into()),
        ("NVTX_COUNTER_SEMANTIC_VERSION", CounterSemantics::VERSION.into()),
        ("NVTX_COUNTER_FLAG_VALUETYPE_DELTA", CounterSemantics::DELTA),
        ("NVTX_COUNTER_FLAG_INTERPOLATION_LINEAR", CounterSemantics::LINEAR),
        ("NVTX_SEMANTIC_ID_TIME_V1", TimeSemantics::ID.into()),
        ("NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_BOOTTIME", TimestampType::Boottime as u64),
        ("NVTX_TIMESTAMP_TYPE_CPP_SYSTEM_CLOCK", TimestampType::SystemClock as u64),
        ("NVTX_SCOPE_CURRENT_SW_THREAD", NarrowScope::Thread as u64),
    ]);
    let types = [
        ("LONG", "long"),
        ("UCHAR", "unsigned char"),
        ("SHORT", "short"),
        ("UINT", "unsigned"),
        ("INT64", "int64_t"),
        ("LONGDOUBLE", "long double"),
        ("FLOAT32", "float"),
        ("DOUBLE", "double"),
        ("SIZE", "size_t"),
        ("ADDRESS", "void*"),
        ("WCHAR", "wchar_t"),
        ("CHAR16", "char16_t"),
        ("UINT128", "__int128"),
        ("COLOR_ARGB", "uint32_t"),
        ("PID_UINT64", "uint64_t"),
        ("NVTX_REGISTERED_STRING_HANDLE", "nvtxStringHandle_t"),
    ];
    let sizes: Vec<String> =
        (0..=100).map(|id| predefined_type(id).map_or(0, |(_, size)| size).to_string()).collect();
    let types = types.map(|(id, c_type)| {
        format!("static_assert(sizes[NVTX_PAYLOAD_ENTRY_TYPE_{id}] == sizeof({c_type}));\n")
    });
    let headers =
        "nvtx3/nvToolsExtCounters.h nvtx3/nvToolsExtSemanticsCounters.h nvtx3/nvToolsExtSemanticsTime.h";
    Headers::new(headers, &[NVTX_HEADERS]).check(&format!(
        "{offsets}{numbers}constexpr size_t sizes[] = {{{}}};\n{}",
        sizes.join(","),
        types.concat()
    ));
}

/// Kernel4 and the unnumbered copy and memset are the records of CUDA 10.2, as later headers describe them.
#[test]
fn cuptis_records_have_the_same_layout_in_every_version() {
    let shared = layouts! {
        cupti::Kernel = Kernel {
            registers = "registersPerThread", span.start = "start", span.end = "end", place.device = "deviceId", place.context = "contextId",
            place.stream = "streamId", grid = "gridX", block = "blockX", static_shared_bytes = "staticSharedMemory",
            dynamic_shared_bytes = "dynamicSharedMemory", local_bytes_per_thread = "localMemoryPerThread", local_bytes = "localMemoryTotal",
            correlation = "correlationId", grid_id = "gridId", name = "name"
        }
        cupti::Copy = Copy {
            transfer.direction = "copyKind", transfer.source_memory = "srcKind", transfer.destination_memory = "dstKind", transfer.bytes = "bytes",
            transfer.span.start = "start", place.device = "deviceId", place.stream = "streamId", correlation = "correlationId"
        }
        cupti::PeerCopy = PeerCopy {
            transfer.bytes = "bytes", transfer.span.end = "end", place.stream = "streamId", source_device = "srcDeviceId",
            destination_device = "dstDeviceId", correlation = "correlationId"
        }
        cupti::Memset = Memset { value = "value", bytes = "bytes", span.start = "start", place.device = "deviceId", correlation = "correlationId", memory = "memoryKind" }
        cupti::Graph = CUpti_ActivityGraphTrace { correlation = "correlationId", span.start = "start", device = "deviceId", graph = "graphId", stream = "streamId" }
        cupti::CallbackData = CUpti_CallbackData { function_name = "functionName", result = "functionReturnValue", context = "context", scratch = "correlationData", correlation = "correlationId" }
        cupti::ResourceData = CUpti_ResourceData { graph = "resourceDescriptor" }
        cupti::GraphData = CUpti_GraphData { node = "node", original_node = "originalNode" }
    };
    let node = |record: &str, size: usize, graph: usize| {
        format!(
            "static_assert(offsetof({record}, graphNodeId) == {size} && offsetof({record}, graphId) == {size} + {graph});\n"
        )
    };
    let nodes = [
        node("Kernel", size_of::<cupti::Kernel>(), offset_of!(cupti::KernelNode, graph)),
        node("Copy", size_of::<cupti::Copy>(), offset_of!(cupti::Node, graph)),
        node("PeerCopy", size_of::<cupti::PeerCopy>(), offset_of!(cupti::Node, graph)),
        node("Memset", size_of::<cupti::Memset>(), offset_of!(cupti::Node, graph)),
    ]
    .concat();
    let generation = |[kernel, copy, peer, memset]: [&str; 4], checks: &str| {
        let names = [
            ("Kernel", "Kernel", kernel),
            ("Copy", "Memcpy", copy),
            ("PeerCopy", "MemcpyPtoP", peer),
            ("Memset", "Memset", memset),
        ];
        let aliases = names
            .map(|(ours, theirs, version)| format!("using {ours} = CUpti_Activity{theirs}{version};"))
            .concat();
        format!("namespace with_kernel{kernel} {{ {aliases}\n{shared}{checks} }}\n")
    };
    for (toolkit, newest) in
        [(CUDA_11, ["8", "5", "4", "4"]), (CUDA_12, ["9", "6", "4", "4"]), (CUDA_13, ["10", "6", "4", "4"])]
    {
        let generations = [
            generation(["4", "", "", ""], ""),
            generation(["5", "4", "3", "3"], &nodes),
            generation(newest, &nodes),
        ];
        Headers::new("cupti.h", toolkit.headers).check(&generations.concat());
    }
}

#[test]
fn cuptis_records_of_overhead_and_unified_memory_have_the_same_layout_in_every_version() {
    let shared = layouts! {
        cupti::Overhead = Overhead { overhead_kind = "overheadKind", object_kind = "objectKind", thread = "objectId.pt.threadId", span.start = "start", span.end = "end" }
        cupti::UnifiedMemory = Counter {
            activity = "counterKind", value = "value", span.start = "start", span.end = "end", address = "address", source = "srcId",
            destination = "dstId", flags = "flags"
        }
        cupti::UnifiedMemoryConfig = CUpti_ActivityUnifiedMemoryCounterConfig { scope = "scope", activity = "kind", device = "deviceId", enable = "enable" }
    };
    let numbers = equalities(&[
        ("sizeof(CUpti_ActivityUnifiedMemoryCounterConfig)", size_of::<cupti::UnifiedMemoryConfig>() as u64),
        ("CUPTI_ACTIVITY_KIND_OVERHEAD", cupti::ExtraKind::Overhead as u64),
        ("CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER", cupti::ExtraKind::UnifiedMemory as u64),
        ("CUPTI_ACTIVITY_OBJECT_THREAD", cupti::OBJECT_THREAD.into()),
        ("CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES", cupti::SCOPE_ALL_DEVICES.into()),
        ("CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_EVICTION", MigrationCause::Eviction as u64),
    ]);
    let after_overhead = |offset: usize| (size_of::<cupti::Overhead>() + offset) as u64;
    let details = equalities(&[
        (
            "offsetof(Overhead, correlationId)",
            after_overhead(offset_of!(cupti::OverheadDetails, correlation)),
        ),
        ("offsetof(Overhead, overheadData)", after_overhead(offset_of!(cupti::OverheadDetails, data))),
        (
            "CUPTI_ACTIVITY_OVERHEAD_RUNTIME_TRIGGERED_MODULE_LOADING",
            cupti::OverheadKind::ModuleLoading as u64,
        ),
        ("CUPTI_ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING", cupti::OverheadKind::FunctionLoading as u64),
        ("CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL", cupti::OverheadKind::CommandBufferFull as u64),
    ]);
    for (toolkit, overhead, counter, details) in
        [(CUDA_11, "", 2, ""), (CUDA_12, "3", 3, &details), (CUDA_13, "3", 3, &details)]
    {
        let aliases = format!(
            "using Overhead = CUpti_ActivityOverhead{overhead}; using Counter = CUpti_ActivityUnifiedMemoryCounter{counter};"
        );
        Headers::new("cupti.h", toolkit.headers).check(&format!("{aliases}\n{shared}{numbers}{details}"));
    }
}

#[test]
fn the_numbers_that_we_pass_and_expect_are_nvidias() {
    let attributes = DEVICE_ATTRIBUTES
        .map(|(name, number)| (format!("CU_DEVICE_ATTRIBUTE_{}", name.to_uppercase()), number));
    let others = [
        ("CUDA_ERROR_NOT_READY", cuda::ERROR_NOT_READY),
        ("CU_EVENT_DISABLE_TIMING", cuda::EVENT_DISABLE_TIMING),
        ("CU_STREAM_NON_BLOCKING", cuda::STREAM_NON_BLOCKING),
        ("CU_STREAM_CAPTURE_MODE_RELAXED", cuda::CAPTURE_MODE_RELAXED),
        ("CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES", cuda::FUNCTION_LOCAL_BYTES),
        ("CU_POINTER_ATTRIBUTE_IS_MANAGED", cuda::POINTER_IS_MANAGED),
        ("CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC", MemoryKind::ManagedStatic as u32),
        ("CU_DEVICE_ATTRIBUTE_MPS_ENABLED", cuda::DEVICE_MPS_ENABLED),
        ("CU_GRAPH_NODE_TYPE_KERNEL", cuda::GRAPH_NODE_KERNEL),
        ("CUPTI_CB_DOMAIN_RESOURCE", cupti::RESOURCE_DOMAIN),
        ("CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED", cupti::GRAPH_NODE_CREATED),
        ("CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED", cupti::GRAPH_NODE_CLONED),
        ("CUPTI_CB_DOMAIN_STATE", cupti::STATE_DOMAIN),
        ("CUPTI_CBID_STATE_FATAL_ERROR", cupti::STATE_FATAL_ERROR),
        ("CUPTI_CBID_STATE_ERROR", cupti::STATE_ERROR),
        ("offsetof(CUpti_StateData, notification.message)", offset_of!(cupti::StateData, message) as u32),
        ("CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT", cupti::DEVICE_BUFFER_POOL_LIMIT),
        ("CUPTI_ERROR_OUT_OF_MEMORY", cupti::ERROR_OUT_OF_MEMORY),
        ("CUPTI_ERROR_NOT_COMPATIBLE", cupti::ERROR_NOT_COMPATIBLE),
        (
            "CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES",
            cupti::ERROR_VIRTUALIZED_INSUFFICIENT_PRIVILEGES,
        ),
    ];
    let all = attributes.into_iter().chain(others.map(|(name, number)| (name.to_owned(), number)));
    Headers::new("cupti.h", CUDA_13.headers).check(
        &all.map(|(name, number)| format!("static_assert({name} == {number});\n")).collect::<String>(),
    );
}

#[test]
fn each_function_for_counters_takes_a_struct_of_nvidias_layout_and_size() {
    use cupti::profiler::{self, DECLARATIONS, Declaration, MetricType, Profiler};
    let mut checks = String::new();
    for Declaration { function, name, size, fields } in DECLARATIONS {
        let function = function.to_str().unwrap();
        checks +=
            &format!("static_assert(std::is_same_v<decltype(&{function}), CUptiResult (*)({name} *)>);\n");
        checks += &format!("static_assert({name}_STRUCT_SIZE == {size} && offsetof({name}, pPriv) == 8);\n");
        for (field, offset, size) in *fields {
            checks += &format!(
                "static_assert(offsetof({name}, {field}) == {offset} && sizeof({name}::{field}) == {size});\n"
            );
        }
    }
    let numbers = [
        ("CUPTI_ERROR_INVALID_PARAMETER", profiler::ERROR_INVALID_PARAMETER),
        ("CUPTI_ERROR_INVALID_OPERATION", profiler::ERROR_INVALID_OPERATION),
        ("CUPTI_ERROR_INVALID_METRIC_NAME", profiler::ERROR_INVALID_METRIC_NAME),
        ("CUPTI_ERROR_HARDWARE_BUSY", profiler::ERROR_HARDWARE_BUSY),
        ("CUPTI_ERROR_NOT_SUPPORTED", profiler::ERROR_NOT_SUPPORTED),
        ("CUPTI_PROFILER_TYPE_RANGE_PROFILER", Profiler::Range as u32),
        ("CUPTI_PROFILER_TYPE_PM_SAMPLING", Profiler::Sampling as u32),
        ("CUPTI_PROFILER_PM_SAMPLING", profiler::DeviceSupport::PM_SAMPLING),
        ("CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL", profiler::SYSTEM_CLOCK_TRIGGER),
        ("CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL", profiler::DATA_IS_FULL),
        ("CUPTI_PROFILER_RANGE_PROFILING", profiler::DeviceSupport::RANGE_PROFILING),
        ("CUPTI_AutoRange", profiler::AUTO_RANGE),
        ("CUPTI_ApplicationReplay", profiler::APPLICATION_REPLAY),
        ("CUPTI_UserReplay", profiler::USER_REPLAY),
        ("CUPTI_PROFILER_CONFIGURATION_UNSUPPORTED", profiler::UNSUPPORTED),
        ("CUPTI_PROFILER_CONFIGURATION_DISABLED", profiler::DISABLED),
        ("CUPTI_METRIC_TYPE_RATIO", MetricType::Ratio as u32),
        ("CUPTI_METRIC_TYPE_THROUGHPUT", MetricType::Throughput as u32),
    ];
    checks += &equalities(&numbers.map(|(name, number)| (name, number.into())));
    checks += "static_assert(has_signature(cuCtxRecordEvent, \"4pp\") && has_signature(cuStreamGetGreenCtx, \"4pp\"));";
    let since_13 = equalities(&[("CUPTI_ERROR_INVALID_CHIP_NAME", profiler::ERROR_INVALID_CHIP_NAME.into())]);
    for (toolkit, more) in [(CUDA_12, ""), (CUDA_13, &since_13)] {
        Headers::new(
            "cupti_profiler_host.h cupti_range_profiler.h cupti_pmsampling.h cupti_target.h",
            toolkit.headers,
        )
        .check(&format!("{checks}\n{more}"));
    }
}
