//! Time by operator, by module and by Python function.

use cutrace_model::{Payload, Trace};

use crate::scene::*;

impl Scene {
    /// A range that begins and ends a microsecond outside what it holds.
    fn around(&mut self, domain: &str, name: &str, sequence: Option<u64>, body: impl FnOnce(&mut Self)) {
        let (start, domain) = (self.pass(US).start, self.builder.name(domain));
        body(self);
        let end = self.pass(US).end;
        let range = self.builder.range(self.main, name, start..end);
        (range.domain, range.payload) = (domain, sequence.map(Payload::U64));
    }

    fn frame(&mut self, name: &str, body: impl FnOnce(&mut Self)) {
        self.around("Python", name, None, body);
    }

    fn operator(&mut self, name: &str, sequence: u64, body: impl FnOnce(&mut Self)) {
        self.around("PyTorch", name, Some(sequence), body);
    }
}

/// Each row's name, calls, GPU time and self GPU time, in microseconds.
fn gpu_times(trace: &Trace, report: &str) -> Vec<String> {
    let brief = |row: String| {
        let cells: Vec<&str> = row.split(',').collect();
        let micros = |at: usize| cells[at].parse::<i64>().unwrap() / US;
        format!("{} {} {} {}", cells[7], cells[0], micros(3), micros(4))
    };
    rows(trace, report).into_iter().map(brief).collect()
}

#[test]
fn an_operator_has_its_host_time_its_kernels_and_the_idle_time_with_and_without_those_that_it_called() {
    let mut scene = Scene::new();
    scene.compute("first", MS);
    scene.operator("aten::linear", 1, |scene| {
        scene.pass(2 * MS);
        scene.operator("aten::addmm", 1, |scene| _ = scene.queue(7, "gemm", 5 * MS));
    });
    assert_eq!(
        rows(&scene.build(), "operator_sum"),
        [
            "1,12000,12000,5000000,5000000,11000,11000,aten::addmm",
            "1,2014000,2002000,5000000,0,2012000,2001000,aten::linear"
        ]
    );
}

#[test]
fn a_function_that_calls_itself_counts_its_time_once() {
    let mut scene = Scene::new();
    scene.frame("tree.py(4): visit", |scene| {
        scene.queue(7, "gemm", MS);
        scene.frame("<built-in function len>", |scene| {
            scene.frame("tree.py(4): visit", |scene| _ = scene.queue(7, "gemm", 2 * MS));
        });
    });
    assert_eq!(gpu_times(&scene.build(), "python_line_sum"), ["visit (tree.py:4) 2 3000 3000"]);
}

#[test]
fn a_module_has_the_path_of_its_classes_and_the_work_of_its_backward_operators() {
    let mut scene = Scene::new();
    scene.frame("nn.Module: Net_0", |scene| {
        for (number, class) in (0..).zip(["Linear_0", "Linear_1", "Norm_0"]) {
            scene.frame(&format!("nn.Module: {class}"), |scene| {
                scene.operator("aten::mm", number, |scene| _ = scene.queue(7, "gemm", MS));
            });
        }
    });
    scene.main = scene.thread("autograd");
    scene.operator("autograd::engine::evaluate_function: MmBackward0", 2, |scene| {
        scene.operator("MmBackward0", 2, |scene| _ = scene.queue(7, "gemm", 4 * MS));
    });
    assert_eq!(
        gpu_times(&scene.build(), "module_sum"),
        ["Net/Norm 1 5000 5000", "Net/Linear 2 2000 2000", "Net 1 7000 0"]
    );
}

#[test]
fn the_ranges_of_fsdp_and_of_layer_hooks_give_modules_with_all_layers_as_one() {
    let mut scene = Scene::new();
    for layer in 0..3 {
        scene.host_code(&format!("FSDP::pre_forward (blocks.{layer}), op_id = {layer}"), US);
        scene.queue(7, "attention", 2 * MS);
        let hooked = format!("{{'Module': 'blocks.{layer}.mlp', 'Inputs': [[8, 4]]}}");
        scene.around("", &hooked, None, |scene| _ = scene.queue(7, "gemm", MS));
        scene.host_code(&format!("FSDP::post_forward (blocks.{layer})"), US);
    }
    assert_eq!(gpu_times(&scene.build(), "module_sum"), ["blocks.N 3 9000 6000", "blocks.N.mlp 3 3000 3000"]);
}

#[test]
fn a_finding_names_the_users_innermost_function_and_the_librarys_beside_it() {
    let trace = Scene::stalled(|scene| {
        scene.frame("train.py(30): main", |scene| {
            scene.frame("data.py(12): transform", |scene| {
                scene.frame("PIL/Image.py(2200): resize", |scene| _ = scene.pass(10 * MS));
            });
        });
    });
    let finding = first_finding(&trace);
    assert!(finding.title.ends_with("ran host code in `transform (data.py:12)`"), "{}", finding.title);
    assert_eq!(
        finding.evidence[0],
        "Your code: `transform (data.py:12)` (100.0%), in `resize (PIL/Image.py:2200)`."
    );
}
