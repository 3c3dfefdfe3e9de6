//! The rows for other libraries, and our use of NVML, agree with the real headers.

use cutrace_collector::function_choice::{FunctionChoice, Pattern};
use cutrace_ffi::calls::gemm::{self, DATA_TYPES, Product, Types};
use cutrace_ffi::calls::{
    Communicator, LIBRARY_CALLS, Library, LibraryCall, NCCL_TYPES, NVENC_ENTRY, NVENC_TABLE, Size,
};
use cutrace_ffi::nvml;

use crate::support::gpu::CUDA_13;
use crate::support::headers::{Headers, equalities, layouts};

fn headers(names: &str) -> Headers {
    let own = ["library-headers/include", "library-headers/targets/x86_64-linux/include"];
    let macros = "GL_GLEXT_PROTOTYPES EGL_EGLEXT_PROTOTYPES OMPI_SKIP_MPICXX";
    Headers::new(&format!("{macros} {names}"), &[&own[..], CUDA_13.headers].concat())
}

/// The type that each of a product's places must have.
fn matrices(product: Product, symbol: &str) -> Vec<(usize, &'static str)> {
    let size = |place: usize| (place, if symbol.ends_with("_64") { "int64_t" } else { "int" });
    match product {
        Product::Gemm { types, leading, batch } => {
            let types = if let Types::At(places) = types { Vec::from(places) } else { Vec::new() };
            let sizes = gemm::SIZES.into_iter().chain(leading).chain(batch).map(size);
            sizes.chain(types.into_iter().map(|place| (place, "cudaDataType"))).collect()
        }
        Product::Gemv(_) => vec![(1, "cublasOperation_t"), size(2), size(3), size(6)],
        Product::Layouts(places) => places.map(|place| (place, "cublasLtMatrixLayout_t")).into(),
    }
}

/// Claims that each call exists, can be passed on, and has its size and its communicator where its row says.
fn checks(calls: impl Iterator<Item = &'static LibraryCall>) -> String {
    let checks = calls.map(|call| {
        let shape = format!("shape<decltype(&{})>", call.symbol);
        let is = |place: usize, wanted: &str| format!(" && std::is_same_v<{shape}::at<{place}>, {wanted}>");
        let message = |buffer: usize, count: usize, count_type: &str| {
            format!(" && std::is_pointer_v<{shape}::at<{buffer}>>")
                + &is(count, count_type)
                + &is(count + 1, "MPI_Datatype")
        };
        let size = match call.size {
            Size::Nccl(count) => is(count, "size_t") + &is(count + 1, "ncclDataType_t"),
            Size::Mpi(buffer, count) => message(buffer, count, "int"),
            Size::MpiLarge(buffer, count) => message(buffer, count, "MPI_Count"),
            Size::Matrices(product) => {
                matrices(product, call.symbol).iter().map(|(place, wanted)| is(*place, wanted)).collect()
            }
            Size::Unknown | Size::Lookup => String::new(),
        };
        let handle = if call.library == Library::Mpi { "MPI_Comm" } else { "ncclComm_t" };
        let size = size
            + &match call.communicator {
                Communicator::At(place) => is(place, handle),
                Communicator::FromId => {
                    is(0, "ncclComm_t *") + &is(2, "ncclUniqueId") + " && sizeof(ncclUniqueId) == 128"
                }
                Communicator::FromIds => is(0, "ncclComm_t *") + &is(4, "ncclUniqueId *"),
                Communicator::Split => is(0, handle) + &is(1, "int") + &is(3, "ncclComm_t *"),
                Communicator::End => is(0, handle),
                Communicator::Unrelated => String::new(),
            };
        // A macro would mean that programs call another name.
        match call.symbol {
            // C++ has a second overload of these, so only the name can be checked. Their `_64` variants have none.
            name @ ("cublasGemmEx" | "cublasGemmBatchedEx" | "cublasGemmStridedBatchedEx") => {
                format!("#undef {name}\nnamespace known {{ using ::{name}; }}\n")
            }
            name => format!("#undef {name}\nstatic_assert({shape}::is_plain{size});\n"),
        }
    });
    checks.collect()
}

const TYPE_SIZE: &str =
    "static_assert(std::is_same_v<decltype(&PMPI_Type_size_x), int (*)(MPI_Datatype, MPI_Count *)>);
    static_assert(sizeof(MPI_Count) == 8);";

#[test]
fn every_call_exists_can_be_passed_on_and_has_its_size_where_its_row_says() {
    // Open MPI 5 has no large-count variants.
    let calls = LIBRARY_CALLS.iter().filter(|call| call.library != Library::Mpi || call.symbol == call.name);
    headers("cublas_v2.h cublasLt.h cudnn.h nccl.h mpi.h EGL/egl.h EGL/eglext.h GL/glx.h")
        .check(&(checks(calls) + TYPE_SIZE));
}

