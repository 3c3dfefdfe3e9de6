//! What the driver does by itself: moving unified memory, and loading and compiling modules.

use std::ops::Range;

use cutrace_analysis::Cause;
use cutrace_model::Direction::{UnifiedDeviceToHost, UnifiedHostToDevice};
use cutrace_model::{
    Access, CpuPageFault, Detail, DriverActivity, DriverOverhead, Flat, GpuPageFault, Migration,
    MigrationCause, NameId, Trace,
};

use crate::scene::*;

const MEGABYTE: u64 = 1_000_000;

fn hold_up(scene: &mut Scene, activity: DriverActivity, time: Range<i64>) {
    let overhead = DriverOverhead { correlation: 0, name: NameId::EMPTY, activity };
    scene.builder.event(scene.main, time, Detail::Flat(Flat::DriverOverhead(overhead)));
}

/// Between two kernels, a launch of 40 ms that spends these parts of it, in ms, on the driver's work.
fn slow_launch(parts: &[(DriverActivity, Range<i64>)]) -> Trace {
    let mut scene = Scene::new();
    scene.compute("first", 10 * MS);
    let (start, call) = (scene.now, scene.cuda_call("cuLaunchKernel", 40 * MS));
    for (activity, part) in parts {
        hold_up(&mut scene, *activity, start + part.start * MS..start + part.end * MS);
    }
    let time = scene.pass(50 * MS);
    scene.builder.kernel(call, "second", time);
    scene.build()
}

#[test]
fn loading_and_compiling_inside_a_launch_are_not_blamed_on_launching() {
    use DriverActivity::*;
    let trace = slow_launch(&[(ModuleLoading, 1..38), (Compiling, 5..15), (FunctionLoading, 37..39)]);
    assert_eq!(findings(&trace), [("module_loading", 28 * MS), ("jit_compiling", 10 * MS)]);
    assert_eq!(idle(&diagnose(&trace), Cause::Launching), 2 * MS);
    assert!(first_finding(&trace).remedy.contains("Warm up"));
}

#[test]
fn a_full_queue_and_a_profilers_own_overhead_are_not_one_off_work() {
    let trace =
        slow_launch(&[(DriverActivity::CommandBufferFull, 0..20), (DriverActivity::ProfilerFlush, 20..40)]);
    assert_eq!(findings(&trace)[0], ("launching", 40 * MS));
}

#[test]
fn loading_in_a_first_step_that_is_set_apart_is_no_finding() {
    let mut scene = Scene::new();
    scene.steps(STEPS, |scene, number| {
        scene.compute("forward", MS);
        if number == 0 {
            let time = scene.pass(50 * MS);
            hold_up(scene, DriverActivity::ModuleLoading, time);
        }
        scene.compute("backward", MS);
    });
    assert_eq!(findings(&scene.build()), []);
}

/// In each step, a kernel of 10 ms runs while four pages of a megabyte move, for 1 ms each.
fn migrating(causes: [MigrationCause; 4]) -> Trace {
    let mut scene = Scene::new();
    scene.steps(STEPS, |scene, _| {
        scene.compute("scale", 10 * MS);
        for (page, cause) in (0..).zip(causes) {
            let direction =
                if cause == MigrationCause::Eviction { UnifiedDeviceToHost } else { UnifiedHostToDevice };
            let (start, migration) =
                (scene.now - (9 - 2 * page) * MS, Migration { cause, address: 0x1000 << page });
            scene.builder.migration(scene.main, direction, migration, MEGABYTE, start..start + MS);
        }
    });
    scene.build()
}

#[test]
fn pages_that_move_on_demand_cost_their_time_even_while_a_kernel_runs() {
    use MigrationCause::*;
    let trace = migrating([PageFault, SpeculativePrefetch, PageFault, UserPrefetch]);
    assert_eq!(findings(&trace), [("unified_memory", 30 * MS)]);
    let finding = first_finding(&trace);
    assert_eq!(
        finding.evidence,
        [
            "[CUDA memcpy Unified Host-to-Device]: 30.0 MB in 30 migrations, which took 30.0 ms.",
            "While running `scale` (100.0%)."
        ]
    );
    assert!(finding.remedy.contains("cudaMemPrefetchAsync"));
    assert!(
        first_finding(&migrating([PageFault, Eviction, PageFault, Eviction])).remedy.contains("does not fit")
    );
    assert_eq!(findings(&migrating([UserPrefetch; 4])), []);
}

#[test]
fn a_migration_is_not_work_whose_launch_is_missing() {
    let trace = migrating([MigrationCause::PageFault; 4]);
    assert!(!diagnosis_text(&trace).contains("launch call"));
    for report in ["nvtx_gpu_proj_sum", "cuda_memcpy_sync"] {
        assert!(!rows(&trace, report).concat().contains("launch"), "{report}");
    }
}

#[test]
fn the_reports_add_up_migrations_and_faults_by_address_and_in_all() {
    let mut scene = Scene::new();
    for (direction, address, start) in [
        (UnifiedHostToDevice, 0xa000, 0),
        (UnifiedDeviceToHost, 0xa000, MS),
        (UnifiedHostToDevice, 0xb000, 2 * MS),
    ] {
        let migration = Migration { cause: MigrationCause::PageFault, address };
        scene.builder.migration(scene.main, direction, migration, MEGABYTE, start..start + MS / 2);
    }
    let on_gpu = GpuPageFault { device: 0, address: 0xa000, count: 5, access: Access::Read };
    scene.builder.event(scene.main, 0..10, Detail::Flat(Flat::GpuPageFault(on_gpu)));
    let on_cpu = CpuPageFault {
        address: 0xc000,
        instruction: 0,
        function: NameId::EMPTY,
        module: NameId::EMPTY,
        is_unresolved: 1,
    };
    scene.builder.instant(scene.main, MS, Detail::Flat(Flat::CpuPageFault(on_cpu)));
    let trace = scene.build();
    let by_address =
        ["0xA000,1.000,1.000,0,5,2000.000", "0xB000,1.000,0.000,0,0,2000.000", "0xC000,0.000,0.000,1,0,"];
    assert_eq!(rows(&trace, "um_sum"), by_address);
    assert_eq!(
        rows(&trace, "um_sum:rows=1"),
        [by_address[0], "# Shown: 1 of 3 addresses. Add :rows=N for more."]
    );
    assert_eq!(rows(&trace, "um_total_sum"), ["2.000,1.000,1,5,0xA000,0xC000"]);
}
