//! The guests of `--python`, and what must hold for every interpreter.

use std::path::Path;

use cutrace_ffi::python::Layout;
use cutrace_model::Detail;

use super::gpu::gpu_sandbox;
use super::{Guest, Recorded, Sandbox, Way, repository, run};

pub fn script(name: &str) -> String {
    repository("tests/guests/python").join(name).to_str().unwrap().into()
}

/// Such as `/…/scenes.py:12`, for the first line of the file that has this text.
pub fn place(file: impl AsRef<Path>, text: &str) -> String {
    let source = std::fs::read_to_string(&file).unwrap();
    format!(
        "{}:{}",
        file.as_ref().display(),
        1 + source.lines().position(|line| line.contains(text)).unwrap()
    )
}

/// A sandbox with the simulated GPU, in which Python leaves no files beside the guests.
pub fn sandbox() -> Sandbox {
    gpu_sandbox().with("PYTHONDONTWRITEBYTECODE", "1")
}

impl Recorded {
    /// The frames of the Python stacks of one call, in order. With an empty name, those of the samples.
    pub fn python_stacks(&self, wanted: &str) -> Vec<Vec<String>> {
        let (trace, mut found) = (self.trace(), Vec::new());
        trace.for_each_event(|event| {
            if let Detail::PythonStack { stack, call } = event.detail
                && trace.names.get(call) == wanted
            {
                found.push((event.start, stack));
            }
        });
        found.sort();
        let frames = |stack| {
            trace.stacks.get(stack).iter().map(|frame| trace.names.get(frame.function).into()).collect()
        };
        found.into_iter().map(|(_, stack)| frames(stack)).collect()
    }

    /// A number from the row of a report whose cell in the column `key` is this text, or else ends with it.
    #[track_caller]
    pub fn cell(&self, report: &str, (key, ending): (&str, &str), column: &str) -> u64 {
        let rows = self.report(report);
        let row = rows.iter().filter(|row| row[key].ends_with(ending)).min_by_key(|row| row[key].len());
        row.unwrap_or_else(|| panic!("no {ending} in {rows:#?}"))[column].parse().unwrap()
    }
}

#[track_caller]
pub fn assert_launches_have_pythons_own_stacks(python: &str) {
    let run =
        sandbox().with_lossless_floods().record(Way::Profile, "--python", &[python, &script("lines.py")]);
    let (found, wanted): (_, Vec<Vec<String>>) =
        (run.python_stacks("cuLaunchKernel"), serde_json::from_str(&run.ran.stdout).unwrap());
    assert!(
        found.len() == wanted.len() && found.len() > 34_000,
        "{python}: {} stacks; {:?}",
        found.len(),
        run.ran.stderr
    );
    for (found, wanted) in found.iter().zip(&wanted) {
        // The frames that are not shown count against the limit.
        let least = if wanted.len() == 250 { 240 } else { wanted.len() };
        assert!(found.len() >= least && wanted.starts_with(found), "{python}: {found:#?} for {wanted:#?}");
    }
}

#[track_caller]
pub fn assert_a_deep_recursion_and_an_import_hook_are_unharmed(python: &str) {
    for scene in ["overflow", "finder"] {
        let run =
            Sandbox::new().record_unchanged(Way::Profile, "--python", &[python, &script("scenes.py"), scene]);
        assert!(!run.ran.stderr.contains("Error"), "{python}: {:?}", run.ran);
    }
}

/// Returns its minor version.
#[track_caller]
pub fn assert_layout_is_that_of_the_headers(python: &str) -> u64 {
    let sandbox = Sandbox::new();
    let ask = "import sys, sysconfig; print(sys.version_info[1], sysconfig.get_path('include'), end='')";
    let answer = run(sandbox.command(&[python, "-c", ask])).succeeded().stdout;
    let (minor, headers) = answer.split_once(' ').unwrap();
    let program = Guest::new("python/layout.c").flags(&[
        "-isystem",
        headers,
        "-isystem",
        &format!("{headers}/internal"),
    ]);
    let (theirs, layout) =
        (run(sandbox.command(&[program.build()])).stdout, Layout::of(minor.parse().unwrap()).unwrap());
    let mut theirs: Vec<String> = theirs.lines().map(|line| line.replace(' ', ": ")).collect();
    let ours = format!("{layout:?}").replace("Some(", "").replace([')', '}'], "");
    let mut ours: Vec<&str> =
        ours.split(',').skip(1).map(str::trim).filter(|field| !field.ends_with("None")).collect();
    theirs.sort();
    ours.sort();
    assert_eq!(ours, theirs, "{python}");
    layout.minor
}

pub fn has_sample(trace: &cutrace_model::Trace) -> bool {
    let mut found = false;
    trace.for_each_event(|event| {
        found |= matches!(event.detail, Detail::PythonStack { call, .. } if trace.names.get(call).is_empty())
    });
    found
}

/// Runs a file of tests/python against the package in the checkout and the command that was just built.
#[track_caller]
pub fn pytest(python: &str, file: &str) {
    let sandbox = Sandbox::new().with_cutrace_on_path("cutrace").with("PYTHONPATH", repository("python"));
    let file = repository("tests/python").join(file);
    let ran = run(sandbox.command(&[
        python,
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        "--basetemp=tmp",
        file.to_str().unwrap(),
    ]));
    assert!(ran.status.success(), "{}{}", ran.stdout, ran.stderr);
}