#[test]
fn mpich_agrees_with_every_row_for_mpi_and_each_of_its_large_count_variants_has_a_row() {
    let (mpich, calls) = (
        Headers::new("MPICH_SKIP_MPICXX mpi.h", &["mpich/include"]),
        LIBRARY_CALLS.iter().filter(|call| call.library == Library::Mpi),
    );
    mpich.check(&(checks(calls.clone()) + TYPE_SIZE));
    let declared = mpich.identifiers();
    for variant in calls.map(|call| format!("{}_c", call.name)).filter(|name| declared.contains(name)) {
        assert!(LIBRARY_CALLS.iter().any(|call| call.symbol == variant), "{variant}");
    }
}

#[test]
fn the_sizes_of_nccls_types_are_those_of_their_names() {
    let names = "Int8 Uint8 Int32 Uint32 Int64 Uint64 Float16 Float32 Float64 Bfloat16 Float8e4m3 Float8e5m2";
    let mut checks = format!("static_assert(ncclNumTypes == {});", NCCL_TYPES.len());
    for (number, (name, bytes)) in names.split(' ').zip(NCCL_TYPES).enumerate() {
        assert!(name.contains(&format!("t{}", 8 * bytes)), "{name}");
        checks += &format!("static_assert(nccl{name} == {number});");
    }
    headers("nccl.h").check(&checks);
}

#[test]
fn the_numbers_of_cublas_types_and_layout_attributes_are_nvidias() {
    let types =
        "R_32F R_64F R_16F R_8I C_32F C_64F R_8U R_32I R_16BF R_8F_E4M3 R_8F_E5M2 R_4F_E2M1".split(' ');
    let types =
        types.zip(DATA_TYPES).map(|(name, (number, _))| format!("static_assert(CUDA_{name} == {number});"));
    let attributes = [
        ("TYPE", gemm::LAYOUT_TYPE),
        ("ROWS", gemm::LAYOUT_ROWS),
        ("COLS", gemm::LAYOUT_COLS),
        ("LD", gemm::LAYOUT_LD),
        ("BATCH_COUNT", gemm::LAYOUT_BATCH_COUNT),
    ];
    let attributes =
        attributes.map(|(name, number)| format!("static_assert(CUBLASLT_MATRIX_LAYOUT_{name} == {number});"));
    let reader = r#"static_assert(has_signature(cublasLtMatrixLayoutGetAttribute, "4p4p8p"));"#;
    headers("cublasLt.h").check(&(types.chain(attributes).collect::<String>() + reader));
}

#[test]
fn nvml_is_called_as_it_is_declared() {
    let source = include_str!("../collector/src/observe/metrics/nvml.rs");
    let mut checks = "static_assert(NVML_CLOCK_SM == 1 && NVML_CLOCK_MEM == 2 && NVML_TEMPERATURE_GPU == 0);
        static_assert(sizeof(nvmlMemory_t) == 24 && offsetof(nvmlMemory_t, used) == 16 && offsetof(nvmlUtilization_t, gpu) == 0);
        static_assert(nvmlClocksEventReasonSwPowerCap == 4 && nvmlClocksThrottleReasonHwSlowdown == 8);
        static_assert(nvmlClocksEventReasonSwThermalSlowdown == 0x20 && nvmlClocksThrottleReasonHwThermalSlowdown == 0x40);
        static_assert(nvmlClocksThrottleReasonHwPowerBrakeSlowdown == 0x80);"
        .to_owned();
    let calls: Vec<&str> =
        source.lines().filter_map(|line| Some(line.split_once("call!(library, ")?.1)).collect();
    assert_eq!(calls.len(), source.matches("call!(").count());
    for (name, arguments) in calls.iter().filter_map(|call| call.split_once('(')) {
        let letters: String = arguments
            .split("=> ")
            .skip(1)
            .map(|kind| if kind.starts_with("u32") { '4' } else { 'p' })
            .collect();
        checks += &format!("static_assert(has_signature({name}, \"4{letters}\"));\n");
    }
    headers("nvml.h").check(&checks);
}

fn preset_headers(names: &str) -> Headers {
    let own = ["preset-headers/include", "preset-headers/targets/x86_64-linux/include"];
    let of_cublas = ["library-headers/include", "library-headers/targets/x86_64-linux/include"];
    Headers::new(names, &[&own[..], &of_cublas, CUDA_13.headers].concat())
}

