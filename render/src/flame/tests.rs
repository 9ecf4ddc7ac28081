use std::path::Path;
use std::process::Command;

use tepui_analysis::stacks::OutOfOrder;

use super::fixtures::{HOSTILE, differential, huge, plain, row};
use super::layout::Layout;
use super::*;

/// Each cell as `depth name x+width`, in a picture 100 wide.
fn placed(tree: &FlameTree, place: fn(&FlameTree, f64) -> Layout) -> Vec<String> {
    let cells = place(tree, 100.0).cells;
    cells
        .iter()
        .map(|cell| format!("{} {} {:.0}+{:.0}", cell.depth, tree.calls.names[cell.name], cell.x, cell.width))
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
    let picture = inline(&tree, &PictureOptions::default());
    for frame in [r#""same"><title>kept"#, r#""up6"><title>new"#, r#""down6 gone"><title>old"#] {
        assert!(picture.contains(frame), "{frame}");
    }
}

#[test]
fn negative_and_absent_values_take_no_room() {
    assert_eq!(placed(&plain(&[("a", -5.0), ("b", 5.0)]), Layout::upright), ["0 all 0+100", "1 b 0+100"]);
    let empty = FlameTree::of_flame(&[]).unwrap();
    assert!(inline(&empty, &PictureOptions::default()).contains("nothing to draw"));
}

#[test]
fn rows_that_are_not_a_tree_are_refused() {
    let read = |parents: &[Option<usize>]| {
        let rows: Vec<_> = parents.iter().enumerate().map(|(node, &parent)| row(node, parent, "a", 1.0, 1.0)).collect();
        FlameTree::of_flame(&rows).unwrap_err()
    };
    assert_eq!(read(&[None, Some(0), Some(0), Some(1)]), OutOfOrder { row: 4 });
    assert_eq!(read(&[None, None]), OutOfOrder { row: 2 });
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
    for node in &mut change.calls.nodes {
        node.within_noise = &*change.calls.names[node.name] == "wobble";
    }
    let hostile = PictureOptions { title: HOSTILE.into(), subtitle: HOSTILE.into(), ..PictureOptions::default() };
    let timed = PictureOptions { unit: "nanoseconds".into(), ..PictureOptions::default() };
    let small = PictureOptions { unit: HOSTILE.into(), most_frames: 5, ..PictureOptions::default() };
    let (first, second) = (inline(&shop, &small), inline(&change, &timed));
    let pictures = [
        ("shop.svg", svg(&shop, &hostile)),
        ("shop.html", html(&shop, &hostile)),
        ("inverted.svg", svg(&shop, &PictureOptions { inverted: true, ..PictureOptions::default() })),
        ("change.svg", svg(&change, &timed)),
        ("report.html", format!("<!doctype html><meta charset=utf-8><h1>Report</h1>{first}{second}{}", script())),
        ("huge.svg", svg(&huge(), &PictureOptions::default())),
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
