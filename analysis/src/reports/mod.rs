//! The reports of `cutrace stats`. To add one, write its file and give it a row in [`REPORTS`].

mod api_traces;
mod call_sums;
pub(crate) mod caveats;
mod code_sums;
mod cuda_gpu_trace;
mod cuda_kern_exec_sum;
mod cuda_kern_exec_trace;
mod cuda_memory_sum;
mod definition;
mod flops_sum;
mod frame_sum;
mod gpu_sums;
mod graph_kern_sum;
mod kernel_counter_sum;
mod kernel_efficiency_sum;
mod metric_sum;
mod nesting;
mod nvtx_counter_sum;
mod nvtx_gpu_proj;
mod nvtx_kern_sum;
mod nvtx_pushpop_trace;
mod nvtx_sums;
mod rank_sum;
pub(crate) mod report;
mod run;
mod sample_sum;
mod sched_sum;
mod summary;
mod um_sums;
mod vulkan_gpu_trace;
mod vulkan_sums;

use cutrace_model::Kinds;
use cutrace_model::Source::{Backtrace, Cuda, Gpu, Library, Metric, Nvtx, Osrt, Sample, Sched, Vulkan};

pub use self::code_sums::code_sum;
pub use self::definition::{Definition, Request};
pub use self::run::{run, run_on_threads};
pub use crate::spelling::STEM;
use crate::spelling::{KERNEL_AND_RANGE_ARGUMENTS, NAME_AND_RANGE_ARGUMENTS, RANGE_ARGUMENTS};

/// This report is a default only for a trace with several ranks.
pub const RANK_SUM: &str = "rank_sum";