fn is_chosen(library: Library, is_verbose: bool, symbol: &str) -> bool {
    let preset = library.preset().unwrap();
    let mut choice = FunctionChoice::new(&[Pattern::of_preset(preset, is_verbose)]);
    choice.choose_functions(format!("{0}\0{0}\0\x01{symbol}\0", preset.files[0]).as_bytes())[0] != 0
}

#[test]
fn each_preset_has_its_headers_calls_that_do_work_and_only_verbose_has_their_bookkeeping() {
    for (library, headers, work, bookkeeping) in [
        (
            Library::Cusparse,
            "cusparse.h",
            "cusparseCreate cusparseSpMV cusparseSpMM cusparseSpGEMM_compute cusparseSpSV_solve cusparseXcsrsort",
            "cusparseSetStream cusparseCreateCsr cusparseSpMM_bufferSize cusparseSpSV_createDescr cusparseDnMatGet",
        ),
        (
            Library::Cusolver,
            "cusolverDn.h cusolverSp.h cusolverRf.h",
            "cusolverDnCreate cusolverDnSgetrf cusolverDnXsyevd cusolverSpDcsrlsvqr cusolverRfSetupHost",
            "cusolverDnSetStream cusolverSpGetStream cusolverDnCreateParams cusolverDnSgetrf_bufferSize",
        ),
        (
            Library::Cufft,
            "cufftXt.h",
            "cufftPlanMany cufftMakePlan1d cufftExecC2C cufftXtExec cufftXtMemcpy",
            "cufftSetStream cufftGetSize cufftEstimate1d cufftXtSetCallback",
        ),
    ] {
        let declared = preset_headers(headers).identifiers();
        for (names, wanted) in [(work, [true, true]), (bookkeeping, [false, true])] {
            for name in names.split(' ') {
                assert!(declared.contains(name), "{name}");
                assert_eq!(
                    [false, true].map(|is_verbose| is_chosen(library, is_verbose, name)),
                    wanted,
                    "{name}"
                );
            }
        }
    }
}

#[test]
fn nvencs_table_has_its_functions_in_our_order() {
    let named = NVENC_TABLE.iter().enumerate().filter(|(_, name)| !name.is_empty());
    let places = named.map(|(place, name)| {
        assert!(is_chosen(Library::Nvvideo, false, name), "{name}");
        format!("static_assert(offsetof(NV_ENCODE_API_FUNCTION_LIST, {name}) == 8 * {place});")
    });
    let entry = format!(
        "static_assert(std::is_same_v<shape<decltype(&{NVENC_ENTRY})>::at<0>, NV_ENCODE_API_FUNCTION_LIST *>);
        static_assert(NV_ENC_SUCCESS == 0);"
    );
    preset_headers("ffnvcodec/nvEncodeAPI.h").check(&(places.collect::<String>() + &entry));
}

#[test]
fn nvmls_performance_monitoring_is_called_as_it_is_declared() {
    let offsets = layouts! {
        nvml::GpmSupport = nvmlGpmSupport_t { version = "version", is_supported = "isSupportedDevice" }
        nvml::GpmMetric = nvmlGpmMetric_t { id = "metricId", result = "nvmlReturn", value = "value" }
        nvml::GpmRequest = nvmlGpmMetricsGet_t { version = "version", count = "numMetrics", samples = "sample1", metrics = "metrics" }
    };
    let numbers = equalities(&[
        ("sizeof(nvmlGpmMetric_t)", size_of::<nvml::GpmMetric>() as u64),
        ("NVML_GPM_METRICS_GET_VERSION", nvml::GPM_VERSION.into()),
        ("NVML_GPM_SUPPORT_VERSION", nvml::GPM_VERSION.into()),
        ("NVML_GPM_METRIC_SM_UTIL", nvml::SM_ACTIVITY.into()),
        ("NVML_GPM_METRIC_SM_OCCUPANCY", nvml::SM_OCCUPANCY.into()),
        ("NVML_GPM_METRIC_ANY_TENSOR_UTIL", nvml::TENSOR_ACTIVITY.into()),
        ("NVML_GPM_METRIC_DRAM_BW_UTIL", nvml::DRAM_ACTIVITY.into()),
    ]);
    let calls = [
        ("QueryDeviceSupport", "pp"),
        ("SampleAlloc", "p"),
        ("SampleFree", "p"),
        ("SampleGet", "pp"),
        ("MetricsGet", "p"),
    ]
    .map(|(name, letters)| format!("static_assert(has_signature(nvmlGpm{name}, \"4{letters}\"));\n"));
    let room = format!("static_assert(NVML_GPM_METRIC_MAX <= {});", nvml::MOST_METRICS);
    Headers::new("nvml.h", &["library-headers/targets/x86_64-linux/include"])
        .check(&[offsets, numbers, calls.concat(), room].concat());
}
