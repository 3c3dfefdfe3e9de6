//! `cutrace report`, in a browser. The export crate tests what the page holds.

use crate::support::*;

const PAGE: &str = "report1.html";

fn reported(scene: &str) -> Recorded {
    let run = Recorded::fixture(&format!("scenes/{scene}"));
    run.read("report");
    run
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    parts
        .iter()
        .fold(text, |rest, part| rest.split_once(part).unwrap_or_else(|| panic!("no {part} in {rest}")).1);
}

#[test]
fn it_has_its_sections_in_order_and_works_by_keyboard_and_in_both_themes() {
    skip_without!(Chromium);
    let run = reported("sleeping");
    let title = run.diagnosis("")["findings"][0]["title"].as_str().unwrap().to_owned();
    assert_in_order(
        &run.sandbox.check_page(PAGE, "text keyboard themes"),
        &[
            "Diagnosis",
            &title,
            "Each GPU's time",
            "sleeping",
            "Timeline",
            "Steps",
            "Kernels",
            "NVTX ranges",
            "OS calls",
            "Diagnostics",
        ],
    );
}

#[test]
fn firefox_shows_what_chromium_shows() {
    skip_without!(Chromium, Firefox);
    let run = reported("slow_steps");
    let [chromium, firefox] =
        ["chromium", "firefox"].map(|browser| run.sandbox.check_page_in(browser, PAGE, "tables slow_steps"));
    assert_contains(&firefox, "Step 9, Step 19");
    assert_eq!(firefox, chromium);
}

#[test]
fn tables_sort_and_search_and_slow_steps_are_marked() {
    skip_without!(Chromium);
    let run = reported("slow_steps");
    assert_eq!(
        run.sandbox.check_page(PAGE, "tables slow_steps").lines().collect::<Vec<_>>(),
        [
            "multiply reduce validate",
            "validate reduce multiply",
            "validate multiply reduce",
            "reduce multiply validate",
            "reduce 1 of 3",
            "Step 9, Step 19"
        ]
    );
}

#[test]
fn two_traces_start_with_what_changed() {
    skip_without!(Chromium);
    let sandbox = Sandbox::new();
    for (name, scene) in [("before.cutrace", "healthy"), ("after.cutrace", "healthy-slower")] {
        std::fs::copy(repository(&format!("tests/fixtures/scenes/{scene}.cutrace")), sandbox.path(name))
            .unwrap();
    }
    sandbox.cutrace(&["report", "before.cutrace", "after.cutrace"]).succeeded();
    assert_in_order(
        &sandbox.check_page("after.html", "text"),
        &["What changed", "before.cutrace", "multiply", "Diagnosis"],
    );
}

#[test]
fn a_trace_with_no_events_and_a_real_export_both_make_a_page() {
    skip_without!(Chromium);
    let run = Sandbox::new().record(Way::Profile, "-t none --cpuctxsw=none", &["true"]);
    run.read("report");
    assert_contains(&run.sandbox.check_page(PAGE, "text"), "There is no GPU work here");
    let Some(sample) = sample() else { return };
    run.sandbox.cutrace(&["report", "-o", "real.html", sample.to_str().unwrap()]).succeeded();
    assert_in_order(&run.sandbox.check_page("real.html", "text"), &["on copies", "GPU 1", "aten::copy_\t"]);
}

#[test]
fn a_page_names_the_filters_as_they_were_typed() {
    let run = Recorded::fixture("merged-1");
    run.read("report --filter-process rank:2");
    let page = std::fs::read_to_string(run.sandbox.path(PAGE)).unwrap();
    assert_in_order(&page, &["Processes</dt><dd>1<", "chosen by <code>--filter-process rank:2</code>"]);
}

#[test]
fn an_old_page_and_the_trace_itself_are_not_overwritten_unasked() {
    let run = Recorded::fixture("format-1-host");
    std::fs::write(run.sandbox.path(PAGE), "mine").unwrap();
    let error =
        |options: &[&str]| run.sandbox.cutrace(&[&["report", "report1.cutrace"], options].concat()).stderr;
    assert_contains(&error(&[]), "pass `-f true`");
    assert_contains(&error(&["-f", "true", "-o", "report1.cutrace"]), "the trace itself");
    assert_contains(&error(&["-o", "-"]), "cannot go to stdout");
    assert_contains(&error(&["-o", "absent/"]), "create the directory");
    assert_eq!(std::fs::read_to_string(run.sandbox.path(PAGE)).unwrap(), "mine");
    run.read("report -f true");
    assert_contains(&std::fs::read_to_string(run.sandbox.path(PAGE)).unwrap(), "load batch");
}