#[rustfmt::skip]
pub const REPORTS: &[Definition] = &[
    Definition::new("nvtx_sum", "NVTX Range Summary", Nvtx, nvtx_sums::all).formerly("nvtxsum").by_default()
        .taking(RANGE_ARGUMENTS).summing(Kinds::RANGES).about("Time in each NVTX range, of either style."),
    Definition::new("nvtx_pushpop_sum", "NVTX Push/Pop Range Summary", Nvtx, nvtx_sums::push_pop).formerly("nvtxppsum")
        .taking(RANGE_ARGUMENTS).summing(Kinds::RANGES).about("Time in each push/pop range."),
    Definition::new("nvtx_startend_sum", "NVTX Start/End Range Summary", Nvtx, nvtx_sums::start_end).formerly("nvtxsesum")
        .taking(RANGE_ARGUMENTS).summing(Kinds::RANGES).about("Time in each start/end range."),
    Definition::new("nvtx_pushpop_trace", "NVTX Push/Pop Range Trace", Nvtx, nvtx_pushpop_trace::start).formerly("nvtxpptrace")
        .taking(RANGE_ARGUMENTS).about("Every push/pop range, with its parent and the time in its children."),
    Definition::new("nvtx_kern_sum", "NVTX Range Kernel Summary", Gpu, nvtx_kern_sum::start).formerly("nvtxkernsum")
        .taking(KERNEL_AND_RANGE_ARGUMENTS).about("Kernels by each range around their launch calls, for each thread."),
    Definition::new("nvtx_gpu_proj_sum", "NVTX GPU Projection Summary", Gpu, nvtx_gpu_proj::summary).with_vulkan()
        .taking(RANGE_ARGUMENTS).about("For each range's name, the time from the first to the last GPU work that it launched."),
    Definition::new("nvtx_gpu_proj_trace", "NVTX GPU Projection Trace", Gpu, nvtx_gpu_proj::each).with_vulkan().formerly("nvtxgpuproj")
        .taking(RANGE_ARGUMENTS).about("Every range that launched GPU work, with the time from the first of it to the last."),
    Definition::new("nvtx_counter_sum", "NVTX Counter Summary", Nvtx, nvtx_counter_sum::start)
        .by_default().lacking("samples of NVTX counters.")
        .taking_only(Kinds::COUNTERS).about("The average, the extremes and the last value of each NVTX counter."),
    Definition::new("osrt_sum", "OS Runtime Summary", Osrt, call_sums::os).formerly("osrtsum").by_default()
        .summing(Kinds::OS_CALLS).about("Time in each OS call."),
    Definition::new("cuda_api_sum", "CUDA API Summary", Cuda, call_sums::cuda).formerly("cudaapisum").by_default()
        .summing(Kinds::CUDA_CALLS).about("Time in each CUDA call, without the driver calls that the runtime makes."),
    Definition::new("cuda_api_trace", "CUDA API Trace", Cuda, api_traces::cuda).formerly("cudaapitrace")
        .about("Every CUDA call."),
    Definition::new("cuda_gpu_kern_sum", "CUDA GPU Kernel Summary", Gpu, gpu_sums::kernels).formerly("gpukernsum").by_default()
        .taking(NAME_AND_RANGE_ARGUMENTS).summing(Kinds::GPU_WORK).about("Time on the GPU by kernel."),
    Definition::new("cuda_gpu_kern_gb_sum", "CUDA GPU Kernel/Grid/Block Summary", Gpu, gpu_sums::kernels_by_shape)
        .taking(NAME_AND_RANGE_ARGUMENTS).summing(Kinds::GPU_WORK).about("Time on the GPU by kernel, grid and block."),
    Definition::new("cuda_gpu_mem_time_sum", "CUDA GPU MemOps Summary (by Time)", Gpu, gpu_sums::memory_time)
        .formerly("gpumemtimesum").by_default().summing(Kinds::GPU_WORK).about("Time on the GPU by kind of copy or memset."),
    Definition::new("cuda_gpu_mem_size_sum", "CUDA GPU MemOps Summary (by Size)", Gpu, gpu_sums::memory_size)
        .formerly("gpumemsizesum").by_default().summing(Kinds::GPU_WORK).about("Megabytes by kind of copy or memset."),
    Definition::new("cuda_gpu_sum", "CUDA GPU Summary (Kernels/MemOps)", Gpu, gpu_sums::all).formerly("gpusum")
        .taking(NAME_AND_RANGE_ARGUMENTS).summing(Kinds::GPU_WORK).about("Time on the GPU by kernel, copy and memset together."),
    Definition::new("cuda_api_gpu_sum", "CUDA Summary (API/Kernels/MemOps)", Cuda, gpu_sums::all_and_calls).formerly("apigpusum")
        .taking(NAME_AND_RANGE_ARGUMENTS).summing(Kinds::GPU_WORK.and(Kinds::CUDA_CALLS)).about("Time by CUDA call, kernel, copy and memset together."),
    Definition::new("cuda_gpu_trace", "CUDA GPU Trace", Gpu, cuda_gpu_trace::start).formerly("gputrace")
        .taking(NAME_AND_RANGE_ARGUMENTS).about("Every kernel, copy and memset."),
    Definition::new("cuda_kern_exec_sum", "CUDA Kernel Launch & Exec Time Summary", Gpu, cuda_kern_exec_sum::start)
        .formerly("kernexecsum").taking(NAME_AND_RANGE_ARGUMENTS)
        .about("For each kernel and thread: its launch call (A), its wait in the queue (Q), its run (K), and all (T)."),
    Definition::new("cuda_kern_exec_trace", "CUDA Kernel Launch & Exec Time Trace", Gpu, cuda_kern_exec_trace::start)
        .formerly("kernexectrace").taking(NAME_AND_RANGE_ARGUMENTS).ignoring_ranges()
        .about("Every kernel, with the times of its launch call, its wait in the queue and its run."),
    Definition::new("kernel_efficiency_sum", "Kernel Efficiency Summary", Gpu, kernel_efficiency_sum::start)
        .taking(NAME_AND_RANGE_ARGUMENTS).summing(Kinds::GPU_WORK)
        .about("For each kernel and shape: its theoretical occupancy, what limits that, its waves, and the share of the GPU that it leaves empty."),
    Definition::new("flops_sum", "FLOP Summary", Gpu, flops_sum::start)
        .lacking("operators with both shapes and GPU work. Shapes come from `cutrace profile --python`, from `-t cuda,cublas`, or from torch.profiler with record_shapes=True.")
        .taking_only(Kinds::NONE).about("For each operator and shape: its FLOPs, bytes and GPU time, its share of the GPU's peaks, and which of them bounds it."),
    kernel_counter_sum::DEFINITION,
    cuda_memory_sum::DEFINITION,
    Definition::new("um_sum", "Unified Memory Analysis Summary", Gpu, um_sums::by_address).formerly("unifiedmemory")
        .taking(&[um_sums::ROWS]).lacking(um_sums::LACKING).ignoring_ranges()
        .about("Migrations and page faults of unified memory, by address."),
    Definition::new("um_total_sum", "Unified Memory Totals Summary", Gpu, um_sums::totals).formerly("unifiedmemorytotals")
        .lacking(um_sums::LACKING).ignoring_ranges().about("Migrations and page faults of unified memory, in all."),
    Definition::new(RANK_SUM, "Rank Summary", Gpu, rank_sum::start).with_vulkan()
        .about("For each rank, or other process with GPU work: its time in kernels, NCCL, copies and CUDA calls. Command buffers count as compute."),
    Definition::new("operator_sum", "PyTorch Operator Summary", Nvtx, code_sums::operators)
        .lacking("operators of PyTorch. --python records them, and so do torch.profiler and torch.autograd.profiler.emit_nvtx().")
        .taking_only(Kinds::NONE).about("For each operator: its host time, the GPU time that it launched, and the GPU's idle time while it ran."),
    Definition::new("module_sum", "PyTorch Module Summary", Nvtx, code_sums::modules)
        .lacking("modules of PyTorch. --python records them, and so does torch.profiler with with_stack=True.")
        .taking_only(Kinds::NONE).about("The same for each nn.Module, with its backward pass, and with all layers as one."),
    Definition::new("python_line_sum", "Python Line Summary", Nvtx, code_sums::python_lines)
        .taking(&[code_sums::OWN]).lacking("Python frames. --python records them, and so does torch.profiler with with_stack=True.")
        .taking_only(Kinds::NONE).about("The same for each line of Python. With :own, only for the lines of your own code."),
    Definition::new("cuda_graph_kern_sum", "CUDA Graph Kernel Summary", Gpu, graph_kern_sum::start).ignoring_ranges()
        .lacking("kernels of CUDA graphs whose capture was recorded. That takes --python, and CUPTI timing each node.")
        .about("Time on the GPU by each kernel of a graph, and the range, operator, module and line that captured it."),
    Definition::new("sched_sum", "Scheduling Summary", Sched, sched_sum::start)
        .taking_only(Kinds::OTHERS).about("For each thread: its time running, preempted and blocked."),
    Definition::new("cpu_sample_sum", "CPU Sample Summary", Sample, sample_sum::start).with_vulkan().taking(&[sample_sum::GPU_IDLE])
        .about("The hottest functions, by the samples in each (Self) and in all that it called (Total)."),
    Definition::new("backtrace_sum", "Long Calls by Caller", Backtrace, call_sums::by_caller)
        .summing(Kinds::OTHERS).about("Time in the OS and CUDA calls that have a backtrace, by their callers."),
    Definition::new("library_sum", "Library Call Summary", Library, call_sums::libraries)
        .summing(Kinds::OTHERS).about("Time in each call of cuBLAS, cuDNN, NCCL, MPI and OpenGL, by the size of its message."),
    Definition::new("mpi_event_sum", "MPI Event Summary", Library, call_sums::mpi)
        .summing(Kinds::OTHERS).about("Time in each call of MPI."),
    Definition::new("vulkan_api_sum", "Vulkan API Summary", Vulkan, vulkan_sums::calls).with_vulkan().by_default()
        .lacking(vulkan_sums::LACKING_CALLS).summing(Kinds::OTHERS).about("Time in each call of Vulkan that does work."),
    Definition::new("vulkan_api_trace", "Vulkan API Trace", Vulkan, api_traces::vulkan).with_vulkan()
        .lacking(vulkan_sums::LACKING_CALLS).ignoring_ranges().ignoring_work().about("Every call of Vulkan that does work."),
    Definition::new("vulkan_gpu_sum", "Vulkan GPU Summary", Vulkan, vulkan_sums::work).with_vulkan().by_default()
        .lacking(vulkan_sums::LACKING_WORK)
        .summing(Kinds::GPU_WORK.and(Kinds::OTHERS)).about("Time on the GPU by command buffer, render pass, label, dispatch, draw and copy. Each share is of its own kind."),
    Definition::new("vulkan_gpu_marker_sum", "Vulkan GPU Range Summary", Vulkan, vulkan_sums::labels).formerly("vulkangpumarkersum")
        .with_vulkan().by_default().lacking(vulkan_sums::LACKING_LABELS).summing(Kinds::OTHERS).about("Time on the GPU in each debug label."),
    Definition::new("vulkan_gpu_trace", "Vulkan GPU Trace", Vulkan, vulkan_gpu_trace::start).with_vulkan()
        .lacking(vulkan_sums::LACKING_WORK).ignoring_ranges().about("Every command buffer, render pass, label, dispatch, draw and copy."),
    Definition::new("frame_sum", "Frame Time Summary", Library, frame_sum::start).with_vulkan().by_default()
        .lacking("frames. Record them with -t vulkan or -t opengl.")
        .summing(Kinds::OTHERS).about("The time from one present of Vulkan, or swap of OpenGL, to the next: its percentiles, its 1% low and its stutters."),
    Definition::new("gpu_metric_sum", "GPU Metric Summary", Metric, metric_sum::start)
        .taking_only(Kinds::OTHERS).about("Each GPU's utilisation, memory, power, clocks and temperature, and its SM, tensor and DRAM activity."),
];
