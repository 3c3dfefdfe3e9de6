//! Makes one script of the timeline's modules, since a page that is one file cannot import.

/// Each comes after those that it imports from. They share one scope, so their top-level names must differ.
const MODULES: [&str; 17] = [
    include_str!("../page/timeline/dom.js"),
    include_str!("../page/timeline/format.js"),
    include_str!("../page/timeline/data.js"),
    include_str!("../page/timeline/relations.js"),
    include_str!("../page/timeline/state.js"),
    include_str!("../page/timeline/view.js"),
    include_str!("../page/timeline/rows.js"),
    include_str!("../page/timeline/paint.js"),
    include_str!("../page/timeline/screen.js"),
    include_str!("../page/timeline/selection.js"),
    include_str!("../page/timeline/describe.js"),
    include_str!("../page/timeline/panel.js"),
    include_str!("../page/timeline/search.js"),
    include_str!("../page/timeline/pointer.js"),
    include_str!("../page/timeline/keys.js"),
    include_str!("../page/timeline/print.js"),
    include_str!("../page/timeline/address.js"),
];

pub fn script() -> String {
    let (mut script, mut is_in_import) = (String::new(), false);
    for line in MODULES.iter().flat_map(|module| module.lines()) {
        if is_in_import || line.starts_with("import ") {
            is_in_import = !line.ends_with(';');
        } else {
            script.extend([line, "\n"]);
        }
    }
    script
}
