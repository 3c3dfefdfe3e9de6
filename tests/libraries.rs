//! Calls of cuBLAS, cuDNN and NCCL, which are simulated, and of real Open MPI and Mesa.

use crate::support::gpu::{gpu_sandbox, simulated_driver};
use crate::support::perfetto::Perfetto;
use crate::support::*;

const ALL: &str = "-t cuda,nvtx,osrt,cublas,cudnn,nccl,mpi,opengl";
const GEMM: &str = "cublasGemmStridedBatchedEx";
const NORM: &str = "cudnnBatchNormalizationForwardTraining";

fn on_the_gpu(source: &str) -> Guest {
    Guest::new(format!("libraries/{source}.c")).linked_to(&simulated_driver())
}

fn library(version: u32) -> String {
    on_the_gpu("simulated")
        .flags(&[&format!("-DVERSION={version}")])
        .library(&format!("libcublas.so.{version}"))
        .build()
}

#[test]
fn linked_calls_are_recorded_with_their_arguments_intact_however_they_are_bound() {
    for binding in [&["-Wl,-z,lazy"][..], &["-Wl,-z,now,-z,relro"], &["-fno-plt"]] {
        let program = on_the_gpu("plugin").flags(binding).linked_to(&library(3)).build();
        let run = gpu_sandbox().record_unchanged(Way::Profile, ALL, &[&program, "0"]);
        run.assert_counts("library_sum", &[(GEMM, 10), (NORM, 10), ("ncclAllReduce", 10)]);
        assert_eq!(
            run.query("SELECT DISTINCT library, bytes FROM CUTRACE_LIBRARY_CALLS ORDER BY 1"),
            ["cublas|", "cudnn|", "nccl|2000"]
        );
    }
}

#[test]
fn only_the_libraries_that_are_asked_for_are_recorded_and_they_hold_their_launches() {
    let program = [on_the_gpu("plugin").linked_to(&library(3)).build(), "0".into()];
    assert!(gpu_sandbox().record(Way::Profile, "", &program).lines("library_call").is_empty());
    assert_contains(
        &gpu_sandbox().record(Way::Profile, "-t mpi", &program).read("stats -r library_sum").stdout,
        "made none of those",
    );
    let run = gpu_sandbox().record(Way::Preload, "-t cuda,cublas", &program);
    run.assert_counts("library_sum", &[(GEMM, 10)]);
    run.assert_survives_export_and_merge("library_sum");
    let sql = "SELECT outer_.name, count(*) FROM slice JOIN slice outer_ ON outer_.id = slice.parent_id WHERE slice.name = 'cuLaunchKernel' GROUP BY 1";
    assert_eq!(Perfetto::open(&run, "").query(sql), [format!("{GEMM}|10")]);
}

fn plugin(version: u32) -> String {
    on_the_gpu("plugin").library(&format!("plugin{version}.so")).linked_to(&library(version)).build()
}

#[test]
fn a_choice_between_two_definitions_is_left_to_the_loader_and_the_trace_says_so() {
    let program = [on_the_gpu("loader").build(), plugin(1), plugin(2)];
    let run = gpu_sandbox().with("GLOBAL", "1").record_unchanged(Way::Profile, ALL, &program);
    assert_eq!(run.ran.stdout, "2 4 ");
    assert_eq!(run.counts("library_sum")[GEMM], 1);
    assert_contains(&run.diagnostic("library-call-ambiguous"), "LD_BIND_NOW=1");
}

#[test]
fn a_call_at_the_very_top_of_a_fibers_stack_is_recorded() {
    let program = on_the_gpu("fiber").linked_to(&library(3)).build();
    gpu_sandbox()
        .record_unchanged(Way::Profile, ALL, &[program])
        .assert_counts("library_sum", &[(NORM, 1), (GEMM, 512)]);
}

#[test]
fn plugins_reach_their_own_version_and_a_probe_finds_nothing_of_ours() {
    let program = [on_the_gpu("loader").build(), plugin(1), plugin(2), plugin(2), library(3)];
    let run = gpu_sandbox().with("LD_BIND_NOW", "1").record_unchanged(Way::Profile, ALL, &program);
    assert_eq!(run.ran.stdout, "2 4 4 3 ");
    run.assert_counts("library_sum", &[(GEMM, 4), (NORM, 3)]);
}

#[test]
fn the_rank_whose_nccl_kernels_are_shortest_is_the_one_that_was_waited_for() {
    let script = "RANK=0 $0 0 & RANK=1 $0 8000 & RANK=2 $0 0; wait";
    let run = gpu_sandbox().record(
        Way::Profile,
        ALL,
        &["sh", "-c", script, &on_the_gpu("plugin").linked_to(&library(3)).build()],
    );
    let finding = run.finding("awaited_rank");
    ["waited for rank 1", "AllReduce of 2,000 bytes"]
        .iter()
        .for_each(|words| assert_contains(&finding.to_string(), words));
    assert_near(&finding["time_ns"], 10 * 8_000_000);
}

