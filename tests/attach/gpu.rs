//! Attaching to a program that uses the simulated GPU.

use crate::support::gpu::{TIMINGS, gpu_sandbox};
use crate::support::*;

fn launches_and_kernels(run: &Recorded) -> (u64, Vec<String>) {
    let joined =
        "SELECT value, count(*) FROM CUPTI_ACTIVITY_KIND_KERNEL AS kernel JOIN StringIds ON id = shortName
        JOIN CUPTI_ACTIVITY_KIND_RUNTIME USING (correlationId) GROUP BY 1";
    (run.counts("cuda_api_sum")["cuLaunchKernel"], run.query(joined))
}

#[test]
fn each_attach_has_the_kernels_of_its_own_time_and_leaves_no_thread() {
    skip_without!(Ptrace);
    let sandbox = gpu_sandbox();
    let mut program = sandbox.untraced("gpu, launch 10 3, sync");
    let threads = std::path::PathBuf::from(format!("/proc/{}/task", program.pid()));
    let before = threads.read_dir().unwrap().count();
    for (timing, count) in TIMINGS.into_iter().cycle().zip([20, 30, 40, 50]) {
        let run = sandbox
            .record_attached(program.pid(), timing, || program.does(&format!("launch 10 {count}, sync")));
        assert_eq!(launches_and_kernels(&run), (count, vec![format!("tick|{count}")]), "{timing}");
        assert_eq!(format!("--gpu-timing={:?}", run.sources()[0]).to_lowercase(), timing);
        run.assert_whole();
        wait_until("our threads have left", || threads.read_dir().unwrap().count() == before);
        program.does("launch 10 5, sync");
    }
    program.end().succeeded();
    assert_eq!(sandbox.times_logged("misuse"), 0);
}

#[test]
fn a_program_that_starts_cuda_after_the_attach_is_timed() {
    skip_without!(Ptrace);
    for timing in TIMINGS {
        let sandbox = gpu_sandbox();
        let mut program = sandbox.untraced("");
        let run = sandbox.record_attached(program.pid(), timing, || program.does("gpu, launch 10 8, sync"));
        assert_eq!(launches_and_kernels(&run), (8, vec!["tick|8".into()]), "{timing}");
        program.does("launch 10 5, sync, reset");
        program.end().succeeded();
    }
}

#[test]
fn a_thread_that_launches_without_rest_survives_attach_after_attach() {
    skip_without!(Ptrace);
    let sandbox = gpu_sandbox();
    let mut program = sandbox.untraced("gpu, graph, launcher 20, launcher 50");
    for timing in TIMINGS.into_iter().cycle().take(rounds(8, 200) as usize) {
        sandbox.record_attached(program.pid(), timing, || program.does("sleep 20, graph"));
    }
    program.does("sync");
    assert_eq!(sandbox.times_logged("misuse"), 0);
}

#[test]
fn a_stream_capture_that_began_earlier_is_not_broken() {
    skip_without!(Ptrace);
    for timing in TIMINGS {
        let sandbox = gpu_sandbox();
        let mut program = sandbox.untraced("gpu, begin-capture");
        sandbox.record_attached(program.pid(), timing, || program.does("launch-captured, sleep 30"));
        program.does("end-capture, begin-capture");
        sandbox.record_attached(program.pid(), timing, || program.does("end-capture, launch 10 2, sync"));
        assert_eq!(sandbox.times_logged("misuse"), 0);
    }
}

#[test]
fn a_kernel_that_never_ends_does_not_keep_it_attached() {
    skip_without!(Ptrace);
    for timing in TIMINGS {
        let sandbox = gpu_sandbox();
        let mut program = sandbox.untraced("gpu");
        let run = sandbox.record_attached(program.pid(), timing, || program.does("endless"));
        assert_eq!(run.counts("cuda_api_sum")["cuLaunchKernel"], 1);
        program.does("ranges after 1");
    }
}

#[test]
fn functions_that_the_program_had_looked_up_are_hooked_too() {
    skip_without!(Ptrace);
    let sandbox = gpu_sandbox();
    let mut program = sandbox.untraced("gpu, launch-looked-up");
    let run = sandbox
        .record_attached(program.pid(), "", || program.does("launch-looked-up, launch-looked-up, sync"));
    assert_eq!(launches_and_kernels(&run), (2, vec!["tick|2".into()]));
    program.does("launch-looked-up, sync");
}

#[test]
fn cupti_times_the_launches_that_no_hook_sees() {
    skip_without!(Ptrace);
    let sandbox = gpu_sandbox();
    let mut program = sandbox.untraced("gpu");
    let run = sandbox.record_attached(program.pid(), "", || {
        wait_until("a kernel is timed", || {
            program.does("launch-past-hooks");
            sandbox.so_far_in("attached").is_some_and(|trace| trace.names.find("tick").is_some())
        })
    });
    assert!(run.counts("cuda_api_sum").contains_key("cudaDeviceSynchronize"));
    program.does("launch-past-hooks");
}
