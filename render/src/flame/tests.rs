use std::path::Path;
use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::fixtures::{HOSTILE, differential, huge, plain};
use super::layout::Layout;
use super::*;
use crate::rows::Rows;

/// Each cell as `depth name x+width`, in a picture 100 wide.
fn placed(tree: &Tree, place: fn(&Tree, f64) -> Layout) -> Vec<String> {
    let cells = place(tree, 100.0).cells;
    cells
        .iter()
        .map(|cell| format!("{} {} {:.0}+{:.0}", cell.depth, tree.names[cell.name], cell.x, cell.width))
        .collect()
}

#[test]
fn the_inverted_view_merges_callers_from_the_leaves() {
    let tree = plain(&[("a|x", 2.0), ("b|x", 3.0), ("b", 5.0)]);
    assert_eq!(placed(&tree, Layout::upright), ["0 all 0+100", "1 a 0+20", "2 x 0+20", "1 b 20+80", "2 x 20+30"]);
    assert_eq!(placed(&tree, Layout::inverted), ["0 all 0+100", "1 b 0+50", "1 x 50+50", "2 a 50+20", "2 b 70+30"]);
}

#[test]
fn a_comparison_gives_room_to_what_vanished_and_ignores_a_change_in_traffic() {
    let tree = differential(&[("kept", 6.0, 600.0), ("new", 0.0, 400.0), ("old", 4.0, 0.0)]);
    assert_eq!(placed(&tree, Layout::upright), ["0 all 0+100", "1 kept 0+60", "1 new 60+20", "1 old 80+20"]);
    let picture = inline(&tree, &Options::default());
    for frame in [r#""same"><title>kept"#, r#""up6"><title>new"#, r#""down6 gone"><title>old"#] {
        assert!(picture.contains(frame), "{frame}");
    }
}

#[test]
fn negative_and_absent_values_take_no_room() {
    assert_eq!(placed(&plain(&[("a", -5.0), ("b", 5.0)]), Layout::upright), ["0 all 0+100", "1 b 0+100"]);
    let empty = Tree::from_rows(&Rows::default()).unwrap();
    assert!(inline(&empty, &Options::default()).contains("nothing to draw"));
}

#[test]
fn rows_that_are_not_a_tree_are_refused() {
    let node = |node, parent: Option<i64>| json!({"node": node, "parent": parent, "name": "a", "self": 1, "total": 1});
    let read = |rows| Tree::from_rows(&Rows::from_json(rows)).unwrap_err();
    let breadth_first = json!([node(0, None), node(1, Some(0)), node(2, Some(0)), node(3, Some(1))]);
    assert_eq!(read(breadth_first), TreeError::OutOfOrder { row: 4 });
    assert_eq!(read(json!([node(0, None), node(1, None)])), TreeError::OutOfOrder { row: 2 });
    assert_eq!(read(json!([{"node": 0, "name": "all"}])), TreeError::Missing { row: 1, column: "self" });
}

#[test]
fn labels_drop_the_package_before_the_function() {
    let fit = |name, columns: f64| look::label(name, columns * look::CHARACTER_PIXELS + 9.0);
    assert_eq!(fit("com.demo.Pool.handle", 20.0), "com.demo.Pool.handle");
    assert_eq!(fit("com.demo.Pool.handle", 19.0), "Pool.handle");
    assert_eq!(fit("std::vec::Vec::push<a::B>", 12.0), "Vec::push<a…");
    assert_eq!(fit("net/http.(*conn).serve", 19.0), "http.(*conn).serve");
    assert_eq!(fit("线程线程", 6.0), "线程…");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..ProptestConfig::default() })]

    #[test]
    fn trimming_keeps_every_total(stacks in prop::collection::vec(("([a-c]\\|){0,4}", 0..9_u8), 1..20), limit in 0..12_usize) {
        let stacks: Vec<_> = stacks.iter().map(|(stack, value)| (stack.as_str(), f64::from(*value))).collect();
        let tree = plain(&stacks).trimmed(limit);
        let mut totals: Vec<f64> = tree.nodes.iter().map(|node| node.own.head).collect();
        for (index, node) in tree.nodes.iter().enumerate().skip(1).rev() {
            prop_assert_eq!(node.depth, tree.nodes[node.parent].depth + 1);
            totals[node.parent] += totals[index];
        }
        prop_assert_eq!(totals, tree.nodes.iter().map(|node| node.total.head).collect::<Vec<_>>());
        prop_assert!(tree.nodes.len() <= 2 * limit.max(1));
    }
}

/// Writes the pictures that `browser/pictures.test.js` expects, and runs it.
#[test]
fn pictures_work_in_a_browser() {
    let shop = plain(&[
        ("main|com.shop.Cart.total|com.shop.Price.round", 3000.0),
        ("main|com.shop.Cart.total|walk|walk|com.shop.Price.round", 1000.0),
        ("main|com.shop.Cart.total", 1000.0),
        ("main|com.shop.Search.rank|score", 3950.0),
        ("main|rare|rarer", 3.0),
        ("main|rare", 47.0),
        (&format!("main|{HOSTILE}"), 1000.0),
    ]);
    let mut change = differential(&[
        ("main|checkout|price", 1e9, 6e9),
        ("main|legacy", 2e9, 0.0),
        ("main|render", 6e9, 12.2e9),
        ("main|wobble", 1e9, 1.8e9),
    ]);
    change.mark_noise(|name| name == "wobble");
    let hostile = Options { title: HOSTILE.into(), subtitle: HOSTILE.into(), ..Options::default() };
    let timed = Options { unit: "nanoseconds".into(), ..Options::default() };
    let small = Options { unit: HOSTILE.into(), most_frames: 5, ..Options::default() };
    let (first, second) = (inline(&shop, &small), inline(&change, &timed));
    let pictures = [
        ("shop.svg", svg(&shop, &hostile)),
        ("shop.html", html(&shop, &hostile)),
        ("inverted.svg", svg(&shop, &Options { inverted: true, ..Options::default() })),
        ("change.svg", svg(&change, &timed)),
        ("report.html", format!("<!doctype html><meta charset=utf-8><h1>Report</h1>{first}{second}{}", script())),
        ("huge.svg", svg(&huge(), &Options::default())),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in pictures {
        std::fs::write(folder.path().join(name), text).unwrap();
    }

    let browser = Path::new(env!("CARGO_MANIFEST_DIR")).join("browser");
    assert!(browser.join("node_modules").is_dir(), "run `npm ci --prefix render/browser` first");
    let mut node = Command::new("node");
    node.args(["--test", "pictures.test.js"]).current_dir(browser).env("PICTURES", folder.path());
    let run = node.output().expect("this test needs Node.js");
    assert!(run.status.success(), "{}{}", String::from_utf8_lossy(&run.stdout), String::from_utf8_lossy(&run.stderr));
}