/// For each communicator with collectives of these many bytes, the ranks that used it.
fn ranks_by_communicator(run: &Recorded, bytes: u32) -> Vec<String> {
    run.query(&format!(
        "SELECT group_concat(rank) FROM (SELECT DISTINCT communicator, rank FROM CUTRACE_LIBRARY_CALLS
         JOIN CUTRACE_PROCESSES ON globalPid = globalTid >> 24 << 24 WHERE bytes = {bytes} AND communicator ORDER BY rank)
         GROUP BY communicator ORDER BY 1"
    ))
}

#[test]
fn a_communicator_of_nccl_has_one_number_on_all_its_ranks_after_a_split_too() {
    let source = Guest::new("libraries/communicators.c");
    let nccl = source.clone().flags(&["-DLIBRARY"]).library("libnccl.so.2").build();
    let program = [
        "sh",
        "-c",
        "for rank in 0 1 2 3; do RANK=$rank $0 $rank || exit; done",
        &source.linked_to(&nccl).build(),
    ];
    let run = Sandbox::new().record(Way::Profile, "-t nccl", &program);
    assert_eq!([4, 2].map(|bytes| ranks_by_communicator(&run, bytes)), [vec!["0,1,2,3"], vec!["0,1", "2,3"]]);
}

#[test]
fn a_large_count_call_has_its_usual_name_and_sizes_do_not_stop_at_32_bits() {
    let source = Guest::new("libraries/large_counts.c");
    let mpi = source.clone().flags(&["-DLIBRARY"]).library("libmpi.so.12").build();
    let run = Sandbox::new().record(Way::Profile, "-t mpi", &[source.linked_to(&mpi).build()]);
    assert_eq!(
        run.query(
            "SELECT value, bytes FROM CUTRACE_LIBRARY_CALLS JOIN StringIds ON id = nameId ORDER BY start"
        ),
        ["MPI_Send|24", "MPI_Send|6000000000", "MPI_Allreduce|20000000000"]
    );
}

fn under_mpirun(arguments: &[&str]) -> Recorded {
    let program = Guest::new("libraries/mpi.c").flags(&["-l:libmpi.so.40"]).build();
    let mpirun =
        "mpirun --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo --mca btl self,vader -n 2"
            .split(' ');
    Sandbox::new().try_record(
        Way::Profile,
        "-t nvtx,osrt,mpi",
        &mpirun.chain([program.as_str()]).chain(arguments.iter().copied()).collect::<Vec<_>>(),
    )
}

#[test]
fn open_mpis_collectives_have_their_sizes_and_the_late_rank_is_named() {
    skip_without!(OpenMpi);
    let run = under_mpirun(&[]);
    let sql = "SELECT value, bytes, count(*) FROM CUTRACE_LIBRARY_CALLS JOIN StringIds ON id = nameId GROUP BY 1, 2";
    assert_eq!(
        run.query(sql),
        ["MPI_Allgather|24|2", "MPI_Allreduce|8000|20", "MPI_Finalize||2", "MPI_Init||2"],
        "{:?}",
        run.ran
    );
    assert_contains(&run.finding("awaited_rank").to_string(), "waited for rank 1");
}

#[test]
fn a_communicator_of_open_mpi_has_one_number_on_all_its_ranks_and_another_after_a_split() {
    skip_without!(OpenMpi);
    let run = under_mpirun(&["split"]);
    assert_eq!([16, 8].map(|bytes| ranks_by_communicator(&run, bytes)), [vec!["0,1"], vec!["0", "1"]]);
}

#[test]
fn the_diagnosis_is_of_a_rank_and_not_of_its_launcher() {
    skip_without!(OpenMpi);
    assert_contains(&under_mpirun(&["unannotated"]).finding("sleep").to_string(), "usleep");
}

#[test]
fn a_rank_that_hangs_in_a_collective_is_shown_there() {
    skip_without!(OpenMpi);
    let info = under_mpirun(&["hang"]).read("info").stdout;
    assert_contains(info.split_once("Unfinished when").unwrap().1, "MPI_Barrier");
}

#[test]
fn mesas_swaps_give_frame_times() {
    skip_without!(Mesa);
    let run = Sandbox::new().record(Way::Profile, "-t opengl", &[guest("libraries/frames.c")]);
    run.assert_counts("library_sum", &[("eglSwapBuffers", 7), ("glReadPixels", 7)]);
    let frames = &run.report("frame_sum")[0];
    assert!(
        frames["Frames"] == "6" && frames["Min (ns)"].parse::<u64>().unwrap() >= 20_000_000,
        "{frames:?}"
    );
}
